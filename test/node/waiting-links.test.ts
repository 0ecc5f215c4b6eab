import { expect, test } from 'vitest';
import { systemClock } from '../../src/base/system.ts';
import { WaitingLinks } from '../../src/node/waiting-links.ts';
import { Connection } from '../../src/wire/connection.ts';
import { localLink } from '../../src/wire/local-link.ts';

test.each(['hello', 'topology', 'pause'])('an idle node answers "%s" with the reason why it is idle', async (call) => {
  const hurried = { ...systemClock, after: (_: number, task: () => void) => systemClock.after(10, task) };
  const waiting = new WaitingLinks(hurried, () => 'it is waiting for a keeper');
  const connection = new Connection(localLink(systemClock, (link) => waiting.hold(link)));
  await expect(connection.call(call, null)).rejects.toMatchObject({
    code: 'NOT_READY',
    message: 'it is waiting for a keeper',
  });
});
