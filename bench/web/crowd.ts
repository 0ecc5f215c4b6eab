// One node with many pages: what they cost when idle, how fast their rooms' messages reach them, and a restart.
import { setTimeout as sleep } from 'node:timers/promises';
import { manyAtOnce } from '../harness/driver.ts';
import { openLoop, percentilesOf } from '../harness/open-loop.ts';
import type { Servers } from '../harness/servers.ts';
import { cpuSeconds, peakMegabytes, residentMegabytes } from '../harness/usage.ts';
import { Rooms, roomSize } from './rooms.ts';
import { Site } from './site.ts';

export interface CrowdOrder {
  readonly part: 'crowd';
  readonly pages: number;
  readonly seconds: number;
}

export type CrowdFigures = Awaited<ReturnType<typeof runCrowd>>;

/** Deliveries a second. */
export const [lightRate, steadyRate] = [20_000, 100_000];
/** For the highest rate: the messages of each room that have been sent and have not reached all its pages. */
const underwayPerRoom = 32;

export async function runCrowd(servers: Servers, { pages, seconds }: CrowdOrder) {
  const site = await Site.found(servers);
  const tokens = await Rooms.grants(site, pages);
  const rooms = new Rooms();

  /** How long a task takes, and the share of a core that the node and the pages take meanwhile. */
  const spent = async (task: () => Promise<unknown>) => {
    const read = (): number[] => [performance.now() / 1000, cpuSeconds(site.pid), cpuSeconds(process.pid)];
    const before = read();
    await task();
    const [seconds, node, pages] = read().map((after, at) => after - before[at]!) as [number, number, number];
    return { seconds, nodeCores: node / seconds, pagesCores: pages / seconds, megabytes: residentMegabytes(site.pid) };
  };
  const delivering = async (send: () => Promise<unknown>) => {
    rooms.latenciesMs = [];
    const cost = await spent(send);
    const risingMs = Float64Array.from(rooms.latenciesMs).sort();
    rooms.latenciesMs = undefined;
    return { ...cost, ...percentilesOf(risingMs), perSecond: risingMs.length / cost.seconds };
  };
  const steadily = (rate: number, seconds: number): Promise<unknown> =>
    openLoop(
      rate / roomSize,
      (dueMs) => rooms.say(dueMs),
      (sends) => sends * roomSize < rate * seconds,
    );

  const connecting = await spent(() => rooms.enter(site.urls, tokens));
  const idle = await spent(() => sleep(2000 * seconds));
  await steadily(lightRate, seconds);
  const light = await delivering(() => steadily(lightRate, 2 * seconds));
  const steady = await delivering(() => steadily(steadyRate, 2 * seconds));
  const highest = await delivering(() => manyAtOnce((underwayPerRoom * pages) / roomSize, () => rooms.say())(seconds));
  const firstPeak = peakMegabytes(site.pid);

  const { mesh } = site;
  await mesh.stop(mesh.nodes[0]!, 'SIGKILL');
  mesh.start(mesh.nodes[0]!);
  const reconnecting = await spent(() => rooms.sayInEach());
  let leaves = 0;
  for await (const { state } of mesh.client.scan(mesh.app.room)) leaves += state.leaves;
  const peak = Math.max(firstPeak, peakMegabytes(site.pid));
  return { connecting, idle, light, steady, highest, reconnecting, leaves, peakMegabytes: peak };
}
