import { expect, test } from 'vitest';
import { NoContact, SlotmeshError } from '../../src/base/errors.ts';
import { MemberLines } from '../../src/keeper/member-lines.ts';

test.each([
  ['is refused', SlotmeshError, true],
  ['finds no name, route or file descriptor', NoContact, false],
])('a dial that %s', async (_, Kind, isGone) => {
  const dial = () => {
    const link = { send() {}, close() {}, onClose(_cause: unknown) {} };
    setImmediate(() => link.onClose(new Kind('UNREACHABLE', 'it failed')));
    return link;
  };
  expect(await new MemberLines({ network: { dial } } as never, 'a:1', () => {}).isGone('b:1')).toBe(isGone);
});
