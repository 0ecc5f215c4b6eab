import { expect, onTestFinished, test, vi } from 'vitest';
import { slotOf } from '../../src/base/hash.ts';
import { PoisonCheck } from '../../src/engine/execute/poison-check.ts';
import { defineApp, event, unit } from '../../src/index.ts';
import { Suspicion } from '../../src/wire/events-frame.ts';
import { Kind } from '../../src/wire/kinds.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';
import { accounts, appOn, Spoil, Transfer } from './app.ts';
import { collect, Workload } from './workload.ts';

const Add = event<{ key: string }>('add', { key: 'key' }).returns<number>();
const Fan = event<{ key: string; depth: number }>('fan', { key: 'key' });
const counter = unit('counter', { state: () => ({ n: 0 }) })
  .on(Add, (_, ctx) => ctx.reply(++ctx.state.n))
  .on(Fan, ({ key, depth }, ctx) => {
    if (depth === 0) ctx.state.n++;
    else
      for (let at = 0; at < 700; at++)
        ctx.emit(Fan, { key: depth > 1 ? `${key}.${at}` : `leaf${at}`, depth: depth - 1 });
  });
const app = () => defineApp({ units: [counter] });
const keys = Array.from({ length: 40 }, (_, at) => `key${at}`);

async function counting(settings = {}, nodes = 3) {
  const cluster = await SimulatedCluster.of(nodes, { app, settings: { slots: 16, ...settings } });
  const client = await cluster.connect();
  const { scheduler } = cluster;
  const addAll = (options?) => scheduler.settle(Promise.all(keys.map((key) => client.request(Add, { key }, options))));
  const keyOn = (id: string) => keys.find((key) => cluster.latest!.owners[slotOf(key, 16)] === id)!;
  return { cluster, client, scheduler, addAll, keyOn };
}

test("a killed node's keys are served again within 1.5 s, or 2.5 s if it was the keeper", async () => {
  for (const [isKeeper, limitMs] of [
    [false, 1500],
    [true, 2500],
  ] as const) {
    const { cluster, scheduler, addAll } = await counting();
    await addAll();
    cluster.machines.find(({ id }) => (id === cluster.latest!.keeper) === isKeeper)!.cutPower();
    const startMs = scheduler.nowMs;
    expect(await addAll()).toEqual(keys.map(() => 2));
    expect(scheduler.nowMs - startMs).toBeLessThan(limitMs);
  }
});

test('events that are under way are suspects if their node dies, of a hang only if it was silent first, and not if their slots only move', async () => {
  const { cluster, client, scheduler, addAll } = await counting();
  const suspected = vi.spyOn(PoisonCheck.prototype, 'run');
  onTestFinished(() => suspected.mockRestore());
  let isOver = false;
  const callers = keys.map(async (key) => {
    while (!isOver) await client.request(Add, { key });
  });
  cluster.add();
  await scheduler.until(() => cluster.latest!.owners.includes('n4'));
  await cluster.healthy();
  isOver = true;
  await scheduler.settle(Promise.all(callers));
  expect(suspected).not.toHaveBeenCalled();
  const suspicions = () => new Set(suspected.mock.calls.map(([, suspicion]) => suspicion));
  cluster.machine('n4').cutPower();
  await addAll();
  expect(suspicions()).toEqual(new Set([Suspicion.crashOrHang]));

  await cluster.healthy();
  suspected.mockClear();
  const adding = Promise.all(keys.map((key) => client.request(Add, { key })));
  await scheduler.run(0.01);
  cluster.machine('n3').kill();
  await scheduler.settle(adding);
  expect(suspicions()).toEqual(new Set([Suspicion.crash]));
});

test("an incarnation that ends amid an async handler's batch applies each event once", async () => {
  const End = event<{ key: string }>('end', { key: 'key' });
  let end = () => {};
  const ending = unit('ending').on(End, async () => void (await Promise.resolve().then(end)));
  const cluster = await SimulatedCluster.of(1, {
    app: () => defineApp({ units: [counter, ending] }),
    settings: { slots: 16 },
  });
  const client = await cluster.connect();
  end = () => {
    end = () => {};
    cluster.machine('n1').host.onDown();
  };
  const adding = keys.map((key) => client.request(Add, { key }));
  await cluster.scheduler.settle(client.send(End, { key: 'last' }));
  expect(await cluster.scheduler.settle(Promise.all(adding))).toEqual(keys.map(() => 1));
});

