import { event, unit } from 'slotmesh';
import { expect, test } from 'vitest';
import { start } from './rig.ts';

const Put = event('put', { key: 'key' });
const box = unit('box', { state: () => null }).on(Put, ({ value }, ctx) => {
  ctx.state = value;
});

test('gets that are made together each have their own result, however many and large', async () => {
  const { client } = await start([box]);
  const large = Array.from({ length: 8 }, (_, index) => String(index).repeat(900_000));
  const values = [
    null,
    0,
    new Map([[1, new Set(['a'])]]),
    ...large,
    ...Array.from({ length: 2500 }, (_, n) => ({ n })),
  ];
  await client.sendAll(
    Put,
    values.map((value, key) => ({ key, value })),
  );
  const got = await Promise.all([...values.keys(), 'absent'].map((key) => client.get(box, key)));
  expect(got).toEqual([...values, undefined]);
});

test('a get that fails does not fail those made with it', async () => {
  const { client } = await start([box]);
  await client.send(Put, { key: 'k', value: 1 });
  const gets = [client.get(box, 'k'), client.get('nothing', 'k'), client.get(box, Number.NaN), client.get(box, 'k')];
  const results = await Promise.allSettled(gets);
  expect(results.map(({ value, reason }) => value ?? reason.code)).toEqual([1, 'UNKNOWN_UNIT', 'INVALID_EVENT', 1]);
});

test('gets that are waiting when their client closes fail with CLOSED', async () => {
  const { client } = await start([box]);
  await client.close();
  const results = await Promise.allSettled([client.get(box, 'a'), client.get(box, 'b')]);
  expect(results.map(({ reason }) => reason.code)).toEqual(['CLOSED', 'CLOSED']);
});
