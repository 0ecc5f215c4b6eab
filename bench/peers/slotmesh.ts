import { type Contender, ordinaryLoads, type Session, type Workload } from '../harness/contender.ts';
import { hasDocuments, totalOf } from '../harness/documents.ts';
import { Mesh } from '../harness/mesh.ts';
import type { Servers } from '../harness/servers.ts';

async function start(
  servers: Servers,
  workload: Workload,
  flags: readonly string[],
  isBulk: boolean,
): Promise<Session> {
  const mesh = await Mesh.found(servers, { flags: () => flags });
  const { client, app } = mesh;
  const { Add, Line, PutOrder, ChangeOrder, counter, tally } = app;
  const clients = [client];

  return {
    software: `Slotmesh, ${isBulk ? 'sendAll' : 'request'}`,
    request: (key, n) => client.request(Add, { key, n }),
    async newClient() {
      const another = await mesh.newClient();
      clients.push(another);
      return (key, n) => another.request(Add, { key, n });
    },
    putOrder: (key, order) => client.send(PutOrder, { key, order }),
    changeOrder: (key, item, n) => client.request(ChangeOrder, { key, item, n }),
    addAll: isBulk ? (additions) => mesh.runAll(Add, additions) : undefined,
    countAll: (lines) => mesh.runAll(Line, lines),
    totals: () => (hasDocuments(workload) ? orderTotals(mesh) : mesh.totals(workload === 'words' ? tally : counter)),
    stop: () => Promise.all(clients.map((each) => each.close())),
  };
}

export async function orderTotals({ client, app }: Mesh): Promise<[key: string, total: number][]> {
  const totals: [string, number][] = [];
  for await (const { key, state } of client.scan(app.orders)) totals.push([key, totalOf(state)]);
  return totals;
}

function pair(name: string, keptOn: string, flags: readonly string[], more: readonly Workload[] = []): Contender[] {
  return [false, true].map((isBulk) => ({
    name: isBulk ? `${name}-bulk` : name,
    keptOn,
    workloads: isBulk ? ['counter'] : ['counter', 'words', ...more],
    start: (servers, workload) => start(servers, workload, flags, isBulk),
  }));
}

export const slotmeshContenders: readonly Contender[] = [
  ...pair('slotmesh', 'two disks', [], ordinaryLoads),
  ...pair('slotmesh-memory', 'memory, one copy', ['--durability', 'memory', '--copies', '1']),
];
