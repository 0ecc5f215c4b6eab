import type { ChildProcess } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import type { App as AnyApp, AnyEvent, Client } from 'slotmesh';
import { commandFile, importBuilt, importSource, pathOf } from './built.ts';
import { nodeCount } from './contender.ts';
import { type CommandOptions, runCommand } from './run-command.ts';
import { freePorts, loopback, type Servers, until } from './servers.ts';
import { residentMegabytes } from './usage.ts';

/** Far longer than a cluster with many keys takes to move them on a busy machine. */
const healingMs = 120_000;
/** Short beside a timed run, of which the wait is a part. */
const backlogPollMs = 5;
/** A status asks every node, so a large cluster is asked less often. */
const statusPollMs = { least: 50, perNode: 4 };
/** A client learns of the other nodes from these. */
const seedsMax = 5;
const memorySampleMs = 100;

type Library = typeof import('slotmesh');

/** By the name of its file in bench/apps. */
export interface Apps {
  workloads: typeof import('../apps/workloads.ts');
  features: typeof import('../apps/features.ts');
  timers: typeof import('../apps/timers.ts');
  indexed: typeof import('../apps/indexed.ts');
  fairness: typeof import('../apps/fairness.ts');
  checkout: typeof import('../apps/checkout.ts');
  rooms: typeof import('../apps/rooms.ts');
  nexmark: typeof import('../apps/nexmark.ts');
}

export function appFileOf(name: keyof Apps): string {
  return pathOf(`bench/apps/${name}.ts`);
}

export interface Founding<Name> {
  readonly app?: Name;
  readonly nodes?: number;
  /** The last node runs in this process, and its client is the mesh's. It is not one of `nodes`. */
  readonly isEmbedded?: boolean | undefined;
  /** The nodes start without the app, which is then deployed. */
  readonly isDeployed?: boolean;
  /** For the node with that index. */
  readonly flags?: (index: number) => MeshNode['flags'];
}

export interface MeshNode {
  readonly id: string;
  readonly address: string;
  readonly data: string;
  readonly flags: readonly (string | number)[];
  /** None while it is stopped. */
  process?: ChildProcess | undefined;
}

/** A Slotmesh cluster that runs one of the benchmark's apps. */
export class Mesh<App = Apps['workloads']> {
  readonly app: App;
  readonly library: Library;
  readonly nodes: MeshNode[] = [];
  /** Set by `connect`. */
  client!: Client;

  readonly #servers: Servers;
  readonly #appFile: string;
  readonly #secret = randomBytes(32).toString('hex');
  #isDeployed = false;

  /** With no nodes yet. */
  static async load<Name extends keyof Apps = 'workloads'>(servers: Servers, name?: Name): Promise<Mesh<Apps[Name]>> {
    const appFile = appFileOf(name ?? 'workloads');
    const library = await importBuilt<Library>('index.js');
    return new Mesh(servers, await importSource<Apps[Name]>(appFile), appFile, library);
  }

