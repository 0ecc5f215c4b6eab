import { types } from 'node:util';
import type { Step } from '../../app/app.ts';
import { SlotmeshError } from '../../base/errors.ts';
import type { Cancel, Clock } from '../../base/world.ts';
import type { Task } from '../execute/task.ts';
import type { Owners } from '../owners.ts';
import type { MailQueue } from '../tables/mailbox.ts';
import type { Mailboxes } from '../tables/mailboxes.ts';
import { Broker, otherEpoch, type PermitCalls } from './broker.ts';
import { Pool } from './pool.ts';

/** Between a node's reports while it uses a limit. A permit takes up to twice as long to pass to another node. */
const reportMs = 10;
/** And this much for each owner, so that a large cluster's broker does not only answer. */
const reportPerOwnerMs = 0.5;

export interface PermitsParts {
  readonly clock: Clock;
  readonly owners: Owners;
  readonly mailboxes: Mailboxes;
}

/** Holds handlers to their `concurrency`. An event without a permit stays in its mailbox, and uses no attempt or time. */
export class Permits {
  readonly #parts: PermitsParts;
  /** Those that are in use. */
  readonly #pools = new Map<string, Pool>();
  /** Permits of mail that has yet to run. */
  readonly #reserved = new Map<MailQueue, Pool[]>();
  /** Of handlers that are not declared `async` and have run: whether they have ever returned a promise. */
  readonly #returnsPromise = new WeakMap<Step['handler'], boolean>();
  #epoch = 0;
  #ownSlot: number | undefined;
  #pauseMs = reportMs;
  #broker: Broker | undefined;
  #lastReport = 0;
  #isReporting = false;
  /** Whether the broker should hear before the next report is due. */
  #hasNews = false;
  #cancelPause: Cancel | undefined;

  constructor(parts: PermitsParts) {
    this.#parts = parts;
  }

