import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from 'slotmesh';
import { CounterLoad, checkTotals, keysOf } from '../harness/load.ts';
import { Mesh } from '../harness/mesh.ts';
import { openLoop, percentilesOf } from '../harness/open-loop.ts';
import { until } from '../harness/servers.ts';
import { backlogs, computingMs, type LoadedMesh, workerPrefix } from './backlogs.ts';
import type { Figures, Scenario } from './scenario.ts';

/** From each client. */
const probesPerSecond = 100;
const probeKeys = 10_000;
/** A starved request is to be measured, not given up. */
const patienceMs = 600_000;
const endPollMs = 100;

/** Requests for unrelated keys beside each backlog, from the client that caused it and from another. */
export const fairness: readonly Scenario[] = backlogs.map((backlog) => ({
  name: backlog.name,
  async run(servers, { scale, seconds }) {
    const mesh = await Mesh.found(servers, { app: 'fairness' });
    const keys = Math.ceil(backlog.keys * scale);
    const load = new CounterLoad(keysOf(probeKeys));
    const probeDuring = (task: Promise<unknown>, client: Client): Promise<Float64Array> => {
      let isOver = false;
      const end = (): void => {
        isOver = true;
      };
      task.then(end, end);
      const probe = (): Promise<unknown> => client.request(mesh.app.Add, load.next(), { timeoutMs: patienceMs });
      return openLoop(probesPerSecond, probe, (calls) => calls === 0 || !isOver);
    };
    const other = await mesh.newClient();
    const probeBoth = (task: Promise<unknown>) =>
      Promise.all([probeDuring(task, other), probeDuring(task, mesh.client)]);
    await probeBoth(sleep(1000 * seconds));
    const [quiet] = await probeBoth(sleep(1000 * seconds));

    const stopWatching = mesh.watchMemory();
    const { sent } = await backlog.begin(mesh, keys);
    const beginMs = performance.now();
    const ended = Promise.resolve(sent).then(() => (backlog.keepsTimers ? whenHandled(other, keys) : whenIdle(other)));
    const probed = probeBoth(backlog.computeMs ? Promise.race([ended, sleep(computingMs)]) : ended);
    const [latenciesMs, endMs, lives] = await Promise.all([probed, ended, livesOf(other)]);
    // The nodes' counts are not of one instant, so they can miss the last events on their way.
    await mesh.client.settled();
    const p99Ms = Math.max(...latenciesMs.map((it) => percentilesOf(it).p99Ms));
    const peaks = stopWatching();

    await mesh.healthy();
    const down = (await livesOf(other)).filter((life) => !lives.includes(life)).length;
    if (down > 0) throw new Error(`${down} of the nodes were declared down; the p99 was ${p99Ms} ms`);
    checkTotals(await mesh.totals(mesh.app.counter), load.expected());
    const computed = await checkWork(mesh, keys, backlog.eventsPerKey);
    const isCutShort = Boolean(backlog.computeMs) && computed < keys;
    return {
      ...latencyFigures('before the load', quiet),
      ...latencyFigures('another client', latenciesMs[0]),
      ...latencyFigures('the loading client', latenciesMs[1]),
      'the higher p99, ms': p99Ms,
      'events, each applied once': keys * backlog.eventsPerKey,
      ...(isCutShort
        ? { [`the backlog at the pace of its first ${computingMs / 1000} s, ms`]: (computingMs * keys) / computed }
        : { 'the backlog, ms': endMs - beginMs }),
      'peak MB a node': peaks,
      'nodes that died or were declared down': down,
    };
  },
}));

function latencyFigures(row: string, risingMs: Float64Array): Figures {
  const { p50Ms, p99Ms } = percentilesOf(risingMs);
  return {
    [`${row}: requests`]: risingMs.length,
    [`${row}: p50 ms`]: p50Ms,
    [`${row}: p99 ms`]: p99Ms,
    [`${row}: longest ms`]: risingMs.at(-1)!,
  };
}

/** A node that was declared down returns as a new incarnation. */
async function livesOf(client: Client): Promise<string[]> {
  const { members } = await client.admin.topology({ timeoutMs: patienceMs });
  return members.map(({ incarnation }) => incarnation);
}

/** Gives the time at which no event or timer was left. */
async function whenIdle(client: Client): Promise<number> {
  const isIdle = async (): Promise<boolean> =>
    (await client.status()).nodes.every(({ backlog, timers }) => backlog === 0 && timers === 0);
  await until('the end of the backlog', isIdle, { patienceMs, pollMs: endPollMs });
  return performance.now();
}

/** Gives the time at which so many more events had run. Requests count too, but are one in a thousand. */
async function whenHandled(client: Client, count: number): Promise<number> {
  const handled = async (): Promise<number> => (await client.status()).nodes.reduce((sum, it) => sum + it.handled!, 0);
  const goal = (await handled()) + count;
  await until('the end of the backlog', async () => (await handled()) >= goal, { patienceMs, pollMs: endPollMs });
  return performance.now();
}

/** Throws unless each key has its exact total. Gives the number of events whose handler computed. */
async function checkWork({ client, app }: LoadedMesh, keys: number, eventsPerKey: number): Promise<number> {
  const totals: [string, number][] = [];
  let computed = 0;
  for await (const { key, state } of client.scan(app.worker)) {
    totals.push([key, state.total]);
    computed += state.computed;
  }
  checkTotals(totals, new Map(keysOf(keys, (index) => workerPrefix + index).map((key) => [key, eventsPerKey])));
  return computed;
}
