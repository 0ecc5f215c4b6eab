import { DocumentLoad, documentSizes } from '../harness/documents.ts';
import { forEachAtOnce, manyAtOnce, warmUpRuns } from '../harness/driver.ts';
import { eachLine } from '../harness/lines.ts';
import { checkTotals } from '../harness/load.ts';
import { Mesh, type MeshNode } from '../harness/mesh.ts';
import { type Servers, until } from '../harness/servers.ts';
import { orderTotals } from '../peers/slotmesh.ts';
import { type Figures, msOf, type Scenario, type Sizes, smallMemoryFlags } from './scenario.ts';

/** Of 1 kB, and each on two of three nodes: 400 MB a node. */
const defaultKeys = 600_000;
const heavyInFlight = 1024;
const pollMs = 20;

/** After heavy writes to documents, one node is restarted. After more of them, it is killed and started again. */
export const heavyRestarts: readonly Scenario[] = [
  { name: 'heavy-restart', run: (servers, sizes) => measure(servers, sizes, []) },
  { name: 'heavy-restart-spilled', run: (servers, sizes) => measure(servers, sizes, smallMemoryFlags) },
];

async function measure(
  servers: Servers,
  { keys = defaultKeys, seconds }: Sizes,
  flags: MeshNode['flags'],
): Promise<Figures> {
  const mesh = await Mesh.found(servers, { flags: () => [...flags, '--log-level', 'debug'] });
  const { client, app } = mesh;
  const [node, ...others] = mesh.nodes as [MeshNode, ...MeshNode[]];
  const load = new DocumentLoad({ ...documentSizes['1kB'], keys });
  await forEachAtOnce(load.orders(), (order) => client.send(app.PutOrder, order));
  const change = (): Promise<number> =>
    client.request(app.ChangeOrder, { key: load.nextKey(), item: load.nextItem(), n: 1 });

  let copiedWhole = 0;
  for (const { process } of others) {
    void eachLine(process!.stderr!, (line) => {
      if (!line.includes('"copied slots"')) return;
      const { slots, fromLog } = JSON.parse(line) as { slots: number; fromLog: number };
      copiedWhole += slots - fromLog;
    });
  }

  const isServing = async (): Promise<boolean> =>
    (await client.status()).nodes.some(({ id, state, slots }) => id === node.id && state === 'up' && slots > 0);
  const restart = async (row: string, signal: NodeJS.Signals): Promise<Figures> => {
    await manyAtOnce(heavyInFlight, change)(warmUpRuns * seconds);
    copiedWhole = 0;
    const exitMs = await msOf(() => mesh.stop(node, signal));
    await until('the node to be missed', async () => !(await isServing()), { pollMs });
    // So that there is something to catch up with.
    await forEachAtOnce(Array(heavyInFlight).keys(), change);
    mesh.start(node);
    const servingMs = await msOf(() => until('the node to serve', isServing, { pollMs }));
    const healthyMs = servingMs + (await msOf(() => mesh.healthy()));
    return {
      [`${row}: to exit, ms`]: exitMs,
      [`${row}: start to serving, ms`]: servingMs,
      [`${row}: start to healthy, ms`]: healthyMs,
      [`${row}: slots copied whole`]: copiedWhole,
    };
  };

  const figures = { ...(await restart('SIGTERM', 'SIGTERM')), ...(await restart('SIGKILL', 'SIGKILL')) };
  checkTotals(await orderTotals(mesh), load.expected());
  return figures;
}
