import type { Contender, Session, Workload } from '../harness/contender.ts';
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
  const { Add, Line, counter, tally } = app;

  return {
    software: `Slotmesh, ${isBulk ? 'sendAll' : 'request'}`,
    request: (key, n) => client.request(Add, { key, n }),
    addAll: isBulk ? (additions) => mesh.runAll(Add, additions) : undefined,
    countAll: (lines) => mesh.runAll(Line, lines),
    totals: () => mesh.totals(workload === 'counter' ? counter : tally),
    stop: () => client.close(),
  };
}

function pair(name: string, keptOn: string, flags: readonly string[]): Contender[] {
  return [false, true].map((isBulk) => ({
    name: isBulk ? `${name}-bulk` : name,
    keptOn,
    workloads: isBulk ? ['counter'] : ['counter', 'words'],
    start: (servers, workload) => start(servers, workload, flags, isBulk),
  }));
}

export const slotmeshContenders: readonly Contender[] = [
  ...pair('slotmesh', 'two disks', []),
  ...pair('slotmesh-memory', 'memory, one copy', ['--durability', 'memory', '--copies', '1']),
];
