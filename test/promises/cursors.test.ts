import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import type { SnapshotPart } from '../../src/client/snapshot.ts';
import { runSink, type Sink } from '../../src/connectors/index.ts';
import type { Publication } from '../../src/index.ts';
import { continued, resumption, type Span } from '../../src/wire/generations.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';
import { Append, Appended, appOn } from './app.ts';
import { replay } from './snapshots.ts';
import { collect } from './workload.ts';

const keys = Array.from({ length: 6 }, (_, at) => `key${at}`);
let seed = 0;

/** A cluster in which each key publishes the same values. */
async function found({
  from,
  nodes = 1,
  settings = {},
}: {
  from?: SnapshotPart[];
  nodes?: number;
  settings?: object;
} = {}) {
  const cluster = await SimulatedCluster.of(nodes, { app: appOn, settings: { slots: 4, ...settings } }, ++seed);
  const { scheduler } = cluster;
  const client = await cluster.connect();
  const all = (from: string, key?: string) =>
    scheduler.settle(collect(client.subscribe(Appended, { from, key, follow: false })));
  const made = {
    cluster,
    client,
    async publish(ops: string, by = keys) {
      for (const op of ops.split(' ')) {
        await scheduler.settle(Promise.all(by.map((key) => client.send(Append, { key, op }))));
        await scheduler.settle(client.settled());
      }
    },
    snapshot: () => scheduler.settle(collect(client.admin.snapshot())),
    restore: (parts: SnapshotPart[]) => scheduler.settle(client.admin.restore(replay(parts))),
    /** The cursor of a reader who has read on to the end. */
    readOn: async (from = 'start', key?: string) => (await all(from, key)).at(-1)!.cursor,
    after: async (from: string, key?: string) => summary(await all(from, key)),
  };
  if (from) await made.restore(from);
  return made;
}

/** What the keys published, once for all that agree. */
function summary(publications: readonly { key: string; value: unknown }[]): string[] {
  const valuesOf = (key: string) => publications.filter((it) => it.key === key).map(({ value }) => value);
  return [...new Set(keys.map((key) => valuesOf(key).join(' ')))].sort();
}

const skipsOrRepeats = 'a cursor skipped or repeated publications';

test('after a restore, a later cursor goes on with what is new, and an earlier one with the rest first', async () => {
  const source = await found();
  await source.publish('a1');
  const early = await source.readOn();
  await source.publish('a2');
  const snapshot = await source.snapshot();
  await source.publish('a3 a4');
  const [late, lateOfKey] = [await source.readOn(), await source.readOn('start', 'key1')];

  const target = await found({ from: snapshot, nodes: 2 });
  expect(await target.after(late)).toEqual(['']);
  await target.publish('b1 b2 b3');
  expect(await target.after(late), skipsOrRepeats).toEqual(['b1 b2 b3']);
  expect(await target.after(lateOfKey, 'key1'), skipsOrRepeats).toEqual(['', 'b1 b2 b3']);
  expect(await target.after(early), skipsOrRepeats).toEqual(['a2 b1 b2 b3']);
  expect((await target.readOn(late)).length).toBeLessThan(100);
});

test('a cursor goes on though its topic had nothing when the snapshot was taken', async () => {
  const source = await found();
  const snapshot = await source.snapshot();
  await source.publish('a1');
  const target = await found({ from: snapshot });
  await target.publish('b1 b2');
  expect(await target.after(await source.readOn()), skipsOrRepeats).toEqual(['b1 b2']);
});

test('cursors go on through a second restore of one snapshot, and through a restore of a restore', async () => {
  const source = await found();
  await source.publish('a1');
  const snapshot = await source.snapshot();
  await source.publish('a2');
  const ofSource = await source.readOn();
  const newer = await source.snapshot();

  const first = await found({ from: snapshot });
  // The other keys' partitions stay where the source left them.
  await first.publish('b1 b2', ['key0', 'key1']);
  const ofFirst = await first.readOn(ofSource);
  const second = await found({ from: snapshot });
  await second.publish('c1', ['key0']);
  const ofBoth = await second.readOn(ofFirst);
  await second.publish('c2 c3');
  expect(await second.after(ofFirst), skipsOrRepeats).toEqual(['c1 c2 c3', 'c2 c3']);

  const third = await found({ from: await second.snapshot() });
  await third.publish('d1');
  for (const cursor of [ofSource, ofFirst]) {
    expect(await third.after(cursor), skipsOrRepeats).toEqual(['c1 c2 c3 d1', 'c2 c3 d1']);
  }
  expect(await third.after(ofBoth), skipsOrRepeats).toEqual(['c2 c3 d1']);

  const fromNewer = await found({ from: newer });
  await fromNewer.publish('e1');
  expect(await fromNewer.after(ofFirst), skipsOrRepeats).toEqual(['e1']);
});

