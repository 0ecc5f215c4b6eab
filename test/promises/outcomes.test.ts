import { expect, onTestFinished, test, vi } from 'vitest';
import { silentLog } from '../../src/base/world.ts';
import type { SnapshotPart } from '../../src/client/snapshot.ts';
import { DeadLetters } from '../../src/engine/tables/dead-letters.ts';
import { defineApp, event, SlotmeshError, unit } from '../../src/index.ts';
import { Requests } from '../../src/keeper/requests.ts';
import { memberOf } from '../../src/topology/topology.ts';
import { Connection } from '../../src/wire/connection.ts';
import { Dialler } from '../../src/wire/dialler.ts';
import { SimulatedClock } from '../simulator/clock.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';
import { collect } from './workload.ts';

const Add = event<{ key: string }>('add', { key: 'key' });
const counter = unit('counter', { state: () => 0 }).on(Add, (_, ctx) => void ctx.state++);
const resize = { kind: 'capacity', node: 'n1', capacity: 2 } as const;

async function started(nodes: number) {
  const cluster = await SimulatedCluster.of(nodes, {
    app: () => defineApp({ units: [counter] }),
    settings: { slots: 4 },
  });
  const failure = (call: Promise<unknown>) => cluster.scheduler.settle(call.then(undefined, (error) => error));
  const isResized = () => memberOf(cluster.latest!, 'n1')!.capacity === 2;
  return { cluster, client: await cluster.connect(), scheduler: cluster.scheduler, failure, isResized };
}

test('a command that times out for want of a quorum may still take effect, and says so', async () => {
  const { cluster, client, failure } = await started(3);
  for (const machine of cluster.machines.slice(1)) machine.kill();
  expect(await failure(client.admin.command(resize))).toMatchObject({ code: 'TIMEOUT', outcome: 'unknown' });
});

test.each(['ABORTED', 'CLOSED'])('a command that is %s after it has left is not called not-applied', async (code) => {
  const { client, scheduler, failure, isResized } = await started(1);
  await scheduler.run(50);
  const stop = new AbortController();
  const call = failure(client.admin.command(resize, { signal: stop.signal }));
  if (code === 'ABORTED') stop.abort();
  else void client.close();
  expect(await call).toMatchObject({ code, outcome: 'unknown' });
  await scheduler.until(isResized);
  expect(await failure(client.admin.command(resize, { signal: stop.signal }))).toMatchObject({
    code,
    outcome: 'not-applied',
  });
});

test('a refusal is not-applied only if no earlier try can have landed', async () => {
  const { cluster, client, scheduler, failure } = await started(1);
  await scheduler.run(50);
  // With no id, the second try meets the first one's success as a conflict.
  const set = { kind: 'set', key: 'k', expected: undefined, value: 1, id: undefined } as never;
  const { incarnation } = cluster.machine('n1').host;
  const update = incarnation!.update.bind(incarnation);
  incarnation!.update = (topology) => {
    incarnation!.update = update;
    update(topology);
    cluster.network.endpointAt('client1')!.resetLinks();
  };
  expect(await failure(client.admin.command(set))).toMatchObject({ code: 'REFUSED', outcome: 'unknown' });
  expect(await failure(client.admin.command(set))).toMatchObject({ code: 'REFUSED', outcome: 'not-applied' });
});

test("the keeper's refusal is not-applied only if it has answered every try", async () => {
  const refused = { epoch: 1, refusal: { code: 'REFUSED', message: 'no', outcome: 'not-applied' } } as const;
  for (const [replies, outcome] of [
    [[refused], 'not-applied'],
    [[undefined, refused], 'unknown'],
  ] as const) {
    const left = [...replies];
    const requests = new Requests({ propose: async () => left.shift(), shownEpoch: () => 0 });
    const change = { kind: 'command', id: 'a', command: resize } as const;
    await expect(requests.submit(change, () => void setImmediate(() => requests.wake()))).rejects.toMatchObject({
      outcome,
    });
  }
});

