import { setTimeout as sleep } from 'node:timers/promises';
import { Mesh } from '../harness/mesh.ts';
import { freePorts, knock, loopback, type Servers, until } from '../harness/servers.ts';
import { cpuSeconds } from '../harness/usage.ts';
import { msOf, type Scenario } from './scenario.ts';

const starts = 3;
/** V8 gives back the memory that starting took only after the process has been quiet for ten seconds or so. */
const calmMs = 15_000;
/** CPU time is counted in hundredths of a second, which over this long is 0.1% of a core. */
const watchedMs = 10_000;
/** A client tries again only every 100 ms, which would blur the time to serve. */
const knockMs = 10;

/** How soon a new lone node serves, and what each node of a cluster of three takes when it has nothing to do. */
export const idle: Scenario = {
  name: 'idle',
  async run(servers) {
    const startMs: number[] = [];
    while (startMs.length < starts) startMs.push(await timeToServe(servers));

    const mesh = await Mesh.found(servers);
    const percents = await idlePercents(mesh);
    return {
      'start to first reply, ms': startMs,
      'idle MB a node': mesh.residentMegabytes(),
      'idle % of a core': percents,
    };
  },
};

/** Of a core, for each node, once the cluster has been left alone for a while. */
export async function idlePercents(mesh: Mesh): Promise<number[]> {
  const pids = mesh.nodes.map((node) => node.process!.pid!);
  await sleep(calmMs);
  const before = pids.map(cpuSeconds);
  const seconds = (await msOf(() => sleep(watchedMs))) / 1000;
  return pids.map((pid, index) => (100 * (cpuSeconds(pid) - before[index]!)) / seconds);
}

async function timeToServe(servers: Servers): Promise<number> {
  const mesh = await Mesh.load(servers);
  const port = (await freePorts(1))[0]!;
  const tookMs = await msOf(async () => {
    mesh.add(`${loopback}:${port}`, []);
    await until('the port to open', () => knock(port), { pollMs: knockMs });
    await mesh.connect();
    await mesh.client.request(mesh.app.Add, { key: 'first', n: 1 });
  });
  await mesh.close();
  return tookMs;
}
