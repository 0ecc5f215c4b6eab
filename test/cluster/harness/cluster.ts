import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, type ClusterStatus, connect } from 'slotmesh';
import { briefRunFlags } from '../../v8-flags.ts';
import { commandFile, NodeProcess } from './node-process.ts';
import { loopback, reservePort } from './ports.ts';
import { until } from './until.ts';

export interface NodeSetup {
  /** The path of an app file. */
  readonly app?: string | undefined;
  /** Further flags. They override those that the harness gives. */
  readonly flags?: readonly (string | number)[];
  readonly host?: string;
  /** A free one by default. */
  readonly port?: number;
  readonly advertise?: string;
  readonly data?: string;
  readonly env?: NodeJS.ProcessEnv;
  readonly wrapper?: readonly string[];
  /** With V8's own settings in place of `briefRunFlags`: for a long run, or one whose speed or memory is measured. */
  readonly isOptimised?: boolean;
}

export interface Output {
  readonly status: number;
  readonly stdout: string;
  readonly stderr: string;
}

/** Short, so that a node which does not answer costs a poll and not the whole wait. */
const statusMs = 3000;
/** Calls go on while a node starts, with pauses this long at most. */
const [giveWayMaxMs, giveWayStepMs] = [400, 25];

/**
 * Real `slotmesh node` processes, with a secret and a temporary folder of their own.
 *
 * @example
 * const [a] = await cluster.found(['a', 'b', 'c'], { app, flags: ['--slots', 64] });
 * await a.kill();
 * await cluster.shows(a, 'down');
 */
export class Cluster {
  readonly folder = mkdtempSync(join(tmpdir(), 'slotmesh-cluster-'));
  readonly secret = randomBytes(32).toString('hex');
  /** Every node that was ever added. */
  readonly nodes: NodeProcess[] = [];

  readonly #cleanUps: (() => unknown)[] = [];
  readonly #killAll = (): Promise<unknown> => Promise.all(this.nodes.map((node) => node.kill()));
  #founders: NodeSetup = {};
  #client: Client | undefined;
  #isClosed = false;

