import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from 'slotmesh';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { formatToken, newToken } from '../../src/wire/token.ts';
import { until } from '../cluster/harness/until.ts';
import { childrenOf, freeAddress, gone, secret, shop, workplace } from './rig.ts';

// The tests share one cluster, and follow it through its life in order.
const { folder, start, slotmesh, write } = workplace();
let address: string;
let launcher: ReturnType<typeof start>;

const ask = (args, input = '') => slotmesh(args, { input, env: { SLOTMESH_CLUSTER: address } });
const order = (user, item, qty = 1) => JSON.stringify({ user, item, qty });
const oneLine = (status, pattern) => ({
  status,
  stdout: '',
  stderr: expect.stringMatching(new RegExp(`^slotmesh: .*${pattern}.*\n$`)),
});
const healthyWith = (count) =>
  until(`${count} healthy nodes`, async () => {
    const [status] = (await ask(['status'])).rows;
    return status?.healthy && status.nodes.filter(({ state }) => state === 'up').length === count && status;
  });

beforeAll(async () => {
  address = await freeAddress(3);
  const flags = ['--id', 'n', '--listen', address, '--data', 'data', '--processes', 3, '--service', 'shop'];
  launcher = start(['node', shop, ...flags], { SLOTMESH_SLOTS: '48', SLOTMESH_LABEL: 'tier=gold,rack=1' });
  await launcher.says(/is the keeper/);
});

test('--processes founds one cluster on consecutive ports, with flags from the environment', async () => {
  const { slots, nodes } = await healthyWith(3);
  const port = Number(address.split(':')[1]);
  expect(slots).toBe(48);
  expect(nodes).toMatchObject(
    [0, 1, 2].map((n) => ({ id: `n-${n + 1}`, address: `127.0.0.1:${port + n}`, slots: 16 })),
  );
  expect(readdirSync(join(folder, 'data'))).toEqual(['1', '2', '3']);
});

test('what is sent can be read by get, dump and subscribe, and an idempotency key applies it once', async () => {
  const subscriber = start(['subscribe', 'totals', '--from', 'start', '--key', 'ann', '--cluster', address]);
  write('orders.csv', 'user;item;qty\nbob;ink;1,5\nann;pen;2\nann;cap;many\n');
  const sent = await ask(['send', 'order', 'orders.csv', '--decimal', ',']);
  expect(sent).toMatchObject({ status: 1, stderr: expect.stringMatching(/^orders\.csv line 4: .*"many"/) });
  for (const _ of [1, 2]) expect((await ask(['request', 'order', order('ann', 'pad'), '--id', 'x'])).rows).toEqual([3]);

  const ann = { qty: 3, items: ['pen', 'pad'] };
  expect((await ask(['get', 'basket', 'ann'])).rows).toEqual([ann]);
  expect((await ask(['dump', 'basket'])).rows).toEqual([
    { key: 'ann', state: ann },
    { key: 'bob', state: { qty: 1.5, items: ['ink'] } },
  ]);
  await subscriber.says(/"value":3/);
  subscriber.child.kill('SIGINT');
  const { status, rows } = await subscriber.done;
  expect([status, rows.map(({ value }) => value)]).toEqual([0, [2, 3]]);
  const rest = await ask(['subscribe', 'totals', '--key', 'ann', '--from', rows[0].cursor, '--once']);
  expect(rest.rows).toMatchObject([{ topic: 'totals', key: 'ann', value: 3 }]);
});

test('select prints a page and names the next, or counts', async () => {
  const select = (...flags) => ask(['select', 'basket', '--by', 'qty', ...flags]);
  const first = await select('--desc', '--limit', 1, '--gt', '-1');
  expect(first.rows).toMatchObject([{ key: 'ann', state: { qty: 3 } }]);
  const [next, counted, unquoted] = await Promise.all([
    select('--desc', ...first.stderr.trim().split(' ').slice(-2)),
    select('--eq', 7, '--count'),
    select('--eq', 'pro'),
  ]);
  expect(next).toMatchObject({ status: 0, rows: [{ key: 'bob' }], stderr: '' });
  expect(counted).toMatchObject({ status: 0, rows: [0] });
  expect(unquoted).toMatchObject({ status: 2, stderr: expect.stringContaining('must be JSON') });
});