  readonly calls: PermitCalls = {
    sharePermits: (report) => {
      if (report.epoch !== this.#epoch) throw otherEpoch();
      this.#broker ??= new Broker(this.#epoch, this.#parts.owners);
      return this.#broker.share(report);
    },
    permitsHeld: ({ epoch }) => {
      if (epoch !== this.#epoch) throw otherEpoch();
      return [...this.#pools.values()].map(({ use }) => use);
    },
  };

  /** How many events wait for one. */
  get waiting(): number {
    let count = 0;
    for (const pool of this.#pools.values()) count += pool.waiting;
    return count;
  }

  /** Whether some event waits only for the broker's answer. */
  get isAsking(): boolean {
    return [...this.#pools.values()].some(({ waiting, held, permits }) => waiting > 0 && held < permits);
  }

  /** Call it after `owners.route`. Without a slot, the node takes no part. */
  place(epoch: number, ownSlot: number | undefined): void {
    if (epoch === this.#epoch) return;
    this.#epoch = epoch;
    this.#ownSlot = ownSlot;
    this.#broker = undefined;
    this.#pauseMs = reportMs + reportPerOwnerMs * new Set(this.#parts.owners.addresses).size;
    for (const pool of this.#pools.values()) pool.quota = 0;
    this.#tell();
  }

  close(): void {
    this.#ownSlot = undefined;
    this.#cancelPause?.();
  }

  /** Gives mail the permits that were reserved for it. */
  collect(task: Task): void {
    if (this.#reserved.size === 0) return;
    task.permits = this.#reserved.get(task.queue!);
    this.#reserved.delete(task.queue!);
  }

  /** Whether the task now has all that its handlers need. If not, and it is mail, it is put back once it has one more. */
  acquire(task: Task): boolean {
    const steps = task.route!.steps.filter(this.#needsPermit);
    if (steps.length === 0) return true;
    const held = task.permits ?? [];
    task.permits = held;
    // In one order everywhere, so that two events cannot each hold what the other waits for.
    for (const { policy, handler } of steps.sort((a, b) => (a.policy.limit!.name < b.policy.limit!.name ? -1 : 1))) {
      const { name, permits, isInherited } = policy.limit!;
      const pool = this.#pools.get(name) ?? new Pool(name);
      this.#pools.set(name, pool);
      pool.permits = permits;
      if (held.includes(pool)) continue;
      if (!pool.isOpen) {
        // One that may turn out not to be async must not wait behind all that are.
        const isUntried = isInherited && !types.isAsyncFunction(handler) && !this.#returnsPromise.has(handler);
        if (task.queue) this.#wait(task, pool, isUntried);
        return false;
      }
      pool.take();
      held.push(pool);
    }
    return true;
  }

  /** Call it when a handler under a limit has returned. */
  learn({ handler }: Step, hasReturnedPromise: boolean): void {
    if (!this.#returnsPromise.get(handler)) this.#returnsPromise.set(handler, hasReturnedPromise);
  }

  /** Frees the task's permits: now, or when its handlers have ended. */
  release(task: Task, ended?: Promise<void>): void {
    const held = task.permits!;
    const free = (): void => this.#free(held);
    task.permits = undefined;
    if (ended) ended.then(free, free);
    else free();
  }

  readonly #needsPermit = ({ policy: { limit }, handler }: Step): boolean =>
    limit !== undefined &&
    (!limit.isInherited || types.isAsyncFunction(handler) || this.#returnsPromise.get(handler) !== false);

  #wait(task: Task, pool: Pool, isFirst: boolean): void {
    if (task.permits!.length > 0) this.#reserved.set(task.queue!, task.permits!);
    task.permits = undefined;
    pool.wait(task.queue!, isFirst);
    if (pool.waiting === 1) this.#tell();
  }

  #free(pools: readonly Pool[]): void {
    for (const pool of pools) {
      if (pool.held-- > pool.quota) this.#tell();
      this.#admit(pool);
    }
  }

  #admit(pool: Pool): void {
    for (let queue = pool.admit(); queue; queue = pool.admit()) {
      this.#reserved.set(queue, [...(this.#reserved.get(queue) ?? []), pool]);
      this.#parts.mailboxes.putBack(queue);
    }
  }

  /** Reports as soon as it can. */
  #tell(): void {
    this.#hasNews = true;
    if (!this.#isReporting) this.#reportAfter(0);
  }

  #reportAfter(delayMs: number): void {
    const { clock } = this.#parts;
    this.#cancelPause?.();
    if (this.#pools.size === 0 || this.#ownSlot === undefined) return;
    this.#isReporting = delayMs === 0;
    if (delayMs === 0) clock.soon(this.#report);
    else this.#cancelPause = clock.after(delayMs, this.#report);
  }

  readonly #report = async (): Promise<void> => {
    this.#isReporting = true;
    this.#dropGone();
    this.#hasNews = false;
    try {
      if (this.#ownSlot !== undefined) await this.#share(this.#epoch, this.#ownSlot);
    } catch (error) {
      if (!(error instanceof SlotmeshError)) throw error;
      this.#hasNews = false;
    }
    this.#isReporting = false;
    this.#reportAfter(this.#hasNews ? 0 : this.#pauseMs);
  };

  async #share(epoch: number, slot: number): Promise<void> {
    const { owners } = this.#parts;
    const pools = [...this.#pools.values()];
    const uses = pools.map((pool) => pool.report());
    const broker = owners.to<PermitCalls>(owners.addresses.find(Boolean) ?? '');
    const quotas = await broker.call('sharePermits', { epoch, slot, number: ++this.#lastReport, uses });
    if (epoch !== this.#epoch) return;
    for (const [at, pool] of pools.entries()) {
      const { held, quota } = uses[at]!;
      pool.quota = quotas[at]!;
      // What it gives back is free for others only once the broker knows that it has heard.
      this.#hasNews ||= pool.quota < quota && pool.held < quota;
      if (held + quota + pool.quota + pool.waiting === 0) this.#pools.delete(pool.name);
      this.#admit(pool);
    }
  }

  /** Mail whose slot has moved never comes for its permits. */
  #dropGone(): void {
    for (const [queue, pools] of this.#reserved) {
      if (queue.state !== 'gone') continue;
      this.#reserved.delete(queue);
      this.#free(pools);
    }
  }
}
