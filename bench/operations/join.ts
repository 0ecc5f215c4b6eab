import { setTimeout as sleep } from 'node:timers/promises';
import { Mesh } from '../harness/mesh.ts';
import { freePorts, loopback } from '../harness/servers.ts';
import { msOf, type Scenario } from './scenario.ts';
import { Traffic } from './traffic.ts';

/** A fourth node joins under load. The requests go to random keys, so the slowest shows the longest pause of any slot. */
export const join: Scenario = {
  name: 'join',
  async run(servers, { keys, seconds }) {
    const mesh = await Mesh.found(servers);
    const traffic = new Traffic(mesh, keys);
    await traffic.fill(keys);
    const before = await traffic.during(() => sleep(seconds * 1000));

    const [port] = await freePorts(1);
    let balancedMs = 0;
    const during = await traffic.during(async () => {
      mesh.add(`${loopback}:${port}`, ['--join', mesh.nodes[0]!.address]);
      balancedMs = await msOf(() => mesh.healthy());
      // The last slots to switch are still being opened.
      await sleep(250);
    });
    await traffic.check();
    return {
      'start to balanced, ms': balancedMs,
      'longest request during the join, ms': during.longestMs,
      'longest request before it, ms': before.longestMs,
    };
  },
};
