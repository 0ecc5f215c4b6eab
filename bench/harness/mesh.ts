import type { ChildProcess } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import type { Client } from 'slotmesh';
import { nodeCount } from './contender.ts';
import { freePorts, loopback, type Servers, until } from './servers.ts';

/** This file runs from bench/dist/harness. */
export const root = fileURLToPath(new URL('../../..', import.meta.url));
export const commandFile = join(root, 'dist/cli/main.js');
const library = join(root, 'dist/index.js');
const appFile = join(root, 'bench/apps/workloads.ts');

type Workloads = typeof import('../apps/workloads.ts');

export interface MeshNode {
  readonly id: string;
  readonly address: string;
  readonly data: string;
  readonly flags: readonly (string | number)[];
  /** None while it is stopped. */
  process?: ChildProcess | undefined;
}

/** A Slotmesh cluster that runs the workloads' app. */
export class Mesh {
  readonly app: Workloads;
  readonly nodes: MeshNode[] = [];
  /** Set by `connect`. */
  client!: Client;

  readonly #servers: Servers;
  readonly #connect: typeof import('slotmesh').connect;
  readonly #secret = randomBytes(32).toString('hex');

  /** With no nodes yet. */
  static async load(servers: Servers): Promise<Mesh> {
    const { connect }: typeof import('slotmesh') = await import(pathToFileURL(library).href);
    const { createJiti } = await import('jiti');
    const app = await createJiti(import.meta.url, { alias: { slotmesh: library } }).import<Workloads>(appFile);
    return new Mesh(servers, app, connect);
  }

  /** Three healthy nodes, and a client. */
  static async found(servers: Servers, flags: readonly string[] = []): Promise<Mesh> {
    const mesh = await Mesh.load(servers);
    const addresses = (await freePorts(nodeCount)).map((port) => `${loopback}:${port}`);
    for (const address of addresses)
      mesh.add(address, ['--join', addresses.join(','), '--expect', nodeCount, ...flags]);
    await mesh.connect();
    await mesh.healthy();
    return mesh;
  }

  private constructor(servers: Servers, app: Workloads, connect: typeof import('slotmesh').connect) {
    this.#servers = servers;
    this.app = app;
    this.#connect = connect;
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
    const command = [commandFile, 'node', appFile, ...own, ...node.flags];
    node.process = this.#servers.start(process.execPath, command, { SLOTMESH_SECRET: this.#secret });
  }

  async stop(node: MeshNode, signal: NodeJS.Signals): Promise<void> {
    const server = node.process!;
    node.process = undefined;
    await this.#servers.stop(server, signal);
  }

  async connect(): Promise<void> {
    const addresses = this.nodes.map(({ address }) => address);
    this.client = await until('a node to answer', () => this.#connect(addresses, { secret: this.#secret }));
  }

  /** Waits until every node is up and answers, and all slots are where the plan wants them. */
  async healthy(): Promise<void> {
    const isHealthy = async (): Promise<boolean> => {
      const { healthy, nodes } = await this.client.status();
      const answering = nodes.filter(({ state, handled }) => state === 'up' && handled !== undefined);
      return healthy && answering.length === this.nodes.length;
    };
    await until('a healthy cluster', isHealthy, { patienceMs: 120_000 });
  }
}
