import { expect, test, vi } from 'vitest';
import { slotOf } from '../../src/base/hash.ts';
import { windowCallId } from '../../src/base/ids.ts';
import { sleep } from '../../src/base/world.ts';
import { Writer } from '../../src/base/writer.ts';
import { readSnapshotFile } from '../../src/connectors/snapshot-file.ts';
import { Table } from '../../src/engine/tables/rows.ts';
import { defineApp, event, unit } from '../../src/index.ts';
import { writeReport } from '../../src/wire/answer.ts';
import type { NodeCalls } from '../../src/wire/calls.ts';
import { Connection } from '../../src/wire/connection.ts';
import { Tracking, writeHead } from '../../src/wire/entry.ts';
import { localLink } from '../../src/wire/local-link.ts';
import { fixturesOf, slots } from '../fixtures/setup.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';
import { replay } from './snapshots.ts';
import { collect } from './workload.ts';

const keyed = (name: string) => event<{ key: string }>(name, { key: 'key' }).returns<string>();
const [Note, Wait, Fail, Relay, Arm] = ['note', 'wait', 'fail', 'relay', 'arm'].map(keyed);

/** A cluster whose two units note each `ctx.id` that they see, by event and key. */
async function noting(size: number, seed = 1) {
  const seen: Record<string, string[]> = {};
  const note = (name: string) => (_, ctx) => {
    seen[`${name} ${ctx.key}`] = [...(seen[`${name} ${ctx.key}`] ?? []), ctx.id];
  };
  const diary = unit('diary')
    .on(Relay, ({ key }, ctx) => ctx.emit(Note, { key: `${key} next` }))
    .on(Arm, ({ key }, ctx) => ctx.timer('now', 0, Note, { key }));
  const other = unit('other').on(Note, (_, ctx) => ctx.reply('noted'));
  for (const type of [Note, Wait, Fail]) diary.on(type, note(type.name));
  other.on(Fail, note('fail'));
  const app = () => defineApp({ units: [diary, other] });
  const cluster = await SimulatedCluster.of(size, { app, settings: { slots } }, seed);
  const { scheduler } = cluster;
  const wait = <Result>(promise: Promise<Result>) => scheduler.settle(promise, 60_000);
  return { cluster, scheduler, seen, wait, client: await cluster.connect() };
}

test('a timer whose setting a crash undoes shows no second ctx.id', async () => {
  const { cluster, scheduler, client, seen, wait } = await noting(3);
  for (const { disk } of cluster.machines) disk.syncMs = 200;
  const sent = client.send(Arm, { key: 'k' });
  await scheduler.run(20);
  for (const machine of cluster.machines) machine.cutPower();
  for (const machine of cluster.machines) machine.start();
  await wait(sent);
  await cluster.healthy();
  await scheduler.run(1000);
  expect(new Set(seen['note k']).size, 'ctx.id changed').toBe(1);
});

test('an event that a snapshot caught between two hops keeps its ctx.id, and its idempotency key gets its reply', async () => {
  const source = await noting(3);
  const keys = Array.from({ length: 40 }, (_, at) => `k${at}`);
  const calls = keys.map(async (key, at) => {
    await sleep(source.cluster.machines[0]!.clock, at / 2);
    await source.client.request(Relay, { key }, { id: key });
  });
  const parts = await source.wait(collect(source.client.admin.snapshot()));
  await source.wait(Promise.all(calls));
  expect(parts.some((part) => part.kind === 'slot' && part.undelivered.length > 0)).toBe(true);

  const { client, scheduler, seen, wait } = await noting(1, 2);
  await wait(client.admin.restore(replay(parts)));
  await scheduler.run(500);
  expect(Object.keys(seen)).not.toEqual([]);
  expect(source.seen, 'ctx.id changed in a restore').toMatchObject(seen);
  for (const key of keys) expect(await wait(client.request(Relay, { key }, { id: key }))).toBe('noted');
});

test('mail, timers and dead letters of format 1 keep the ctx.id that they had, for every unit', async () => {
  const { client, scheduler, seen, wait } = await noting(1);
  await wait(client.admin.restore(replay(await collect(readSnapshotFile(fixturesOf(1).snapshot)))));
  await scheduler.run(500);
  for (const { id } of await wait(collect(client.deadLetters()))) await wait(client.admin.retryDeadLetter(id));
  await wait(client.settled());
  // As 0.1.0 shows them when it restores the same file.
  const sent = (number: number) => `cac31a81699efa79d.${number}`;
  expect(seen).toEqual({
    'fail store': [sent(3), sent(3)],
    'wait store mail': [sent(5)],
    'note store mail': [sent(6)],
    'note store timer': ['tna1fdedd036688092.1'],
    'fail log': [sent(9), sent(9)],
    'wait log mail': [sent(11)],
    'note log mail': [sent(12)],
    'note log timer': ['tn2fad37ccaacf4f53.1'],
  });
});

test("an outbox note of format 1 keeps its ctx.id, and an id that is spelled like an item's still runs nothing", async () => {
  const { cluster, client, scheduler, seen, wait } = await noting(1);
  const slot = slotOf('k', slots);
  const note = new Writer();
  note.u16(slot);
  const trace = {
    tracking: Tracking.none,
    depth: 1,
    origin: '',
    flow: 0,
    barrier: 0,
    once: undefined,
    home: undefined,
  };
  writeHead(note, 'fail', trace);
  note.value({ key: 'k' }, 'payload', Infinity);
  const head = new Writer();
  head.f64(cluster.machines[0]!.clock.wall() + 60_000);
  head.uint(0);
  head.value([], 'callers', Infinity);
  writeReport(head, { id: 'c0.1', first: true, applied: true, replies: [], next: [] });
  const rows = [[Table.once, 'note\0k\0order/7\0', head.view()]] as const;
  const undelivered = [[slot, 'n0123456789abcdef-0', 5, note.view()]] as const;
  const parts = [
    { kind: 'head', id: '0123456789abcdef', slots, time: 0 },
    { kind: 'slot', slot, rows, undelivered },
  ] as const;
  await wait(client.admin.restore(replay(parts)));
  await wait(client.send(Note, { key: 'k' }, { id: 'order/7' }));
  await scheduler.run(500);
  expect(seen).toEqual({ 'fail k': ['n0123456789abcdef-0.5', 'n0123456789abcdef-0.5'] });
});

test("a gap window's events keep their ctx.id if format 1 stored the event that closes it", () => {
  expect(windowCallId('n0123456789abcdef.5', 1000, 2)).toBe('n0123456789abcdef.5@1000');
});

test('a client still gets its replies after a late greeting on a link that it had given up', async () => {
  const { cluster, scheduler, wait } = await noting(1);
  const { host, clock } = cluster.machines[0]!;
  const connect = vi.spyOn(host.incarnation!.engine, 'greet');
  const caller = await cluster.connect();
  const stale = new Connection<NodeCalls>(localLink(clock, (link) => host.incarnation!.accept(link)));
  await wait(stale.call('hello', { client: connect.mock.calls[0]![0], cluster: '' }));
  stale.close();
  await scheduler.run(10);
  expect(await wait(caller.request(Relay, { key: 'k' }))).toBe('noted');
});
