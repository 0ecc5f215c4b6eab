import type { Cancel } from '../base/world.ts';
import type { Batches } from './batches.ts';

/**
 * Holds a node's batches from when it hears of newer code until it runs that code. It hears from the topology, or from
 * a node that has switched, ahead of that node's events: so old code never meets what new code made.
 */
export class CodeGate {
  readonly #batches: Batches;
  #running: number;
  #wanted = 0;
  #held: { readonly resume: Cancel; readonly waiters: (() => void)[] } | undefined;

  /** Code is numbered by the cluster's count of deploys and rollbacks. */
  constructor(batches: Batches, running: number) {
    this.#batches = batches;
    this.#running = running;
  }

  get running(): number {
    return this.#running;
  }

  want(switches: number): void {
    this.#wanted = Math.max(this.#wanted, switches);
    if (this.#wanted > this.#running) this.#held ??= { resume: this.#batches.pause(), waiters: [] };
  }

  run(switches: number): void {
    this.#running = switches;
    const held = this.#held;
    if (!held || switches < this.#wanted) return;
    this.#held = undefined;
    held.resume();
    for (const waiter of held.waiters) waiter();
  }

  /** Runs a task that looks at the app: at once, unless that app is about to be replaced. */
  pass<Result>(task: () => Result): Result | Promise<Awaited<Result>> {
    const held = this.#held;
    if (!held) return task();
    return new Promise<void>((resolve) => held.waiters.push(resolve)).then(task) as Promise<Awaited<Result>>;
  }
}
