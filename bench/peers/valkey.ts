import { once } from 'node:events';
import slotOf from 'cluster-key-slot';
import { Cluster } from 'ioredis';
import { type Contender, type Session, wordsOf } from '../harness/contender.ts';
import { loopback, type Servers } from '../harness/servers.ts';
import { BareConnection } from './valkey-bare-client.ts';
import { addScript, ownerOfSlot, startValkey } from './valkey-cluster.ts';

type Add = (key: string, n: number) => Promise<number>;

/** A script cannot reach another node, so the client splits the line: one hop where the others make two. */
function calls(add: Add): Pick<Session, 'request' | 'countLine'> {
  return { request: add, countLine: (text) => Promise.all(wordsOf(text).map((word) => add(word, 1))) };
}

async function startWithIoredis(servers: Servers, isSynced: boolean): Promise<Session> {
  const { software, ports, totals } = await startValkey(servers, isSynced);
  const seeds = ports.map((port) => ({ host: loopback, port }));
  const options = { enableAutoPipelining: true, scripts: { add: { lua: addScript, numberOfKeys: 1 } } };
  const client = new Cluster(seeds, options) as Cluster & { add: Add };
  await once(client, 'ready');
  const add: Add = (key, n) => client.add(key, n);
  return { software: `${software}, ioredis`, ...calls(add), totals, stop: () => client.disconnect() };
}

async function startBare(servers: Servers): Promise<Session> {
  const { software, ports, scriptSha, totals } = await startValkey(servers, false);
  const connections = ports.map((port) => new BareConnection(port, scriptSha));
  return {
    software: `${software}, bare client`,
    ...calls((key, n) => connections[ownerOfSlot(slotOf(key))]!.add(key, n)),
    totals,
    stop: () => connections.map((connection) => connection.close()),
  };
}

const workloads = ['counter', 'words'] as const;

export const valkeyContenders: readonly Contender[] = [
  { name: 'valkey', keptOn: 'memory, one copy', workloads, start: (servers) => startWithIoredis(servers, false) },
  { name: 'valkey-disk', keptOn: 'one disk', workloads, start: (servers) => startWithIoredis(servers, true) },
  { name: 'valkey-bare', keptOn: 'memory, one copy', workloads, start: startBare },
];
