import { availableParallelism } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { mostInFlight } from '../harness/driver.ts';
import { counterKeys } from '../harness/load.ts';
import { Mesh } from '../harness/mesh.ts';
import type { Scenario } from './scenario.ts';
import { Traffic } from './traffic.ts';

/** A node that is declared down needs longer than this to return and be declared down again. */
const lookMs = 1000;

/** Full load, and besides a spinning process for each core. No node should be taken for dead. */
export const saturation: Scenario = {
  name: 'saturation',
  async run(servers, { keys = counterKeys, minutes }) {
    const mesh = await Mesh.found(servers);
    const traffic = await Traffic.fill(mesh, keys);
    const spin = ['--eval', 'for (;;);'];
    const spinners = Array.from({ length: availableParallelism() }, () => servers.start(process.execPath, spin));

    // An evicted node returns as a new incarnation.
    const incarnations = new Set<string>();
    const look = async (): Promise<number> => {
      const { members, epoch } = await mesh.client.admin.topology();
      for (const { incarnation } of members) incarnations.add(incarnation);
      return epoch;
    };
    const firstEpoch = await look();
    const { requests, longestMs } = await traffic.during(async () => {
      for (const endMs = performance.now() + minutes * 60_000; performance.now() < endMs; await look())
        await sleep(lookMs);
    }, mostInFlight);

    await Promise.all(spinners.map((spinner) => servers.stop(spinner, 'SIGKILL')));
    await mesh.healthy();
    const lastEpoch = await look();
    await traffic.check();
    return {
      minutes,
      evictions: incarnations.size - mesh.nodes.length,
      'changes of the topology': lastEpoch - firstEpoch,
      'requests/s': requests / (60 * minutes),
      'longest request while saturated, ms': longestMs,
    };
  },
};