test('a node that restarts catches up from the log, and is not copied anew', async () => {
  const { cluster, scheduler, addAll } = await counting();
  cluster.sizes = {};
  const copies: { slots: number; fromLog: number }[] = [];
  cluster.trace = (line) =>
    void (line.includes('copied slots') && copies.push(JSON.parse(line.slice(line.indexOf('{')))));
  await addAll();
  await scheduler.settle(cluster.machine('n2').stop());
  await addAll();
  cluster.machine('n2').start();
  await cluster.healthy();
  expect(copies.length).toBeGreaterThan(0);
  for (const { slots, fromLog } of copies) expect(fromLog).toBe(slots);
});

test('a slot whose in-sync copies are all away waits for one, and never serves the stale copy', async () => {
  const { cluster, client, scheduler, addAll } = await counting({}, 5);
  await addAll();
  const { owner, backups } = await scheduler.settle(client.where('key0'));
  const [first, last] = [cluster.machine(backups[0]!), cluster.machine(owner!)];
  first.kill();
  expect(await scheduler.settle(client.request(Add, { key: 'key0' }))).toBe(2);
  last.kill();
  first.start();
  await scheduler.run(3000);
  const refused = await scheduler.settle(
    client.request(Add, { key: 'key0' }, { timeoutMs: 20_000 }).catch((error) => error),
  );
  expect(refused).toMatchObject({ code: 'TIMEOUT', outcome: 'not-applied' });
  expect((await scheduler.settle(client.status())).notes.join()).toContain(`waiting for ${last.id}`);
  last.start();
  expect(await scheduler.settle(client.request(Add, { key: 'key0' }))).toBe(3);
});

test('with min-copies 2, nothing is acknowledged on one disk', async () => {
  const { cluster, client, scheduler, keyOn } = await counting({ minCopies: 2 });
  const key = keyOn('n2');
  cluster.machine('n2').kill();
  await scheduler.settle(client.request(Add, { key }));
  expect(cluster.latest!.inSync[slotOf(key, 16)]).toHaveLength(2);
});

test('an owner whose disk dropped synced writes gives way to the copy that has them', async () => {
  const { cluster, scheduler, addAll } = await counting();
  await addAll();
  await scheduler.run(100);
  const liar = cluster.machine('n2');
  liar.disk.skipsSyncs = true;
  await addAll();
  for (const machine of cluster.machines) machine.cutPower();
  liar.disk.skipsSyncs = false;
  for (const machine of cluster.machines) machine.start();
  expect(await addAll()).toEqual(keys.map(() => 3));
});

test('two nodes that cannot reach each other keep both copies and deliver their hops through a third', async () => {
  const cluster = await SimulatedCluster.of(3, { app: appOn, settings: { slots: 16 } });
  const client = await cluster.connect();
  const [one, other] = cluster.machines.filter(({ id }) => id !== cluster.latest!.keeper);
  const transferAll = () =>
    cluster.scheduler.settle(
      Promise.all(
        keys.map((from, at) => client.request(Transfer, { from, to: keys.at(at - 1)!, amount: 1, op: from })),
      ),
    );
  await transferAll();
  cluster.network.partition([one!.address], [other!.address]);
  expect(await transferAll()).toEqual(keys);
  await cluster.healthy();
});

test('a flow that fans out far beyond memory limits spills into mailboxes and ends exactly', async () => {
  const { cluster, client, scheduler } = await counting({ durability: 'memory', copies: 1 }, 2);
  let most = { outbox: 0, mail: 0 };
  scheduler.afterStep = () => {
    for (const { stats } of cluster.machines.map(({ host }) => host.incarnation!.engine)) {
      most = { outbox: Math.max(most.outbox, stats.outboxEvents), mail: Math.max(most.mail, stats.mailboxEvents) };
    }
  };
  await scheduler.settle(client.send(Fan, { key: 'root', depth: 2 }).then(() => client.settled()));
  const leaves = await scheduler.settle(collect(client.scan(counter)));
  expect(leaves.map(({ state }) => state.n)).toEqual(Array(700).fill(700));
  expect(most.mail).toBeGreaterThan(0);
  expect(most.outbox).toBeLessThan(140_000);
});

test('dedup records and outbox notes are dropped once their senders have moved on', async () => {
  const cluster = await SimulatedCluster.of(3, { app: appOn, settings: { slots: 8 } });
  const workload = new Workload(cluster, [await cluster.connect()]);
  workload.start();
  await cluster.scheduler.run(2000);
  await workload.finish();
  await cluster.scheduler.run(5000);
  const all = new Set(cluster.latest!.owners.keys());
  expect(workload.succeeded).toBeGreaterThan(50);
  expect(cluster.machines.flatMap(({ host }) => host.incarnation!.storage.notes(all))).toEqual([]);
});

