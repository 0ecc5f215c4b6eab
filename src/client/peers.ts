import { errorFrom, SlotmeshError } from '../base/errors.ts';
import { type Cancel, every, sleep, type World } from '../base/world.ts';
import { addressesBySlot } from '../delivery/routes.ts';
import type { ClientCalls, CutCalls, KeyCalls, NodeCalls, Routes, SlotAdminCalls, SlotCalls } from '../wire/calls.ts';
import type { CensusCalls } from '../wire/census.ts';
import type { ArgsOf, Connection, ResultOf } from '../wire/connection.ts';
import { Dialler } from '../wire/dialler.ts';
import type { ErasureCalls, PurgeCalls } from '../wire/erasure.ts';
import type { FeedCalls, TimekeepingCalls } from '../wire/event-time.ts';
import type { GrantCalls } from '../wire/grant-request.ts';
import type { IndexCalls } from '../wire/index-calls.ts';
import type { TimerCalls } from '../wire/repair.ts';
import type { SavedStateCalls } from '../wire/saved-states.ts';
import { closed, Deadline, type WaitOptions } from './deadline.ts';
import type { DeployCalls } from './deploying.ts';
import { requireOneCluster } from './seeds.ts';
import type { ClusterAdminCalls, ClusterCalls } from './status.ts';

type OwnerCalls = SlotCalls &
  SlotAdminCalls &
  ErasureCalls &
  TimerCalls &
  SavedStateCalls &
  KeyCalls &
  FeedCalls &
  Pick<TimekeepingCalls, 'forgetFeed'>;
type AnyNodeCalls = NodeCalls & ClusterCalls & ClusterAdminCalls & DeployCalls & PurgeCalls & CensusCalls;
export type Remote = OwnerCalls & AnyNodeCalls & CutCalls & IndexCalls & GrantCalls;

const redialMs = 250;
/** Nodes that are asked at once for one epoch's routes, so that one which is slow delays nothing. */
const fetchesMax = 3;
const retryFirstMs = 5;
const retryMaxMs = 100;
/** How long `connect` keeps trying addresses where nothing listens. Covers a node that is just starting. */
const nobodyThereMs = 2000;

/** A node that takes this long over a question may be held by a handler. */
const secondOpinionMs = 500;

const moved = new SlotmeshError('REFUSED', 'the slot has moved', 'unknown');

export interface PeersListener {
  onRoutes(addressBySlot: readonly string[]): void;
  onReports(dispatches: Buffer): void;
  /** No node lets this client in any more. */
  onLockedOut(error: SlotmeshError): void;
}

/** A client's connections to the nodes, and its copy of the slot table. It follows the cluster as that changes. */
export class Peers {
  readonly world: World;
  readonly id: string;
  listener: PeersListener | undefined;
  routes: Routes = { cluster: '', epoch: -1, switches: 0, addresses: [], owners: [] };
  addressBySlot: readonly string[] = [];
  /** Why a connection failed last. */
  trouble: SlotmeshError | undefined;
  /** By address: the backups that the node says it is waiting for. */
  readonly slowBackups = new Map<string, readonly string[]>();

  readonly #seeds: readonly string[];
  readonly #claim: string | undefined;
  readonly #dialler: Dialler;
  readonly #connections = new Map<string, Connection<Remote>>();
  readonly #greeted = new Set<Connection<Remote>>();
  readonly #calls = new Set<Deadline>();
  readonly #routeWatchers = new Set<() => void>();
  /** The nodes that have told of a newer epoch, and were not asked for its routes. */
  readonly #unasked = new Map<Connection<Remote>, number>();
  /** The highest epoch that was told of, and how often since. */
  #news = { epoch: -1, asked: 0 };
  #stopRedialling: Cancel | undefined;
  #isClosed = false;

  constructor(world: World, id: string, seeds: readonly string[], claim?: string) {
    this.world = world;
    this.id = id;
    this.#seeds = seeds;
    this.#claim = claim;
    this.#dialler = new Dialler(world);
  }

