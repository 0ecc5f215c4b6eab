// A cluster of more nodes than one wave of changes reaches, all on this machine.
import { median } from '../harness/driver.ts';
import { Mesh, type MeshNode } from '../harness/mesh.ts';
import { freePorts, loopback, type Servers } from '../harness/servers.ts';
import { idlePercents } from './idle.ts';
import { type Figures, msOf, type Scenario } from './scenario.ts';
import { Traffic } from './traffic.ts';

const keysDefault = 20_000;
/** Some 500 requests a second, which leave the cores that all nodes share to the change that is timed. */
const load = { callers: 50, restMs: 100 };

/** From the start of all processes at once until the cluster is healthy, and what its nodes then take for nothing. */
export const largeIdle: Scenario = {
  name: 'large-idle',
  async run(servers, { nodes }) {
    const [mesh, founding] = await found(servers, nodes);
    const keeper = mesh.nodes.indexOf(await keeperOf(mesh));
    // A client asks each node every second whether it is there.
    await mesh.client.close();
    const percents = await idlePercents(mesh);
    return {
      ...founding,
      'idle % of a core, the keeper': percents[keeper]!,
      'idle % of a core, the others': percents.toSpliced(keeper, 1),
      'idle MB a node': median(mesh.residentMegabytes()),
    };
  },
};

/** A join, kills and a rolling restart, under a steady load. Each lasts until the cluster is healthy again. */
export const largeChanges: Scenario = {
  name: 'large-changes',
  async run(servers, { nodes, keys = keysDefault, kills, restarts = nodes }) {
    const [mesh, founding] = await found(servers, nodes);
    const traffic = await Traffic.fill(mesh, keys);
    const figures: Record<string, number[]> = {};
    const time = async (name: string, change: () => Promise<unknown>): Promise<void> => {
      let tookMs = 0;
      const task = async (): Promise<void> => {
        tookMs = await msOf(() => change().then(() => mesh.healthy()));
      };
      const { longestMs } = await traffic.during(task, load.callers, load.restMs);
      for (const [column, ms] of Object.entries({ 'to healthy': tookMs, 'longest request': longestMs })) {
        figures[`${name}: ${column}, ms`] = [...(figures[`${name}: ${column}, ms`] ?? []), ms];
      }
    };
    const restart = (node: MeshNode, signal: NodeJS.Signals) => () =>
      mesh.stop(node, signal).then(() => mesh.start(node));

    const [port] = await freePorts(1);
    await time('a join', async () => mesh.add(`${loopback}:${port}`, ['--join', mesh.nodes[0]!.address]));
    for (let kill = 1; kill <= kills; kill++) {
      const keeper = await keeperOf(mesh);
      await time('a node killed', restart(mesh.nodes.filter((node) => node !== keeper).at(-kill)!, 'SIGKILL'));
      await time('the keeper killed', restart(await keeperOf(mesh), 'SIGKILL'));
    }
    // The keeper first, so that a short run has the hardest case too.
    for (const node of [...new Set([await keeperOf(mesh), ...mesh.nodes])].slice(0, restarts)) {
      await time('a step of a rolling restart', restart(node, 'SIGTERM'));
    }
    await traffic.check();
    return { ...founding, ...figures };
  },
};

async function found(servers: Servers, nodes: number): Promise<[Mesh, Figures]> {
  const [startMs, startMicros] = [performance.now(), servers.cpuMicros()];
  const mesh = await Mesh.found(servers, { nodes });
  const figures = {
    'start to healthy, ms': performance.now() - startMs,
    'CPU for that, ms a node': (servers.cpuMicros() - startMicros) / 1000 / nodes,
  };
  return [mesh, figures];
}

async function keeperOf(mesh: Mesh): Promise<MeshNode> {
  const { keeper } = await mesh.client.status();
  return mesh.nodes.find(({ id }) => id === keeper)!;
}