  /** Healthy nodes, three by default, and a client. */
  static async found<Name extends keyof Apps = 'workloads'>(
    servers: Servers,
    { app, nodes = nodeCount, isEmbedded, isDeployed = false, flags = () => [] }: Founding<Name> = {},
  ): Promise<Mesh<Apps[Name]>> {
    const mesh = await Mesh.load(servers, app);
    mesh.#isDeployed = isDeployed;
    const addresses = (await freePorts(nodes)).map((port) => `${loopback}:${port}`);
    for (const [index, address] of addresses.slice(0, isEmbedded ? -1 : nodes).entries())
      mesh.add(address, ['--join', addresses.join(','), '--expect', nodes, ...flags(index)]);
    await (isEmbedded ? mesh.#embed(mesh.app.default, addresses) : mesh.connect());
    await mesh.healthy(nodes);
    if (isDeployed) await mesh.output(['deploy', mesh.#appFile]);
    return mesh;
  }

  private constructor(servers: Servers, app: App, appFile: string, library: Library) {
    this.#servers = servers;
    this.app = app;
    this.#appFile = appFile;
    this.library = library;
  }

  /** Every key of a unit whose state is a total. */
  async totals(unit: { readonly name: string }): Promise<[key: string, total: number][]> {
    const totals: [string, number][] = [];
    for await (const { key, state } of this.client.scan<{ total: number }>(unit.name)) totals.push([key, state.total]);
    return totals;
  }

  /** Resolves once all the payloads have run, on every hop. */
  async runAll(event: AnyEvent, payloads: Iterable<unknown>, id?: string): Promise<void> {
    await this.client.sendAll(event, payloads, { id });
    await this.client.settled();
  }

  /** Waits until no event is left to run, whoever sent it. */
  async drained(): Promise<void> {
    await until('an empty backlog', async () => (await this.client.status()).backlog === 0, { pollMs: backlogPollMs });
  }

  /** Of each node. */
  residentMegabytes(): number[] {
    return this.nodes.map((node) => residentMegabytes(node.process!.pid!));
  }

  /** Samples each node's resident megabytes until the result is called, which gives the peaks. */
  watchMemory(): () => number[] {
    const peaks = this.residentMegabytes();
    const sample = (): void => {
      for (const [index, { process }] of this.nodes.entries())
        if (process) peaks[index] = Math.max(peaks[index]!, residentMegabytes(process.pid!));
    };
    const sampling = setInterval(sample, memorySampleMs);
    return () => {
      clearInterval(sampling);
      sample();
      return peaks;
    };
  }

  /** Ends the client and every node, to make room for another cluster. */
  async close(): Promise<void> {
    await this.client.close();
    await Promise.all(this.nodes.map((node) => this.stop(node, 'SIGKILL')));
  }

  /** Starts a new node. */
  add(address: string, flags: MeshNode['flags']): MeshNode {
    const id = `node-${this.nodes.length}`;
    const node = { id, address, flags, data: mkdtempSync(join(this.#servers.folder, `${id}-`)) };
    this.nodes.push(node);
    this.start(node);
    return node;
  }

  start(node: MeshNode): void {
    const own = ['--id', node.id, '--listen', node.address, '--data', node.data, '--capacity', 1];
    const command = [commandFile, 'node', ...(this.#isDeployed ? [] : [this.#appFile]), ...own, ...node.flags];
    node.process = this.#servers.start(process.execPath, command, { SLOTMESH_SECRET: this.#secret });
  }

  async stop(node: MeshNode, signal: NodeJS.Signals): Promise<void> {
    const server = node.process!;
    node.process = undefined;
    await this.#servers.stop(server, signal);
  }

  async connect(): Promise<void> {
    this.client = await until('a node to answer', () => this.newClient(), { patienceMs: healingMs });
  }

  newClient(): Promise<Client> {
    return this.library.connect(
      this.nodes.slice(0, seedsMax).map(({ address }) => address),
      { secret: this.#secret },
    );
  }

  /** Runs a `slotmesh` command on this cluster. */
  command(args: readonly string[], options: CommandOptions = {}): Promise<void> {
    const env = { SLOTMESH_SECRET: this.#secret };
    return runCommand([...args, '--cluster', this.nodes[0]!.address], { ...options, env });
  }

  /** The one line that a command prints. */
  async output(args: readonly string[]): Promise<string> {
    const lines: string[] = [];
    await this.command(args, { take: (line) => lines.push(line) });
    return lines[0]!;
  }

  /** Waits until every node is up and answers, and all slots are where the plan wants them. */
  async healthy(nodeCount = this.nodes.length): Promise<void> {
    const isHealthy = async (): Promise<boolean> => {
      const { healthy, nodes } = await this.client.status();
      const answering = nodes.filter(({ state, handled }) => state === 'up' && handled !== undefined);
      return healthy && answering.length === nodeCount;
    };
    await until('a healthy cluster', isHealthy, {
      patienceMs: healingMs,
      pollMs: Math.max(statusPollMs.least, statusPollMs.perNode * nodeCount),
    });
  }

  /** Founds the cluster together with the other nodes, at the last of their addresses. */
  async #embed(app: AnyApp, addresses: readonly string[]): Promise<void> {
    const own = { id: 'embedded', listen: addresses.at(-1), data: join(this.#servers.folder, 'embedded'), capacity: 1 };
    const cluster = { join: addresses, expect: addresses.length, secret: this.#secret };
    this.client = (await this.library.startNode({ ...own, ...cluster, app })).client;
  }
}