test('a cursor of a stranger, or of a copy that has gone its own way, is refused', async () => {
  const [source, stranger] = [await found(), await found()];
  await source.publish('a1 a2 a3');
  await stranger.publish('x1');
  const copy = await found({ from: await source.snapshot() });
  await copy.publish('b1');
  await source.publish('a4 a5');
  const refusal = { code: 'BAD_INPUT', message: expect.stringContaining('another cluster') };
  await expect(source.after(await stranger.readOn())).rejects.toMatchObject(refusal);
  await expect(source.after(await copy.readOn())).rejects.toMatchObject(refusal);
});

test('a sink whose cursor is of another cluster says so, and goes on once that has been restored', async () => {
  const [source, target] = [await found(), await found()];
  await source.publish('a1');
  const snapshot = await source.snapshot();
  await source.publish('a2');
  const cursor = await source.readOn();
  const written: Publication<unknown>[] = [];
  const write = async ({ publications }) => {
    written.push(...publications);
    return [];
  };
  const sink: Sink = { open: async () => ({ cursor, write, close: async () => {} }) };
  const drain = async () => {
    let outcome: string | undefined;
    runSink(target.client, sink, { name: 'audit', topic: Appended, follow: false }).then(
      () => (outcome = 'done'),
      (error) => (outcome = error.message),
    );
    // A connector takes turns of the real event loop.
    while (outcome === undefined) await target.cluster.scheduler.run(1).then(() => setImmediate());
    return outcome;
  };
  expect(await drain()).toMatch(/another cluster.*give the sink a new name/);
  await target.restore(snapshot);
  await target.publish('b1 b2');
  expect(await drain()).toBe('done');
  expect(summary(written), skipsOrRepeats).toEqual(['b1 b2']);
});

test('a partition forgets its oldest generations, and then their cursors expire', () => {
  const lineageAt = (rewoundAt: number) => ({ clusters: [7], rewoundAt, hasForked: true });
  let span: Span = { first: 0, end: 0, generations: [] };
  for (let epoch = 0; epoch < 20; epoch++) span = { ...continued(span, lineageAt(epoch)), end: span.end + 2 };
  const resumed = (epoch: number) => resumption(span, lineageAt(19), { generation: [7, epoch], chunk: 99, index: 0 });
  expect(span.generations).toHaveLength(16);
  expect([resumed(3), resumed(4)]).toEqual([undefined, { chunk: 10, index: 0 }]);
});

test('a subscriber who waits in an empty cluster gets what is restored, with cursors that go on', async () => {
  const source = await found();
  await source.publish('a1');
  const target = await found();
  const heard = listen(target);
  await target.cluster.scheduler.run(10);
  await target.restore(await source.snapshot());
  await target.publish('b1');
  await target.cluster.scheduler.run(2500);
  expect(summary(heard), skipsOrRepeats).toEqual(['a1 b1']);

  const other = await found({ from: await source.snapshot() });
  await other.publish('c1');
  expect(await other.after(heard.at(-1)!.cursor), skipsOrRepeats).toEqual(['c1']);
});

test('when slots restart empty, live subscribers and saved cursors go on with what is new', async () => {
  const memory = await found({ nodes: 3, settings: { durability: 'memory', copies: 1 } });
  const { cluster } = memory;
  const heard = listen(memory);
  await memory.publish('a1 a2');
  const saved = await memory.readOn();
  for (const [id, ops] of [
    ['n1', 'b1 b2 b3'],
    ['n2', 'c1'],
    ['n3', 'd1'],
  ] as const) {
    cluster.machine(id).kill();
    cluster.machine(id).start();
    await cluster.scheduler.run(100);
    await cluster.healthy();
    await memory.publish(ops);
    await cluster.scheduler.run(200);
    if (id === 'n1') expect(await memory.after(saved), skipsOrRepeats).toEqual(['b1 b2 b3']);
  }
  expect(summary(heard), skipsOrRepeats).toEqual(['a1 a2 b1 b2 b3 c1 d1']);
});

function listen({ client }: Awaited<ReturnType<typeof found>>) {
  const heard: { key: string; value: string; cursor: string }[] = [];
  const hear = async () => {
    for await (const publication of client.subscribe(Appended, { from: 'start' })) heard.push(publication);
  };
  hear().catch((error) => heard.push({ key: keys[0]!, value: error.message, cursor: '' }));
  return heard;
}
