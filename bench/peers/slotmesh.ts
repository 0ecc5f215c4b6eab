import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { type Contender, nodeCount, type Session, type Workload } from '../harness/contender.ts';
import { freePorts, loopback, type Servers, until } from '../harness/servers.ts';

/** This file runs from bench/dist/peers. */
const root = fileURLToPath(new URL('../../..', import.meta.url));
const library = join(root, 'dist/index.js');
const appFile = join(root, 'bench/apps/workloads.ts');

async function start(
  servers: Servers,
  workload: Workload,
  flags: readonly string[],
  isBulk: boolean,
): Promise<Session> {
  const { connect }: typeof import('slotmesh') = await import(pathToFileURL(library).href);
  const { createJiti } = await import('jiti');
  const jiti = createJiti(import.meta.url, { alias: { slotmesh: library } });
  const { Add, Line, counter, tally } = await jiti.import<typeof import('../apps/workloads.ts')>(appFile);

  const secret = randomBytes(32).toString('hex');
  const addresses = (await freePorts(nodeCount)).map((port) => `${loopback}:${port}`);
  for (const [index, address] of addresses.entries()) {
    const own = ['--id', `node-${index}`, '--listen', address, '--data', join(servers.folder, `node-${index}`)];
    const shared = ['--join', addresses.join(','), '--expect', nodeCount, '--capacity', 1, ...flags];
    const command = [join(root, 'dist/cli/main.js'), 'node', appFile, ...own, ...shared];
    servers.start(process.execPath, command, { SLOTMESH_SECRET: secret });
  }
  const client = await until('a node to answer', () => connect(addresses, { secret }));
  await until('a healthy cluster', async () => {
    const { healthy, nodes } = await client.status();
    return healthy && nodes.length === nodeCount;
  });

  return {
    software: `Slotmesh, ${isBulk ? 'sendAll' : 'request'}`,
    request: (key, n) => client.request(Add, { key, n }),
    addAll: isBulk
      ? async (additions) => {
          await client.sendAll(Add, additions);
          await client.settled();
        }
      : undefined,
    async countAll(lines) {
      await client.sendAll(Line, lines);
      await client.settled();
    },
    async totals() {
      const totals: [string, number][] = [];
      const unit = workload === 'counter' ? counter : tally;
      for await (const { key, state } of client.scan(unit)) totals.push([key, state.total]);
      return totals;
    },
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
