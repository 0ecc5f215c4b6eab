import dns from 'node:dns';
import { afterEach, expect, test, vi } from 'vitest';
import { formatAddress, parseAddress, parseAddressList, resolveAll } from '../../src/wire/address.ts';

afterEach(() => vi.restoreAllMocks());

test.each([
  ['127.0.0.1:7400', '127.0.0.1', 7400],
  ['node-1.example:65535', 'node-1.example', 65535],
  ['[::1]:1', '::1', 1],
])('%s is read and printed back', (text, host, port) => {
  expect(parseAddress(text)).toEqual({ host, port });
  expect(formatAddress({ host, port })).toBe(text);
});

test.each([
  ['localhost', '127.0.0.1:7400'],
  [':7400', '127.0.0.1:7400'],
  ['http://a:7400', '127.0.0.1:7400'],
  ['::1:7400', '[::1]:7400'],
  ['[nonsense]:7400', '[::1]:7400'],
  ['a:0', 'from 1 to 65535'],
  ['a:65536', 'from 1 to 65535'],
])('%s is refused with advice', (text, advice) => {
  expect(() => parseAddress(text)).toThrow(advice);
});

test('a list is split at commas, trimmed and freed of repeats', () => {
  expect(parseAddressList(['a:1, [::1]:2,', 'a:1'])).toEqual(['a:1', '[::1]:2']);
  expect(() => parseAddressList(' , ')).toThrow('no address was given');
});

test('a name gives all of its addresses, its last ones while the resolver is slow or away, or says that it has none', async () => {
  const lookups: ((error: object | null, found?: object[]) => void)[] = [];
  vi.spyOn(dns, 'lookup').mockImplementation(((...args: never[]) => lookups.push(args[2]!)) as never);
  const answered = (error: object | null, ...found: string[]) => {
    const resolving = resolveAll('nodes:7400');
    lookups.pop()!(
      error,
      found.map((address) => ({ address })),
    );
    return resolving;
  };
  const both = ['[::1]:7400', '127.0.0.1:7400'];
  expect(await answered(null, '::1', '127.0.0.1', '::1')).toEqual(both);
  expect(await answered({ code: 'EAI_AGAIN' })).toEqual(both);
  expect(await Promise.all([resolveAll('nodes:7400'), resolveAll('nodes:7400')])).toEqual([both, both]);
  expect(lookups, 'the lookups that are out').toHaveLength(1);
  expect(await answered(null, '127.0.0.2')).toEqual(['127.0.0.2:7400']);
  await expect(answered({ code: 'ENOTFOUND' })).rejects.toThrow('cannot reach nodes:7400: the name does not resolve');
});
