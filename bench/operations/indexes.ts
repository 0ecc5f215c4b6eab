import { deepStrictEqual } from 'node:assert';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { manyAtOnce, median, mostInFlight, oneByOne, type Send, timed, warmUpRuns } from '../harness/driver.ts';
import { counterKeys } from '../harness/load.ts';
import { appFileOf, Mesh } from '../harness/mesh.ts';
import { openLoop } from '../harness/open-loop.ts';
import type { Servers } from '../harness/servers.ts';
import { type Figures, largeKeys, msOf, type Scenario } from './scenario.ts';
import { Traffic } from './traffic.ts';

const rounds = 3;
const top = 20;
/** The steady load beside which queries are timed. */
const writesPerSecond = 50_000;
/** Requests for random keys: enough to meet the slots of every pair of nodes. */
const probes = 200;
/** Beside a build. A few, so that they time it and do not slow it. */
const requestsInFlight = 4;
const patienceMs = 120_000;

/** The counter with one index and without. Both clusters are up, and take turns, so that they meet the same machine. */
export const indexCost: Scenario = {
  name: 'index-cost',
  async run(servers, { keys = counterKeys, seconds }) {
    const sides = [];
    for (const app of ['workloads', 'indexed'] as const) {
      const traffic = await Traffic.fill(await Mesh.found(servers, { app }), keys);
      const ways: Record<string, Send> = {
        request: manyAtOnce(mostInFlight, () => traffic.request()),
        sendAll: (runSeconds) => traffic.send(runSeconds),
      };
      for (const send of Object.values(ways)) await send((warmUpRuns * seconds) / 2);
      sides.push({ traffic, ways });
    }
    const figures: Figures = {};
    for (const way of ['request', 'sendAll']) {
      const rates = sides.map((): number[] => []);
      for (let round = 0; round < rounds; round++) {
        for (const [at, { ways }] of sides.entries())
          rates[at]!.push((await timed(servers, () => ways[way]!(seconds))).perSecond);
      }
      const [without, indexed] = rates as [number[], number[]];
      figures[`${way} without an index, events/s`] = without;
      figures[`${way} with one, events/s`] = indexed;
      figures[`${way}, with against without`] = median(indexed) / median(without);
    }
    for (const { traffic } of sides) await traffic.check();
    return figures;
  },
};

/** Queries of the counter's index on two clusters in turn, the second with ten times the keys. */
export const select: Scenario = {
  name: 'select',
  async run(servers, { keys = largeKeys, seconds }) {
    const few = await measure(servers, keys, seconds);
    const many = await measure(servers, 10 * keys, seconds);
    const figures: Figures = {};
    for (const name of Object.keys(few)) {
      figures[`${name}: 1× keys`] = few[name]!;
      figures[`${name}: 10× keys`] = many[name]!;
    }
    const growth = ['top 20, p50 ms', 'top 20 beside steady writes, p50 ms'].map((name) => many[name]! / few[name]!);
    return { ...figures, 'top 20, 10× keys against 1×': growth };
  },
};

async function measure(servers: Servers, keys: number, seconds: number): Promise<Record<string, number>> {
  const mesh = await Mesh.found(servers, { app: 'indexed', isDeployed: true });
  const { client, app } = mesh;
  const stopWatching = mesh.watchMemory();
  const traffic = await Traffic.fill(mesh, keys);
  const highest = () => client.select(app.counter, { by: 'total', order: 'desc', limit: top });
  const p50Of = async (call: () => Promise<unknown>): Promise<number> => (await oneByOne(call)(seconds)).p50Ms!;
  const p50Beside = async (load: Promise<unknown>): Promise<number> => (await Promise.all([p50Of(highest), load]))[0];
  const steadily = () =>
    openLoop(
      writesPerSecond,
      () => traffic.request(),
      (calls) => calls < writesPerSecond * seconds,
    );
  const checkHighest = async (): Promise<void> => {
    const found = (await highest()).rows.map(({ key, state }) => [key, state.total]);
    deepStrictEqual(found, traffic.highest(top), 'the top of the index is wrong');
  };
  /** The slowest of the queries that are made one after the other during the task, and the first after it. */
  const longestDuring = async (task: Promise<unknown>): Promise<number> => {
    let [longestMs, isOver] = [0, false];
    const ended = task.finally(() => {
      isOver = true;
    });
    const ask = async (): Promise<void> => {
      for (let isLast = false; !isLast; ) {
        isLast = isOver;
        longestMs = Math.max(longestMs, await msOf(highest));
      }
    };
    await Promise.all([ended, ask()]);
    return longestMs;
  };
  /** From now: until every slot is served, and until the index answers. Between the two, requests go on. */
  const firstAnswers = async (after: string): Promise<Record<string, number>> => {
    const answering = msOf(() => client.count(app.counter, { by: 'total', timeoutMs: patienceMs }));
    const servedMs = await msOf(() => Promise.all(Array.from({ length: probes }, () => traffic.request())));
    const { longestMs } = await traffic.during(() => answering, requestsInFlight);
    return {
      [`${after}, until events are served, ms`]: servedMs,
      [`${after}, until the index answers, ms`]: await answering,
      [`${after}, longest request in between, ms`]: longestMs,
    };
  };

  await p50Beside(traffic.send(warmUpRuns * seconds));
  await p50Beside(steadily());
  // Few queries fit beside a load, too few for V8 to compile their code.
  await oneByOne(highest)(2 * seconds);
  const figures: Record<string, number> = {
    'top 20, p50 ms': await p50Of(highest),
    'top 20 beside steady writes, p50 ms': await p50Beside(steadily()),
    'top 20 beside sendAll, p50 ms': await p50Beside(traffic.send(seconds)),
    '20 from the middle, p50 ms': await p50Of(() => client.select(app.counter, { by: 'total', gte: 2, limit: top })),
    'count of a range, p50 ms': await p50Of(() => client.count(app.counter, { by: 'total', gte: 2, lt: 4 })),
    'peak MB a node': Math.max(...stopWatching()),
    'index bytes a key': (await client.status()).nodes.reduce((sum, node) => sum + node.indexBytes!, 0) / keys,
  };
  await checkHighest();

  const file = join(servers.folder, `indexed-${keys}.ts`);
  writeFileSync(file, `export { default } from ${JSON.stringify(appFileOf('indexed'))};\nexport const again = true;\n`);
  const deploying = msOf(() => mesh.output(['deploy', file]));
  figures['longest query through a deploy, ms'] = await longestDuring(deploying);
  figures['that deploy, ms'] = await deploying;
  await checkHighest();

  await Promise.all(mesh.nodes.map((node) => mesh.stop(node, 'SIGKILL')));
  for (const node of mesh.nodes) mesh.start(node);
  Object.assign(figures, await firstAnswers('all restarted'));
  await mesh.healthy();
  await mesh.stop(mesh.nodes.at(-1)!, 'SIGKILL');
  Object.assign(figures, await firstAnswers('one killed'));
  await checkHighest();
  deepStrictEqual(await client.count(app.counter, { by: 'total' }), keys, 'the index does not hold each key once');
  await client.close();
  await Promise.all(mesh.nodes.slice(0, -1).map((node) => mesh.stop(node, 'SIGKILL')));
  return figures;
}