  /** Resolves once a seed has given the slot table. */
  async open(options: WaitOptions | undefined): Promise<void> {
    const { clock } = this.world;
    const startMs = clock.now();
    await this.within(options, async (deadline) => {
      for (;;) {
        const seeds = this.#seeds.map((seed) => this.to(seed));
        const answers = seeds.map((seed) => seed.call('routes', null));
        await deadline.race(Promise.any(answers).then(this.#adopt, () => {}));
        if (this.routes.epoch >= 0) return deadline.race(requireOneCluster(clock, this.#seeds, answers));
        const causes = seeds.map(({ cause }) => cause ?? this.trouble!);
        const refusal = causes.find(({ code }) => code !== 'UNREACHABLE' && code !== 'NOT_READY');
        if (refusal) throw refusal;
        deadline.trouble = [...new Set(causes.map(({ message }) => message))].join('; ');
        const isStarting = causes.some(({ code }) => code === 'NOT_READY');
        if (!isStarting && clock.now() - startMs > nobodyThereMs)
          throw new SlotmeshError('UNREACHABLE', deadline.trouble, 'not-applied');
        await deadline.race(sleep(clock, retryMaxMs));
      }
    });
    this.#stopRedialling = every(clock, redialMs, () => {
      this.#redial();
      this.#askTheRest();
    });
  }

  to(address: string): Connection<Remote> {
    const known = this.#connections.get(address);
    if (known) return known;
    const connection = this.#dialler.dial<Remote>(address);
    this.#connections.set(address, connection);
    connection.methods = {
      epoch: (epoch: number) => this.#hearOf(epoch, connection),
      slowBackups: (nodes: readonly string[]) => void this.slowBackups.set(address, nodes),
      reports: ({ reportBatch, dispatches }: ArgsOf<ClientCalls['reports']>) => {
        this.listener?.onReports(dispatches);
        connection.notify('acknowledge', { client: this.id, reportBatch });
      },
    } satisfies ClientCalls;
    connection.onClose(() => {
      this.#connections.delete(address);
      this.slowBackups.delete(address);
      this.#greeted.delete(connection);
      this.trouble = connection.cause;
      if (connection.cause?.code === 'UNAUTHORIZED' && this.#greeted.size === 0)
        this.listener?.onLockedOut(connection.cause);
    });
    connection.call('hello', { client: this.id, cluster: this.routes.cluster, claim: this.#claim }).then(
      (routes) => {
        if (!connection.cause) this.#greeted.add(connection);
        this.#adopt(routes);
      },
      (error: SlotmeshError) => connection.close(error),
    );
    return connection;
  }

  /** Runs a call that ends with its options' time or signal, or with this client. */
  async within<Result>(
    options: WaitOptions | undefined,
    run: (deadline: Deadline) => Promise<Result>,
  ): Promise<Result> {
    if (this.#isClosed) throw closed('not-applied');
    const deadline = new Deadline(this.world.clock, options);
    this.#calls.add(deadline);
    try {
      if (deadline.reason) throw deadline.reason;
      return await run(deadline);
    } finally {
      this.#calls.delete(deadline);
      deadline.end();
    }
  }

  /** Asks a slot's owner, through moves and failures. `onLost` hears of each try that may have arrived and got no answer. */
  askOwner<Name extends keyof OwnerCalls>(
    method: Name,
    args: ArgsOf<Remote[Name]> & { slot: number },
    options: WaitOptions | undefined,
    onLost?: () => void,
  ): Promise<ResultOf<Remote[Name]>> {
    const attempt = (): Promise<ResultOf<Remote[Name]>> => {
      const address = this.addressBySlot[args.slot];
      if (!address) throw new SlotmeshError('REFUSED', `slot ${args.slot} has no live owner`);
      return this.until(() => this.addressBySlot[args.slot] !== address, this.to(address).call(method, args));
    };
    return this.#retry(options, ['REFUSED'], attempt, onLost);
  }

  /** Asks a node that owns slots. One of capacity 0 need not have the app. */
  askHolder<Name extends keyof (NodeCalls & GrantCalls)>(
    method: Name,
    args: ArgsOf<Remote[Name]>,
    options: WaitOptions | undefined,
  ): Promise<ResultOf<Remote[Name]>> {
    return this.#retry(options, [], () => {
      const address = [...this.#connections.keys()].find(
        (it) => this.#greeted.has(this.to(it)) && this.addressBySlot.includes(it),
      );
      if (!address) throw this.#nobody('no node that owns slots has answered yet');
      return this.until(() => !this.addressBySlot.includes(address), this.to(address).call(method, args));
    });
  }

  /** Asks any node that answers: the first, or with `rank`, a later one if there is one. */
  askAny<Name extends keyof AnyNodeCalls>(
    method: Name,
    args: ArgsOf<Remote[Name]>,
    options: WaitOptions | undefined,
    rank = 0,
  ): Promise<ResultOf<Remote[Name]>> {
    return this.#retry(options, [], () => {
      const greeted = [...this.#connections].filter(([, it]) => this.#greeted.has(it));
      const [address, connection] = greeted[rank] ?? greeted[0] ?? [];
      if (!connection) throw this.#nobody('no node has answered yet');
      const wasListed = this.routes.addresses.includes(address!);
      return this.until(() => wasListed && !this.routes.addresses.includes(address!), connection.call(method, args));
    });
  }

  /** Like `askAny`, for a call that changes nothing: if one node is slow, a second is asked too. */
  askPromptly<Name extends keyof ClusterCalls>(
    method: Name,
    args: ArgsOf<Remote[Name]>,
    options: WaitOptions | undefined,
  ): Promise<ResultOf<Remote[Name]>> {
    return new Promise((resolve, reject) => {
      const askSecond = (): void => void this.askAny(method, args, options, 1).then(resolve, () => {});
      const cancel = this.world.clock.after(secondOpinionMs, askSecond);
      this.askAny(method, args, options).then(resolve, reject).finally(cancel);
    });
  }

  /** The call's result, or `REFUSED` once new routes show that it is waiting in the wrong place. */
  until<Result>(isStale: () => boolean, call: Promise<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      const watcher = (): void => void (isStale() && reject(moved));
      this.#routeWatchers.add(watcher);
      call.then(resolve, reject).finally(() => this.#routeWatchers.delete(watcher));
    });
  }

  close(): void {
    this.#isClosed = true;
    this.#stopRedialling?.();
    for (const deadline of this.#calls) deadline.end(closed());
    for (const connection of this.#connections.values()) connection.close(closed());
  }

  /** Every node tells of every epoch, and each answer is the whole slot table. So only the first few are asked at once. */
  #hearOf(epoch: number, connection: Connection<Remote>): void {
    if (epoch <= this.routes.epoch) return;
    if (epoch > this.#news.epoch) this.#news = { epoch, asked: 0 };
    if (this.#news.asked++ < fetchesMax) this.#fetchRoutes(connection);
    else this.#unasked.set(connection, epoch);
  }

  /** For when those that were asked have failed or hang. */
  #askTheRest(): void {
    for (const [connection, epoch] of this.#unasked) if (epoch > this.routes.epoch) this.#fetchRoutes(connection);
    this.#unasked.clear();
  }

  #fetchRoutes(connection: Connection<Remote>): void {
    connection.call('routes', null).then(this.#adopt, () => {});
  }

  /** Why a call has no node to go to. */
  #nobody(message: string): SlotmeshError {
    return errorFrom(this.trouble ?? { code: 'UNREACHABLE', message }, 'not-applied');
  }

  #retry<Result>(
    options: WaitOptions | undefined,
    codes: string[],
    attempt: () => Promise<Result>,
    onLost?: () => void,
  ): Promise<Result> {
    return this.within(options, async (deadline) => {
      // A node that refuses a try speaks for that try alone.
      let isInDoubt = false;
      for (let delayMs = retryFirstMs; ; delayMs = Math.min(2 * delayMs, retryMaxMs)) {
        try {
          return await deadline.race(attempt());
        } catch (error) {
          if (deadline.reason) throw deadline.reason;
          if (!(error instanceof SlotmeshError)) throw error;
          if (error !== moved && !isPassing(error, codes)) throw isInDoubt ? errorFrom(error, 'unknown') : error;
          if (error.outcome !== 'not-applied') {
            isInDoubt = true;
            onLost?.();
          }
          deadline.trouble = error.message;
        }
        await deadline.race(sleep(this.world.clock, delayMs));
      }
    });
  }

  readonly #adopt = (routes: Routes): void => {
    const isOurs = this.routes.cluster === '' || routes.cluster === this.routes.cluster;
    if (this.#isClosed || !isOurs || routes.epoch <= this.routes.epoch) return;
    const gone = this.routes.addresses.filter((address) => !routes.addresses.includes(address));
    this.routes = routes;
    this.addressBySlot = addressesBySlot(routes);
    this.listener?.onRoutes(this.addressBySlot);
    for (const watcher of this.#routeWatchers) watcher();
    for (const address of gone) this.#connections.get(address)?.close();
    this.#redial();
  };

  /** Any owner may have a report for this client, so it stays connected to all. */
  #redial(): void {
    for (const address of this.routes.addresses) this.to(address);
    if (this.#greeted.size === 0) for (const seed of this.#seeds) this.to(seed);
  }
}

/** Whether the error says nothing about the call itself, only about the way to the node. */
export function isPassing(error: unknown, alsoCodes: readonly string[] = []): boolean {
  return (
    error instanceof SlotmeshError &&
    ['UNREACHABLE', 'NOT_READY', 'CLOSED', 'BAD_FRAME', ...alsoCodes].includes(error.code)
  );
}
