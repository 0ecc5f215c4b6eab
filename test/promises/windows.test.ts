import { describe, expect, test } from 'vitest';
import { sleep } from '../../src/base/world.ts';
import { defineApp, event, unit, window } from '../../src/index.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';
import { Faults } from './faults.ts';
import { stageOf } from './stage.ts';
import { collect } from './workload.ts';

const Hit = event<{ key: string; number: number }>('hit', { key: 'key' });
const Closed = event<{ kind: string; numbers: number[] }>('closed', { key: 'kind' });

const windowOf = (kind: string, layout) =>
  window(kind, { ...layout, state: () => [] as number[] })
    .on(Hit, ({ number }, ctx) => void ctx.state.push(number))
    .close((ctx) => ctx.emit(Closed, { kind, numbers: ctx.state }));
const results = unit('results', { state: () => [] as number[] }).on(Closed, ({ numbers }, ctx) => {
  ctx.state.push(...numbers);
});
const recent = unit('recent', { state: () => ({ hits: 0 }), idleMs: 1000 }).on(Hit, (_, ctx) => {
  ctx.state.hits++;
});
const app = () =>
  defineApp({
    units: [
      windowOf('tumbling', { size: 400 }),
      windowOf('sliding', { size: 400, slide: 200 }),
      windowOf('gap', { gap: 150 }),
      results,
      recent,
    ],
  });

const patient = { timeoutMs: 120_000 };
const seeds = Array.from({ length: Number(process.env.SEEDS ?? 6) }, (_, at) => at + 1);

test.each(seeds)('under faults, each window closes once with its events, and idle keys go (seed %i)', async (seed) => {
  const cluster = await SimulatedCluster.of(3, { app, settings: { slots: 8 } }, seed);
  const { scheduler, random } = cluster;
  const client = await cluster.connect();
  const faults = new Faults(cluster, client);
  // A window that opens while a clock is an hour ahead of the others rightly stays open for that hour.
  const kinds = Object.keys(faults.kinds).filter((kind) => kind !== 'wall clock jump');
  const numbers = Array.from({ length: 80 }, (_, number) => number);
  const sent: Promise<void>[] = [];
  for (const number of numbers) {
    if (number % 20 === 10) faults.strike(kinds);
    sent.push(client.send(Hit, { key: `k${number % 5}`, number }, patient));
    await scheduler.run(random() * 60);
  }
  await faults.end();
  await scheduler.settle(Promise.all(sent), patient.timeoutMs);
  await cluster.healthy();
  await scheduler.run(5000);

  const read = (items) => scheduler.settle(collect(items));
  const closed = (await read(client.scan(results))).map(({ key, state }) => [key, state.toSorted((a, b) => a - b)]);
  expect(Object.fromEntries(closed)).toEqual({
    tumbling: numbers,
    sliding: numbers.flatMap((number) => [number, number]),
    gap: numbers,
  });
  expect(await read(client.scan(recent))).toEqual([]);
  expect(await read(client.deadLetters())).toEqual([]);
});

test('events that wait in a mailbox hold their window through a restart that loads the code late', async () => {
  const At = event<{ key: string; time: number }>('at', { key: 'key', time: 'time' });
  const Raw = event<{ key: string; time: number }>('raw', { key: 'key' });
  const counts = window('counts', { size: 60_000, lateness: 100, state: () => [] as number[] })
    .on(At, ({ time }, ctx) => void ctx.state.push(time))
    .close((ctx) => ctx.emit(Closed, { kind: 'counts', numbers: [ctx.state.length] }));
  const slowOn = (clock) => unit('slow').on(Raw, (payload, ctx) => sleep(clock, 500).then(() => ctx.emit(At, payload)));
  const app = (clock) => defineApp({ units: [slowOn(clock), counts, results] });
  const cluster = await SimulatedCluster.of(1, { app, hasOwnApp: false, settings: { slots: 4 } });
  const { scheduler, machines } = cluster;
  const client = await cluster.connect();
  await scheduler.settle(stageOf(cluster, client).deploy(2));
  const time = machines[0].clock.wall() - 3 * 86_400_000;
  await scheduler.settle(client.sendAll(Raw, Array(20).fill({ key: 'k', time })));
  await scheduler.run(2000);
  machines[0].kill();
  machines[0].start({ ignoresDeploys: true });
  await cluster.healthy();
  machines[0].host.run(app(machines[0].clock), 1);
  await scheduler.run(15_000);
  expect(await scheduler.settle(client.get(results, 'counts'))).toEqual([20]);
});

describe('all nodes are stopped in the middle of a window', () => {
  const At = event<{ key: string; time: number }>('at', { key: 'key', time: 'time' });
  const appOf = (size: number) => () =>
    defineApp({
      units: [
        window('counts', { size, lateness: 2000, state: () => 0 })
          .on(At, (_, ctx) => void ctx.state++)
          .close((ctx) => ctx.emit(Closed, { kind: 'counts', numbers: [ctx.state] })),
        results,
      ],
    });

  async function stopped() {
    const cluster = await SimulatedCluster.of(3, { app: appOf(1000), settings: { slots: 4 } });
    const { scheduler, machines } = cluster;
    const client = await cluster.connect();
    const time = machines[0].clock.wall();
    const send = () => scheduler.settle(client.send(At, { key: 'k', time }));
    const restart = async (app) => {
      for (const machine of cluster.running) machine.kill();
      await scheduler.run(6000);
      for (const machine of machines) machine.start({ app });
      await cluster.healthy();
    };
    await send();
    await scheduler.run(1000);
    const outcome = async () => {
      await scheduler.run(30_000);
      return scheduler.settle(Promise.all([client.get(results, 'counts'), collect(client.deadLetters())]));
    };
    return { scheduler, send, restart, outcome };
  }

  test('for longer than the lateness: a caller has the lateness again to bring what it could not send', async () => {
    const { scheduler, send, restart, outcome } = await stopped();
    await restart(appOf(1000));
    await scheduler.run(1200);
    await send();
    expect(await outcome()).toEqual([[2], []]);
  });

  test('and started with another size: its events are refused, and it closes once the old code is back', async () => {
    const { scheduler, send, restart, outcome } = await stopped();
    await restart(appOf(2000));
    await send();
    await scheduler.run(5000);
    await restart(appOf(1000));
    const message = expect.stringContaining('the key has windows with size 1000, and the unit now has size 2000');
    expect(await outcome()).toMatchObject([[1], [{ event: 'at', message }]]);
  });
});