test("a node's own failure is logged and answered as INTERNAL, with outcome unknown", async () => {
  const { cluster, client, failure } = await started(1);
  const lines: string[] = [];
  cluster.trace = (line) => lines.push(line);
  const remove = vi
    .spyOn(DeadLetters.prototype, 'remove')
    .mockImplementation(() => (undefined as never as [])[0 as never]);
  onTestFinished(() => remove.mockRestore());
  expect(await failure(client.admin.retryDeadLetter('0-a'))).toMatchObject({ code: 'INTERNAL', outcome: 'unknown' });
  expect(lines.join()).toMatch(/"removeLetter" failed.*TypeError/);
});

test.each(['token', 'secret'] as const)('malformed arguments from a holder of a %s stop no node', async (role) => {
  const { cluster, client, scheduler, failure } = await started(1);
  const clock = new SimulatedClock(scheduler);
  const network = cluster.network.attach('caller', clock, role);
  const connection = new Dialler({ clock, network, random: cluster.random, log: silentLog }).dial('n1:7400');
  const unprintable = { toString: 1 };
  const commands = [{ ...resize, node: unprintable }, { ...resize, capacity: unprintable }, { kind: 'arrange' }];
  for (const method of ['get', 'getMany', 'scan', 'read', 'where', 'locate', 'command']) {
    for (const args of [null, 5, { slot: 0, cells: 1, key: unprintable }, ...commands]) {
      const error = await failure(connection.call(method, args));
      expect(error).toBeInstanceOf(SlotmeshError);
      if (method === 'command') expect(error).toMatchObject({ code: role === 'token' ? 'FORBIDDEN' : 'BAD_INPUT' });
    }
  }
  await scheduler.settle(client.send(Add, { key: 'a' }));
});

test('a deploy that runs out of time tells whether the switch was agreed', async () => {
  const { cluster, client, failure } = await started(1);
  const { host } = cluster.machine('n1');
  const never = () => new Promise(() => {});
  const loaded = { keepBundle() {}, loadBundle: () => ({ risks: [], warnings: [] }), prepareBundle() {} };
  const accept = host.incarnation!.accept.bind(host.incarnation);
  let methods = {};
  // A simulated node has no store for bundles, so the test answers for it.
  host.incarnation!.accept = (link) => {
    const onClose = vi.spyOn(Connection.prototype, 'onClose');
    accept(link);
    Object.assign((onClose.mock.contexts[0] as Connection).methods, methods);
    onClose.mockRestore();
  };
  for (const [stall, outcome] of [
    [{ loadBundle: never }, 'not-applied'],
    [{ command: never }, 'unknown'],
    [{ switches: never }, 'applied'],
  ] as const) {
    methods = { ...loaded, ...stall };
    const { admin } = await cluster.connect();
    const deploying = admin.deploy({ name: 'app', code: Buffer.from('code') }, { timeoutMs: 1000 });
    expect(await failure(deploying)).toMatchObject({ code: 'TIMEOUT', outcome });
  }
  expect(await failure(client.admin.rollback())).toMatchObject({ code: 'REFUSED', outcome: 'not-applied' });
});

test('a restore that fails after it has begun to write is not called not-applied', async () => {
  const source = await started(1);
  await source.scheduler.settle(source.client.send(Add, { key: 'a' }));
  const parts = await source.scheduler.settle(collect(source.client.admin.snapshot()));
  async function* cutShort(count: number): AsyncGenerator<SnapshotPart> {
    yield* parts.slice(0, count);
    throw new SlotmeshError('BAD_INPUT', 'the file is cut short');
  }
  const { client, failure } = await started(1);
  expect(await failure(client.admin.restore(cutShort(0)))).toMatchObject({ outcome: 'not-applied' });
  expect(await failure(client.admin.restore(cutShort(2)))).toMatchObject({ code: 'BAD_INPUT', outcome: 'unknown' });
  expect(await source.failure(source.client.admin.restore(cutShort(2)))).toMatchObject({ outcome: 'not-applied' });
});
