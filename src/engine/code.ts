import type { App, Route } from '../app/app.ts';

/**
 * The app that a node runs. From when the node hears of newer code until it runs that code, no batch starts. It hears
 * from the topology, or from a node that has switched, ahead of that node's events: so old code never meets what new
 * code made. Code is numbered by the cluster's count of deploys and rollbacks.
 */
export class Code {
  app: App;
  running: number;
  #wanted = 0;
  /** Events mostly come in rows of one kind. */
  #lastName: string | undefined;
  #lastRoute: Route | undefined;
  readonly #waiters: (() => void)[] = [];

  constructor(app: App, running: number) {
    this.app = app;
    this.running = running;
  }

  get isStale(): boolean {
    return this.#wanted > this.running;
  }

  /** Until a node has code, the events that it holds wait. */
  get isMissing(): boolean {
    return this.app.units.size === 0;
  }

  routeOf(name: string): Route | undefined {
    if (name !== this.#lastName) {
      this.#lastName = name;
      this.#lastRoute = this.app.routes.get(name);
    }
    return this.#lastRoute;
  }

  want(switches: number): void {
    this.#wanted = Math.max(this.#wanted, switches);
  }

  run(app: App, switches: number): void {
    this.app = app;
    this.running = switches;
    this.#lastName = undefined;
    if (!this.isStale) for (const waiter of this.#waiters.splice(0)) waiter();
  }

  /** Runs a task that looks at the app outside a batch: at once, unless that app is about to be replaced. */
  whenCurrent<Result>(task: () => Result): Result | Promise<Awaited<Result>> {
    if (!this.isStale) return task();
    return new Promise<void>((resolve) => this.#waiters.push(resolve)).then(task) as Promise<Awaited<Result>>;
  }
}
