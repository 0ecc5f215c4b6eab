import dns from 'node:dns/promises';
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

test('a name gives all of its addresses, or says that it has none', async () => {
  vi.spyOn(dns, 'lookup')
    .mockResolvedValueOnce([{ address: '::1' }, { address: '127.0.0.1' }, { address: '::1' }] as never)
    .mockRejectedValueOnce({ code: 'ENOTFOUND' });
  expect(await resolveAll('nodes:7400')).toEqual(['[::1]:7400', '127.0.0.1:7400']);
  await expect(resolveAll('nodes:7400')).rejects.toThrow('cannot reach nodes:7400: the name does not resolve');
});