test('send --id applies each record once when its files are sent again, mended', async () => {
  const send = async (note, cap) => {
    write('first.csv', `user,item,qty\nmo,pen,1\nmo,${note},2\n\nmo,ink,4\n`);
    write('second.ndjson', [order('mo', 'pad', 8), '', cap, order('mo', 'nib', 32)].join('\n'));
    return ask(['send', 'order', 'first.csv', 'second.ndjson', '--id', 'mended']);
  };
  const { stderr } = await send('"two\nlines', order('mo', 'cap', 'many'));
  expect(stderr).toMatch(/first\.csv line 3: .*first\.csv line 4: .*second\.ndjson line 3: /s);
  expect(await send('"two\nlines"', order('mo', 'cap', 16))).toMatchObject({ status: 0 });
  expect((await ask(['get', 'basket', 'mo'])).rows).toMatchObject([{ qty: 63 }]);
});

test('where, locate and find describe the nodes', async () => {
  const [place] = (await ask(['where', 'ann'])).rows;
  expect((await ask(['locate', place.owner])).rows).toMatchObject([
    { address: place.address, hops: expect.any(Number) },
  ]);
  expect((await ask(['find', '--label', 'rack=1', '--service', 'shop'])).rows).toHaveLength(3);
  expect(await ask(['find', '--label', 'rack=2'])).toMatchObject({ status: 0, stdout: '' });
});

test('dead letters of a later hop fail send, and every one that is named is retried or dropped', async () => {
  const sent = await ask([
    'send',
    'order',
    order('cy', 'a.file').replace(',', ',\n'),
    `[${order('cy', 'b.file')},${order('cy', 'c.file')}]`,
  ]);
  expect(sent).toMatchObject({ status: 1, stderr: expect.stringMatching(/^3 records read.*"shipping".*is missing/s) });
  const variables = { env: { SLOTMESH_CLUSTER: address, SLOTMESH_DROP_ALL: '1', SLOTMESH_KEY: 'a.file' } };
  const { rows } = await slotmesh(['dead-letters', '--match', 'a.file', '--match', 'b.file'], variables);
  expect(rows).toHaveLength(2);
  for (const name of ['a.file', 'b.file']) write(name, '');
  const retried = await ask(['dead-letters', '--retry', rows[0].id, '--retry', rows[1].id]);
  expect(retried).toMatchObject({ status: 0, stderr: expect.stringMatching(/^2 dead letters ran.*can overwrite/) });
  const again = await ask(['dead-letters', '--retry-all']);
  expect(again).toMatchObject(oneLine(1, 'c.file is missing.*the new dead letter is '));
  expect((await ask(['dead-letters', '--drop', again.stderr.trim().split(' ').at(-1)])).status).toBe(0);
  expect(await ask(['dead-letters', '--drop-all'])).toMatchObject({ status: 0, stderr: 'there are no dead letters\n' });
});

test('set takes what get prints, and a unit comes back from a piped snapshot unless that is cut short', async () => {
  const client = await connect(address, { secret });
  onTestFinished(() => client.close());
  const snapshot = start(['snapshot', '-', '--cluster', address]);
  const saved = await client.get('basket', 'ann');
  expect((await snapshot.done).status).toBe(0);
  const [set, deleted, asked] = await Promise.all([
    ask(['set', 'basket', 'ann', '-'], '{"qty":9,"items":["nib"]}'),
    ask(['delete', 'basket', 'bob']),
    ask(['request', 'ship', '{"item":"pen"}']),
  ]);
  expect([set, deleted, asked]).toMatchObject(Array(3).fill({ status: 0, stdout: '' }));
  const bytes = Buffer.concat(snapshot.chunks);
  expect(await ask(['restore', '-', '--unit', 'basket'], bytes.subarray(0, -1))).toMatchObject(oneLine(1, 'truncated'));
  expect(await client.get('basket', 'ann')).toEqual({ qty: 9, items: new Set(['nib']) });
  expect(await client.get('basket', 'bob')).toBeUndefined();
  expect((await ask(['restore', '-', '--unit', 'basket', '--key', 'ann', '--key', 'bob'], bytes)).status).toBe(0);
  expect(await client.get('basket', 'ann')).toEqual(saved);
  await client.send(await client.event('order'), { user: 'bob', item: 'timer', qty: 0 });
  expect((await ask(['timers', 'bob'])).rows).toEqual([
    { unit: 'basket', name: 'later', event: 'ship', dueAt: expect.any(Number) },
  ]);
});

