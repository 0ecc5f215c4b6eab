import fc from 'fast-check';
import { expect, test } from 'vitest';
import { SlotmeshError } from '../../src/base/errors.ts';
import { readItems } from '../../src/gateway/pages/reader.ts';
import { pack, pageProtocol, unpack } from '../../src/wire/page-messages.ts';
import { rigOf, rules } from './rig.ts';

const seeded = { seed: 19, numRuns: 300 };
const value = (it: unknown) => JSON.parse(pack(it));

const wellFormed = [
  ['send', 1, 1, 1000, 'say', value({ room: 'r1' }), null],
  ['request', 2, 1, 1000, 'anywhere', value('hi'), 'id'],
  ['onLeave', 3, 1, 1000, 'who', value({ room: 'r1' }), null],
  ['cancelLeave', 4, 1, 1000, 3],
  ['close', 5, 1, 1000],
  ['get', 6, 'room', value('r1')],
  ['watch', 7, 'room', value('r1')],
  ['subscribe', 8, 'lines', value('r1'), 'start', true, false],
  ['pause', 8],
  ['resume', 8],
  ['stop', 7],
  ['ping'],
];

const oddValues = [
  [[-7, 4e9]],
  JSON.parse('{"json":{"room":"r1","__proto__":{}}}'),
  [{ room: 1, text: 0 }, 'r1'],
  [{ room: 1, text: 2 }, 'r1', ['RegExp', 'a']],
  [['Bytes', 1], 1e9],
  [['Uint8Array', 1], 1e9],
  [[1, 1], [2, 2], [3, 3], [4, 4], [5, 5], 'x'.repeat(20_000)],
  JSON.parse('[{"__proto__":1},{"room":2},"r1"]'),
];
const field = fc.oneof(
  fc.jsonValue({ maxDepth: 2 }),
  fc.constantFrom(0, -1, 2 ** 53, 0.5, '', '\ud800', '\0', '$session', '__proto__', 'x'.repeat(2000), ...oddValues),
);
const aimed = fc.oneof(fc.anything({ maxDepth: 1, key: fc.constant('room') }), fc.constant({ room: 'hall' }));
/** Mostly an item with one field changed, dropped or added, since those get furthest. */
const item = fc.oneof(
  { weight: 1, arbitrary: fc.jsonValue({ maxDepth: 2 }) },
  { weight: 4, arbitrary: fc.constantFrom(...wellFormed) },
  {
    weight: 12,
    arbitrary: fc
      .tuple(fc.constantFrom(...wellFormed), fc.oneof(fc.constantFrom(...oddValues), aimed.map(value)))
      .map(([fields, put]) => fields.map((it) => (typeof it === 'object' && it ? put : it))),
  },
  {
    weight: 8,
    arbitrary: fc
      .tuple(fc.constantFrom(...wellFormed), fc.nat(6), fc.constantFrom(0, 1, 1, 1, 1, 1, 2), field)
      .map(([fields, at, dropped, put]) => fields.toSpliced(1 + (at % fields.length), dropped, put)),
  },
);
const message = fc.oneof(
  { weight: 1, arbitrary: fc.string() },
  { weight: 9, arbitrary: fc.array(item, { minLength: 1, maxLength: 2 }).map((items) => JSON.stringify(items)) },
);

test('any text is read as its items, or refused with a cause that quotes none of it', () => {
  expect(readItems(JSON.stringify(wellFormed))).toEqual(wellFormed);
  const outcomes = new Set<string>();
  fc.assert(
    fc.property(message, (text) => {
      try {
        expect(readItems(text)).toEqual(JSON.parse(text));
        outcomes.add('read');
      } catch (error) {
        if (!(error instanceof SlotmeshError)) throw error;
        outcomes.add(error.message.replace(/"[a-zA-Z]+"/, 'KIND').replace(/.*malformed: (.*);.*/, '$1'));
      }
    }),
    { ...seeded, numRuns: 2000 },
  );
  expect([...outcomes].sort()).toEqual([
    'KIND has the wrong fields',
    'an item is of no known kind',
    'it is not JSON',
    'it is not a list of items',
    'read',
  ]);
  expect(() => readItems('[["hello",99,"token"]]')).toThrow(/page version 99/);
});

test('no message harms a node, makes a dead letter, or reaches a key outside its grant', async () => {
  const { cluster, gateways, scheduler, client, open, done } = await rigOf(1, { rate: 1e9 });
  const bystander = await open('bob');
  const codes = new Set<string>();
  for (const [index, messages] of fc.sample(fc.array(message, { maxLength: 4 }), seeded).entries()) {
    const link = bystander.endpoint.dial('n1:7400', 'http' as never);
    link.onFrame = (frame) => {
      for (const [, code] of String(frame).matchAll(/"code":"(\w+)"/g)) codes.add(code);
    };
    const hello = ['hello', pageProtocol, gateways.token('ann', rules), `session ${index}`, 1, null, null];
    for (const text of index % 10 === 0 ? messages : [JSON.stringify([hello]), ...messages])
      link.send(Buffer.from(text));
    await scheduler.run(15);
    link.close();
  }
  expect([...codes]).toEqual(expect.arrayContaining(['BAD_FRAME', 'FORBIDDEN', 'UNAUTHORIZED', 'TOO_LARGE']));
  expect(codes).not.toContain('INTERNAL');
  expect(cluster.machines[0].host.incarnation.engine.stats.deadLetters).toBe(0);
  const keys = async () => {
    const found: string[] = [];
    for await (const { key } of client.scan('room')) found.push(key);
    return found;
  };
  expect(new Set((await done(keys())).map((key) => key[0]))).toEqual(new Set(['r']));
  expect(await done(bystander.web.request('anywhere', 'hi'))).toBe('hi');
});

test('a value comes back as it went, and a Buffer brings none of its neighbours along', () => {
  const options = { withBigInt: true, withDate: true, withMap: true, withSet: true };
  const key = fc.string().filter((name) => name !== '__proto__');
  fc.assert(
    fc.property(fc.anything({ ...options, key }), (it) => void expect(unpack(value(it))).toEqual(it)),
    seeded,
  );
  const pool = Buffer.from('secret:mine:secret');
  expect(unpack<Uint8Array>(value(pool.subarray(7, 11))).buffer).toEqual(new TextEncoder().encode('mine').buffer);
});
