import { setTimeout as sleep } from 'node:timers/promises';
import { counterKeys } from '../harness/load.ts';
import { Mesh } from '../harness/mesh.ts';
import type { Scenario } from './scenario.ts';
import { Traffic } from './traffic.ts';

/** Before each kill. The random part keeps the kill from falling at one point between two renewals. */
const calm = { leastMs: 300, randomMs: 200 };
/** Probes on random keys: enough to meet slots of every backup of the killed node. */
const probes = 64;

/** From `kill -9` under load until keys all over the cluster have answered a new request. */
export const failover: Scenario = {
  name: 'failover',
  async run(servers, { keys = counterKeys, kills }) {
    const mesh = await Mesh.found(servers);
    const { client, app } = mesh;
    const traffic = await Traffic.fill(mesh, keys);

    const kill = async (isKeeper: boolean): Promise<number> => {
      await sleep(calm.leastMs + calm.randomMs * Math.random());
      const { keeper } = await client.status();
      const node = mesh.nodes.find(({ id }) => (id === keeper) === isKeeper)!;
      const killedMs = performance.now();
      await mesh.stop(node, 'SIGKILL');
      const probe = (_: unknown, index: number): Promise<number> =>
        client.request(app.Enter, { key: `probe-${index}`, names: [] });
      await Promise.all(Array.from({ length: probes }, probe));
      const gapMs = performance.now() - killedMs;
      mesh.start(node);
      await mesh.healthy();
      return gapMs;
    };

    const [otherMs, keeperMs]: [number[], number[]] = [[], []];
    const { longestMs } = await traffic.during(async () => {
      while (keeperMs.length < kills) {
        otherMs.push(await kill(false));
        keeperMs.push(await kill(true));
      }
    });
    await traffic.check();
    return {
      'a node killed, ms': otherMs,
      'the keeper killed, ms': keeperMs,
      'longest request of the load, ms': longestMs,
    };
  },
};
