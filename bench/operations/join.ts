import { setTimeout as sleep } from 'node:timers/promises';
import { Mesh } from '../harness/mesh.ts';
import { freePorts, loopback } from '../harness/servers.ts';
import { largeKeys, msOf, type Scenario } from './scenario.ts';
import { Traffic } from './traffic.ts';

/** When the cluster is first healthy, the last slots to switch are still being opened. */
const openingMs = 250;

/** A fourth node joins under load. The requests go to random keys, so the slowest shows the longest pause of any slot. */
export const join: Scenario = {
  name: 'join',
  async run(servers, { keys = largeKeys, seconds }) {
    const mesh = await Mesh.found(servers);
    const traffic = await Traffic.fill(mesh, keys);
    const before = await traffic.during(() => sleep(seconds * 1000));

    const [port] = await freePorts(1);
    let balancedMs = 0;
    const during = await traffic.during(async () => {
      mesh.add(`${loopback}:${port}`, ['--join', mesh.nodes[0]!.address]);
      balancedMs = await msOf(() => mesh.healthy());
      await sleep(openingMs);
    });
    await traffic.check();
    return {
      'start to balanced, ms': balancedMs,
      'longest request during the join, ms': during.longestMs,
      'longest request before it, ms': before.longestMs,
    };
  },
};
