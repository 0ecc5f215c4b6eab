import { once } from 'node:events';
import slotOf from 'cluster-key-slot';
import { Cluster } from 'ioredis';
import { type Add, type Contender, type Session, type Workload, wordsOf, workloads } from '../harness/contender.ts';
import { hasDocuments, totalOf } from '../harness/documents.ts';
import { loopback, type Servers } from '../harness/servers.ts';
import { BareConnection } from './valkey-bare-client.ts';
import { addScript, changeOrderScript, ownerOfSlot, startValkey } from './valkey-cluster.ts';

/** A script cannot reach another node, so the client splits the line: one hop where the others make two. */
function calls(add: Add): Pick<Session, 'request' | 'countLine'> {
  return { request: add, countLine: (text) => Promise.all(wordsOf(text).map((word) => add(word, 1))) };
}

type Scripted = Cluster & { add: Add; changeOrder: NonNullable<Session['changeOrder']> };

async function startWithIoredis(servers: Servers, workload: Workload, isSynced: boolean): Promise<Session> {
  const { software, ports, totals } = await startValkey(servers, isSynced);
  const seeds = ports.map((port) => ({ host: loopback, port }));
  const scripts = {
    add: { lua: addScript, numberOfKeys: 1 },
    changeOrder: { lua: changeOrderScript, numberOfKeys: 1 },
  };
  const clients: Scripted[] = [];
  const connect = async (enableAutoPipelining: boolean): Promise<Scripted> => {
    const client = new Cluster(seeds, { enableAutoPipelining, scripts }) as Scripted;
    clients.push(client);
    await once(client, 'ready');
    return client;
  };
  const client = await connect(true);
  return {
    software: `${software}, ioredis`,
    ...calls((key, n) => client.add(key, n)),
    async newClient() {
      // With one call in flight, a pipeline would only cost time.
      const another = await connect(false);
      return (key, n) => another.add(key, n);
    },
    putOrder: (key, order) => client.set(key, JSON.stringify(order)),
    changeOrder: (key, item, n) => client.changeOrder(key, item, n),
    totals: () => totals(hasDocuments(workload) ? (json) => totalOf(JSON.parse(json)) : Number),
    stop: () => clients.map((each) => each.disconnect()),
  };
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

export const valkeyContenders: readonly Contender[] = [
  {
    name: 'valkey',
    keptOn: 'memory, one copy',
    workloads,
    start: (servers, workload) => startWithIoredis(servers, workload, false),
  },
  {
    name: 'valkey-disk',
    keptOn: 'one disk',
    workloads,
    start: (servers, workload) => startWithIoredis(servers, workload, true),
  },
  { name: 'valkey-bare', keptOn: 'memory, one copy', workloads: ['counter', 'words'], start: startBare },
];
