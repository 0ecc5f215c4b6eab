import { spawnSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { Redis } from 'ioredis';
import { nodeCount } from '../harness/contender.ts';
import { freePorts, loopback, type Servers, until } from '../harness/servers.ts';

const slotCount = 16_384;

/** The handler: the nearest thing that Valkey has to user code beside the data. */
export const addScript = "return redis.call('INCRBY', KEYS[1], ARGV[1])";

export const changeOrderScript = `
local order = cjson.decode(redis.call('GET', KEYS[1]))
local item, n = order.items[ARGV[1] + 1], tonumber(ARGV[2])
item.qty = item.qty + n
order.total = order.total + n
redis.call('SET', KEYS[1], cjson.encode(order))
return order.total`;

export interface ValkeyCluster {
  readonly software: string;
  readonly ports: readonly number[];
  /** The digest by which every node knows `addScript`. */
  readonly scriptSha: string;
  /** Of every key, from its value. */
  totals(totalOf?: (value: string) => number): Promise<[string, number][]>;
}

export function ownerOfSlot(slot: number): number {
  return Math.floor((slot * nodeCount) / slotCount);
}

/** Three primaries with no replicas and no snapshots. */
export async function startValkey(servers: Servers, isSynced: boolean): Promise<ValkeyCluster> {
  const { command, software } = findServer();
  const ports = await freePorts(2 * nodeCount);
  const busPorts = ports.splice(nodeCount);
  for (const [index, port] of ports.entries()) {
    const dir = join(servers.folder, `node-${index}`);
    mkdirSync(dir);
    const settings = {
      bind: loopback,
      port,
      dir,
      save: '',
      'cluster-enabled': 'yes',
      'cluster-port': busPorts[index]!,
      'cluster-announce-ip': loopback,
      appendonly: isSynced ? 'yes' : 'no',
      appendfsync: 'always',
      // A rewrite forks a process, which would slow Valkey down and whose CPU would go uncounted.
      'auto-aof-rewrite-percentage': 0,
    };
    servers.start(
      command,
      Object.entries(settings).flatMap(([name, value]) => [`--${name}`, value]),
    );
  }

  const nodes = ports.map((port) => new Redis(port, loopback, { maxRetriesPerRequest: null }).on('error', () => {}));
  const firstSlot = (index: number): number => Math.ceil((index * slotCount) / nodeCount);
  let scriptSha = '';
  for (const [index, node] of nodes.entries()) {
    await node.call('CLUSTER', 'ADDSLOTSRANGE', firstSlot(index), firstSlot(index + 1) - 1);
    for (let met = 0; met < index; met++) await node.call('CLUSTER', 'MEET', loopback, ports[met]!, busPorts[met]!);
    scriptSha = String(await node.script('LOAD', addScript));
  }
  for (const node of nodes) await until('the cluster', async () => (await node.cluster('INFO')).includes('state:ok'));
  return {
    software,
    ports,
    scriptSha,
    totals: async (totalOf = Number) => (await Promise.all(nodes.map((node) => totalsOf(node, totalOf)))).flat(),
  };
}

async function totalsOf(node: Redis, totalOf: (value: string) => number): Promise<[string, number][]> {
  const keys = await node.keys('*');
  const replies = await node.pipeline(keys.map((key) => ['get', key])).exec();
  return keys.map((key, index) => [key, totalOf(replies![index]![1] as string)]);
}

function findServer(): { command: string; software: string } {
  const named = process.env.VALKEY_SERVER;
  const commands = named ? [named.includes('/') ? resolve(named) : named] : ['valkey-server', 'redis-server'];
  for (const command of commands) {
    const banner = /^(\w+ )?[sS]erver v=(\S+)/.exec(
      spawnSync(command, ['--version'], { encoding: 'utf8' }).stdout ?? '',
    );
    if (banner) return { command, software: `${banner[1] ?? 'Valkey '}${banner[2]}` };
  }
  throw new Error(
    `cannot run ${commands.join(' or ')}. Install one, version 7 or later (apt install redis-server, brew install ` +
      "valkey, or conda-forge's valkey-server), and put it on PATH or its path in VALKEY_SERVER",
  );
}