test('a snapshot taken with transfers in flight restores onto another size with all the money', async () => {
  let inFlight = 0;
  for (let seed = 1; seed <= 5; seed++) {
    const source = await SimulatedCluster.of(3, { app: appOn, settings: { slots: 8 } }, seed);
    const client = await source.connect();
    for (const [at, from] of keys.entries()) {
      const loop = () => client.send(Transfer, { from, to: keys.at(at - 7)!, amount: at, op: '' }).then(loop);
      void loop();
    }
    await source.scheduler.run(30);
    const parts = await source.scheduler.settle(collect(client.admin.snapshot()));
    inFlight += parts.flatMap((part) => (part.kind === 'slot' ? part.undelivered : [])).length;

    const target = await SimulatedCluster.of(2, { app: appOn, settings: { slots: 8 } }, seed + 100);
    const restorer = await target.connect();
    const restore = (count: number) =>
      target.scheduler.settle(
        restorer.admin.restore(
          (async function* () {
            yield* parts.slice(0, count);
            if (count < parts.length) throw new Error('interrupted');
          })(),
        ),
      );
    await expect(restore(parts.length - 1)).rejects.toThrow('interrupted');
    await restore(parts.length);
    await target.scheduler.run(500);
    const states = (await target.scheduler.settle(collect(restorer.scan(accounts)))).map(({ state }) => state);
    expect(states).toHaveLength(keys.length);
    expect(states.reduce((sum, { balance, outOfOrder }) => sum + balance + 1e9 * outOfOrder, 0)).toBe(0);
    await expect(restore(parts.length)).rejects.toThrow('restored from this snapshot already');
  }
  expect(inFlight).toBeGreaterThan(0);
});

test('a token can send and read, but neither administer nor pose as a node', async () => {
  const { cluster, scheduler } = await counting();
  const client = await cluster.connect('token');
  expect(await scheduler.settle(client.request(Add, { key: 'a' }))).toBe(1);
  expect(await scheduler.settle(client.get(counter, 'a'))).toEqual({ n: 1 });
  const calls = [
    client.admin.command({ kind: 'leave', node: 'n1' }),
    client.admin.dropDeadLetter('1-x'),
    collect(client.admin.snapshot()),
  ];
  for (const { reason } of (await scheduler.settle(Promise.allSettled(calls))) as PromiseRejectedResult[]) {
    expect(reason.code).toBe('FORBIDDEN');
  }
});

test("an operator's call that is made again after a lost link counts once, and succeeds", async () => {
  const cluster = await SimulatedCluster.of(3, { app: appOn, settings: { slots: 8 } });
  const { scheduler, network } = cluster;
  const client = await cluster.connect();
  const loseFirstResult = () => {
    network.onTraffic = (address, way, frame) => {
      if (address !== 'client1' || way !== 'received' || frame[0] !== Kind.result) return;
      network.onTraffic = undefined;
      frame.fill(0);
    };
  };
  await scheduler.settle(client.request(Spoil, { key: 'a', op: '1' }).catch(() => {}));
  const [letter] = await scheduler.settle(collect(client.deadLetters()));
  loseFirstResult();
  await scheduler.settle(client.admin.dropDeadLetter(letter!.id));
  expect(await scheduler.settle(collect(client.deadLetters()))).toEqual([]);

  const before = cluster.latest!.plan.owners;
  const other = before.findIndex((owner) => owner !== before[0]);
  loseFirstResult();
  await scheduler.settle(client.admin.command({ kind: 'swap', pairs: [[0, other]] }));
  expect(cluster.latest!.plan.owners[0]).toBe(before[other]);
});

test('a client that was suspended for longer than nodes keep dedup records does not send its events again', async () => {
  const { cluster, client, scheduler, keyOn } = await counting();
  const key = keyOn('n2');
  const endpoint = cluster.network.endpointAt('client1')!;
  cluster.network.cut('n2:7400', 'client1');
  const call = client.request(Add, { key }).catch((error) => error);
  await scheduler.run(100);
  endpoint.clock.jumpWall(3 * 3_600_000);
  endpoint.resetLinks();
  cluster.network.heal();
  expect(await scheduler.settle(call)).toMatchObject({ code: 'TIMEOUT', outcome: 'unknown' });
  expect(await scheduler.settle(client.request(Add, { key }))).toBe(2);
});
