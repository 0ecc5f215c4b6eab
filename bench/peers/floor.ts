// The floor: the least that Node can do for a keyed counter over TLS. It batches, and has no membership,
// validation, resending or recovery, so it shows what the machine allows and is no product.
import { randomBytes } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { type Addition, type Contender, nodeCount, type Session } from '../harness/contender.ts';
import { freePorts, type Servers, until } from '../harness/servers.ts';
import { ask, codec, Link } from './floor-link.ts';

const nodeFile = fileURLToPath(new URL('floor-node.js', import.meta.url));

/** Sends one node all that a turn of the event loop has for it, as one frame. */
class Batcher {
  readonly #link: Link;
  #additions: Addition[] = [];
  #resolvers: ((total: number) => void)[] = [];

  constructor(link: Link) {
    this.#link = link;
  }

  add(key: string, n: number): Promise<number> {
    if (this.#additions.push({ key, n }) === 1) setImmediate(() => this.#flush());
    return new Promise((resolve) => this.#resolvers.push(resolve));
  }

  #flush(): void {
    const resolvers = this.#resolvers;
    this.#link.send(ask.add, codec.pack(this.#additions), (answer) => {
      const totals: number[] = codec.unpack(answer);
      for (let index = 0; index < totals.length; index++) resolvers[index]!(totals[index]!);
    });
    this.#additions = [];
    this.#resolvers = [];
  }
}

function ownerOf(key: string): number {
  let hash = 0;
  for (let at = 0; at < key.length; at++) hash = Math.imul(hash + key.charCodeAt(at), 0x9e3779b1);
  return (hash >>> 16) % nodeCount;
}

function totalsOf(link: Link): Promise<[string, number][]> {
  return new Promise((resolve) => link.send(ask.totals, new Uint8Array(), (answer) => resolve(codec.unpack(answer))));
}

async function start(servers: Servers, isOnDisk: boolean): Promise<Session> {
  process.env.FLOOR_KEY = randomBytes(32).toString('hex');
  const ports = await freePorts(nodeCount);
  for (const [index, port] of ports.entries()) {
    servers.start(process.execPath, [nodeFile, port, ...(isOnDisk ? [ports[(index + 1) % nodeCount]!] : [])]);
  }
  const links = await Promise.all(ports.map((port) => until('a node to listen', () => new Link(port).opened())));
  const batchers = links.map((link) => new Batcher(link));
  return {
    software: 'TLS and batches only',
    request: (key, n) => batchers[ownerOf(key)]!.add(key, n),
    totals: async () => (await Promise.all(links.map(totalsOf))).flat(),
    stop: () => links.map((link) => link.close()),
  };
}

export const floorContenders: readonly Contender[] = [
  {
    name: 'floor',
    keptOn: 'two disks',
    workloads: ['counter', 'few', 'slow-disk'],
    start: (servers) => start(servers, true),
  },
  {
    name: 'floor-memory',
    keptOn: 'memory, one copy',
    workloads: ['counter'],
    start: (servers) => start(servers, false),
  },
];