test('each mistake gets one clear line', async () => {
  const wrongSecret = { env: { SLOTMESH_SECRET: 'w'.repeat(32) } };
  const joiner = ['node', '--listen', '127.0.0.1:0', '--join', address, '--slots', 8, '--log-level', 'silent'];
  const token = formatToken(newToken(secret));
  expect(await slotmesh(['status', '--cluster', address], wrongSecret)).toMatchObject(oneLine(1, 'secret'));
  const mistakes = [
    [['node', '--listen', address, '--data', 'other'], 1, 'in use'],
    [['send', 'orders'], 1, 'unknown event "orders"'],
    [['get', 'basket', 'nobody'], 1, 'no state'],
    [['request', 'order', order('di', 'throw')], 1, '"basket".*out of stock'],
    [['request', 'order', '{user}'], 2, 'not valid JSON'],
    [['request', 'order', '{"qty":9007199254740993}'], 2, 'too large to keep'],
    [['delete', 'basket', 'ann', '--token', token], 1, "needs the cluster's secret"],
    [['subscribe', 'totals', '--key', 'ann', '--key', 'bob'], 2, '--key takes one value'],
    [['leave', 'n-1', '--accept-loss'], 2, 'needs --force'],
    [joiner, 1, '--slots 8, but the cluster has 48'],
  ];
  const results = await Promise.all(mistakes.map(([args]) => ask(args)));
  expect(results).toMatchObject(mistakes.map(([, status, cause]) => oneLine(status, cause)));
});

test('a snapshot is private, and restores onto a cluster of another size, whose node exits 0 on SIGTERM', async () => {
  expect((await ask(['snapshot', 'shop.snapshot'])).status).toBe(0);
  expect(statSync(join(folder, 'shop.snapshot')).mode & 0o777).toBe(0o600);
  const other = await freeAddress();
  const node = start(['node', shop, '--listen', other, '--slots', 48]);
  await node.says(/is the keeper/);
  expect((await ask(['restore', 'shop.snapshot', '--cluster', other])).status).toBe(0);
  const { rows } = await ask(['dump', 'basket', '--cluster', other]);
  expect(rows).toHaveLength(4);
  expect(rows).toEqual((await ask(['dump', 'basket'])).rows);
  node.child.kill('SIGTERM');
  expect((await node.done).status).toBe(0);
});

test('a child that is killed is started again', async () => {
  process.kill(childrenOf(launcher.child.pid!)[0]!, 'SIGKILL');
  await launcher.says(/was ended by SIGKILL; starting it again[\s\S]*listening on/);
  await healthyWith(3);
});

test('leave returns once the node is removed, and its process is not started again', async () => {
  expect((await ask(['capacity', 'n-2', 7])).status).toBe(0);
  expect((await ask(['leave', 'n-3'])).status).toBe(0);
  expect((await ask(['status'])).rows[0].nodes).toMatchObject([{ id: 'n-1' }, { id: 'n-2', capacity: 7 }]);
  await until('its process to end', () => childrenOf(launcher.child.pid!).length === 2);
  expect((await ask(['get', 'basket', 'ann'])).rows).toMatchObject([{ qty: 3 }]);
});

test('the nodes do not outlive a launcher that is killed', async () => {
  const children = childrenOf(launcher.child.pid!);
  expect(children).toHaveLength(2);
  launcher.child.kill('SIGKILL');
  await gone(children);
});
