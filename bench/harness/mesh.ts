import { type ChildProcess, execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import type { Client, EmbeddedNode, NodeOptions } from 'slotmesh';
import { nodeCount } from './contender.ts';
import { freePorts, loopback, type Servers, until } from './servers.ts';

/** This file runs from bench/dist/harness. */
export const root = fileURLToPath(new URL('../../..', import.meta.url));
export const commandFile = join(root, 'dist/cli/main.js');
const library = join(root, 'dist/index.js');

type Library = typeof import('slotmesh');

/** By the name of its file in bench/apps. */
interface Apps {
  workloads: typeof import('../apps/workloads.ts');
  features: typeof import('../apps/features.ts');
  timers: typeof import('../apps/timers.ts');
}

interface Founding<Name> {
  readonly app?: Name;
  readonly nodes?: number;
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

  /** With no nodes yet. */
  static async load<Name extends keyof Apps = 'workloads'>(servers: Servers, name?: Name): Promise<Mesh<Apps[Name]>> {
    const appFile = join(root, `bench/apps/${name ?? 'workloads'}.ts`);
    const loaded: Library = await import(pathToFileURL(library).href);
    const { createJiti } = await import('jiti');
    const app = await createJiti(import.meta.url, { alias: { slotmesh: library } }).import<Apps[Name]>(appFile);
    // jiti hands out a proxy, which would cost the client time at each use of an event.
    return new Mesh(servers, { ...app }, appFile, loaded);
  }

  /** Healthy nodes, three by default, and a client. */
  static async found<Name extends keyof Apps = 'workloads'>(
    servers: Servers,
    { app, nodes = nodeCount, flags = () => [] }: Founding<Name> = {},
  ): Promise<Mesh<Apps[Name]>> {
    const mesh = await Mesh.load(servers, app);
    const addresses = (await freePorts(nodes)).map((port) => `${loopback}:${port}`);
    for (const [index, address] of addresses.entries())
      mesh.add(address, ['--join', addresses.join(','), '--expect', nodes, ...flags(index)]);
    await mesh.connect();
    await mesh.healthy();
    return mesh;
  }

  private constructor(servers: Servers, app: App, appFile: string, loaded: Library) {
    this.#servers = servers;
    this.app = app;
    this.#appFile = appFile;
    this.library = loaded;
  }

  /** Every key of a unit whose state is a total. */
  async totals(unit: { readonly name: string }): Promise<[key: string, total: number][]> {
    const totals: [string, number][] = [];
    for await (const { key, state } of this.client.scan<{ total: number }>(unit.name)) totals.push([key, state.total]);
    return totals;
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
    const command = [commandFile, 'node', this.#appFile, ...own, ...node.flags];
    node.process = this.#servers.start(process.execPath, command, { SLOTMESH_SECRET: this.#secret });
  }

  async stop(node: MeshNode, signal: NodeJS.Signals): Promise<void> {
    const server = node.process!;
    node.process = undefined;
    await this.#servers.stop(server, signal);
  }

  async connect(): Promise<void> {
    this.client = await until('a node to answer', () => this.newClient());
  }

  newClient(): Promise<Client> {
    return this.library.connect(
      this.nodes.map(({ address }) => address),
      { secret: this.#secret },
    );
  }

  /** Joins a node that runs in this process. It is not one of `nodes`. */
  embed(app: NodeOptions['app']): Promise<EmbeddedNode> {
    const own = { id: 'embedded', listen: `${loopback}:0`, data: join(this.#servers.folder, 'embedded'), capacity: 1 };
    return this.library.startNode({ ...own, app, join: this.nodes[0]!.address, secret: this.#secret });
  }

  /** Runs a `slotmesh` command on this cluster, and gives its output. */
  async command(...args: string[]): Promise<string> {
    const command = [commandFile, ...args, '--cluster', this.nodes[0]!.address];
    const env = { ...process.env, SLOTMESH_SECRET: this.#secret };
    return (await promisify(execFile)(process.execPath, command, { env })).stdout.trim();
  }

  /** Waits until every node is up and answers, and all slots are where the plan wants them. */
  async healthy(nodeCount = this.nodes.length): Promise<void> {
    const isHealthy = async (): Promise<boolean> => {
      const { healthy, nodes } = await this.client.status();
      const answering = nodes.filter(({ state, handled }) => state === 'up' && handled !== undefined);
      return healthy && answering.length === nodeCount;
    };
    await until('a healthy cluster', isHealthy, { patienceMs: 120_000 });
  }
}