  constructor() {
    process.on('exit', this.#killAll);
  }

  /** A client that is there once the cluster is founded. */
  get client(): Client {
    return this.#client!;
  }

  get running(): NodeProcess[] {
    return this.nodes.filter(({ isRunning }) => isRunning);
  }

  /** Starts these nodes as a new cluster, and resolves once it is healthy. `own` adds to the setup of single nodes. */
  async found(
    ids: readonly string[],
    setup: NodeSetup = {},
    own: Record<string, NodeSetup> = {},
  ): Promise<NodeProcess[]> {
    this.#founders = setup;
    const setups = await Promise.all(ids.map((id) => this.#withPort({ ...setup, ...own[id] })));
    const meeting = ids.length > 1 ? ['--join', setups.map(addressOf).join(), '--expect', ids.length] : [];
    const nodes = await Promise.all(
      setups.map((each, index) => this.add(ids[index]!, { ...each, flags: [...meeting, ...(each.flags ?? [])] })),
    );
    for (const node of nodes) node.start();
    this.#client = await this.connect();
    await this.healthy();
    return nodes;
  }

  /** Starts a node, set up like the founders, that joins through the running ones. It does not wait for it. */
  async join(id: string, own: NodeSetup = {}): Promise<NodeProcess> {
    const seeds = this.running.map(({ address }) => address).join();
    const flags = ['--join', seeds, ...(this.#founders.flags ?? []), ...(own.flags ?? [])];
    return (await this.add(id, { ...this.#founders, ...own, flags })).start();
  }

  /** A node that is not started yet, and is told of no other. */
  async add(id: string, given: NodeSetup = {}): Promise<NodeProcess> {
    const setup = await this.#withPort(given);
    if (this.#isClosed) throw new Error('the cluster is closed');
    const name = this.nodes.some((node) => node.id === id) ? `${id}-${this.nodes.length}` : id;
    const { app, advertise, flags = [], wrapper = [], isOptimised = false, data = join(this.folder, name) } = setup;
    const args = [
      ...(app ? [app] : []),
      ...['--id', id, '--listen', addressOf({ ...setup, advertise: undefined }), '--data', data, '--capacity', 1],
      ...(advertise ? ['--advertise', advertise] : []),
      ...flags,
    ].map(String);
    const [logFile, env] = [join(this.folder, `${name}.log`), { ...this.#env, ...setup.env }];
    const node = new NodeProcess({ id, address: addressOf(setup), data, logFile, args, env, wrapper, isOptimised });
    this.nodes.push(node);
    return node;
  }

  node(id: string | null): NodeProcess {
    const node = this.nodes.find((each) => each.id === id);
    if (!node) throw new Error(`the cluster has no node ${id}`);
    return node;
  }

  /** A port that is this cluster's until it closes. */
  async freePort(): Promise<number> {
    const { port, release } = await reservePort();
    this.onClose(release);
    return port;
  }

  /** Another client, which closes with the cluster. */
  async connect(): Promise<Client> {
    const seeds = this.running.map(({ address }) => address);
    const client = await until('a node to answer', () => connect(seeds, { secret: this.secret, timeoutMs: statusMs }));
    this.onClose(() => client.close({ timeoutMs: 0 }));
    return client;
  }

  /** Runs another `slotmesh` command against the cluster. */
  command(...args: string[]): Promise<Output> {
    const addresses = this.running.map(({ address }) => address).join();
    return this.run([process.execPath, ...briefRunFlags, commandFile, ...args, '--cluster', addresses]);
  }

  /** Runs a program that has the cluster's secret in its environment. */
  run([program, ...args]: readonly string[], env: NodeJS.ProcessEnv = {}): Promise<Output> {
    return new Promise((resolve) => {
      const child = execFile(program!, args, { env: { ...this.#env, ...env } }, (_, stdout, stderr) =>
        resolve({ status: child.exitCode ?? -1, stdout, stderr }),
      );
      this.onClose(() => child.kill('SIGKILL'));
    });
  }

  /** The first status that passes the test. */
  status(what: string, holds: (status: ClusterStatus) => boolean): Promise<ClusterStatus> {
    return until(what, async () => {
      const status = await this.client.status({ timeoutMs: statusMs });
      if (holds(status)) return status;
      throw [...status.nodes.map(({ id, state }) => `${id} is ${state}`), ...status.notes].join('; ');
    });
  }

  /** Waits until the cluster is healthy, and the running nodes, and no others, are up and answer. */
  healthy(): Promise<ClusterStatus> {
    return this.status('a healthy cluster', ({ healthy, nodes }) => {
      const up = nodes.filter(({ state }) => state === 'up');
      const answers = ({ id }: NodeProcess): boolean => up.some((node) => node.id === id && node.handled !== undefined);
      return healthy && up.length === this.running.length && this.running.every(answers);
    });
  }

  shows({ id }: NodeProcess, state: string): Promise<ClusterStatus> {
    return this.status(`node ${id} to be ${state}`, ({ nodes }) =>
      nodes.some((node) => node.id === id && node.state === state),
    );
  }

  async keeper(): Promise<NodeProcess> {
    return this.node((await this.status('a keeper', ({ keeper }) => keeper !== null)).keeper);
  }

  /** Each member's incarnation, which changes whenever it restarts or is declared down and returns. */
  async incarnations(): Promise<Record<string, string>> {
    const { members } = await this.client.admin.topology();
    return Object.fromEntries(members.map(({ id, incarnation }) => [id, incarnation]));
  }

  /** A key that begins with `prefix` and that the node owns now. */
  async keyOn({ id }: NodeProcess, prefix: string): Promise<string> {
    for (let number = 0; number < 1000; number++) {
      if ((await this.client.where(`${prefix}-${number}`)).owner === id) return `${prefix}-${number}`;
    }
    throw new Error(`node ${id} owns no key`);
  }

  /** For a load to await between its calls. It takes all the CPU that it is left, and would hold up a node's start. */
  async giveWay(): Promise<void> {
    for (let ms = 0; ms < giveWayMaxMs && this.nodes.some(({ isStarting }) => isStarting); ms += giveWayStepMs) {
      await sleep(giveWayStepMs);
    }
  }

  /** Runs the task once the nodes have ended, before tasks that were given earlier. */
  onClose(task: () => unknown): void {
    this.#cleanUps.push(task);
  }

  async close({ keepsFolder = false } = {}): Promise<void> {
    this.#isClosed = true;
    await this.#killAll();
    process.off('exit', this.#killAll);
    for (const task of this.#cleanUps.splice(0).reverse()) await task();
    if (!keepsFolder) rmSync(this.folder, { recursive: true, force: true });
  }

  get #env(): NodeJS.ProcessEnv {
    const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('SLOTMESH_'));
    return { ...Object.fromEntries(inherited), SLOTMESH_SECRET: this.secret };
  }

  async #withPort(setup: NodeSetup): Promise<NodeSetup> {
    return { ...setup, port: setup.port ?? (await this.freePort()) };
  }
}

function addressOf({ advertise, host = loopback, port }: NodeSetup): string {
  return advertise ?? `${host}:${port}`;
}
