import { SlotmeshError } from '../base/errors.ts';
import { type Cancel, every, type World } from '../base/world.ts';
import type { Connections } from './connections.ts';
import type { RenewalAnswer, Route } from './messages.ts';
import { lookMs, pauseMaxMs, pauseMinMs, renewMaxMs, renewMinMs } from './periods.ts';

export interface RenewerParts {
  readonly world: World;
  readonly connections: Connections;
  /** Asks the top for the group in which this entry belongs. */
  seek(): Promise<Route>;
  renew(route: Route): Promise<RenewalAnswer>;
  onTrouble?(trouble: SlotmeshError): void;
}

/** Keeps one entry alive: a member's in its group, or a group's in its parent. To join is to renew for the first time. */
export class Renewer {
  route: Route | undefined;
  readonly #parts: RenewerParts;
  #waiting: ((isRenewed: boolean) => void)[] = [];
  #doubtsRoute = false;
  /** Searches for a successor that are under way. */
  #looking = 0;
  #pauseMs = pauseMinMs;
  /** Those who wait for the attempt that is under way, if one is. */
  #running: unknown[] | undefined;
  #isClosed = false;
  #cancel: Cancel | undefined;
  #unwatch: Cancel | undefined;

  constructor(parts: RenewerParts, route?: Route) {
    this.#parts = parts;
    this.route = route;
  }

  /** Renews without waiting for the next turn. Resolves with the fate of an attempt that began after this call. */
  hurry(): Promise<boolean> {
    if (this.#isClosed) return Promise.resolve(false);
    if (!this.#running && this.#waiting.length === 0) this.#schedule(0);
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  /** The group has ended. An attempt that is still waiting for it is not waited for. */
  onMoved(group: string, to: Route | undefined): void {
    if (this.route?.group !== group || this.#isClosed) return;
    this.route = to;
    this.#doubtsRoute = false;
    this.#pauseMs = pauseMinMs;
    this.#running = undefined;
    this.#schedule(0);
  }

  close(): void {
    this.#isClosed = true;
    this.#cancel?.();
    this.#unwatch?.();
    for (const resolve of this.#waiting.splice(0)) resolve(false);
  }

  #schedule(delayMs: number): void {
    this.#cancel?.();
    this.#cancel = this.#parts.world.clock.after(delayMs, () => void this.#run());
  }

  async #run(): Promise<void> {
    const { clock, random } = this.#parts.world;
    const startMs = clock.now();
    const waiting = this.#waiting.splice(0);
    this.#running = waiting;
    this.#unwatch?.();
    const isRenewed = await this.#attempt().catch((error: unknown) => this.#fail(error));
    for (const resolve of waiting) resolve(isRenewed);
    if (this.#isClosed || this.#running !== waiting) return;
    this.#running = undefined;
    const share = random();
    const pauseMs = (this.#pauseMs * (1 + share)) / 2 - (clock.now() - startMs);
    if (this.#waiting.length > 0) this.#schedule(0);
    else this.#schedule(isRenewed ? renewMinMs + share * (renewMaxMs - renewMinMs) : Math.max(0, pauseMs));
    this.#pauseMs = isRenewed ? pauseMinMs : Math.min(2 * this.#pauseMs, pauseMaxMs);
  }

  async #attempt(): Promise<boolean> {
    this.route ??= await this.#parts.seek();
    const { route } = this;
    if (this.#isClosed) return false;
    // A route that has failed is kept until the top gives another, since it may be the top that is lost.
    const stopLooking = this.#doubtsRoute ? this.#keepLooking(route) : undefined;
    this.#doubtsRoute = true;
    const answer = await this.#parts.renew(route).finally(stopLooking);
    if (route !== this.route || this.#isClosed) return false;
    // A frozen group that keeps it waiting this long may never have heard of its successors.
    this.#doubtsRoute = answer.kind === 'wait' && this.#pauseMs === pauseMaxMs;
    if (answer.kind === 'gone') this.route = undefined;
    if (answer.kind !== 'renewed') {
      throw new SlotmeshError(answer.kind === 'taken' ? 'REFUSED' : 'NOT_READY', answer.reason);
    }
    this.#unwatch = this.#parts.connections.to(route.address).onClose(() => void this.hurry());
    if (answer.isAdrift) void this.#lookForSuccessor(route);
    return true;
  }

  #keepLooking(route: Route): Cancel {
    void this.#lookForSuccessor(route);
    return every(this.#parts.world.clock, lookMs, () => {
      // A top that is slow to answer is not asked more often for that.
      if (this.#looking === 0 && route === this.route) void this.#lookForSuccessor(route);
    });
  }

  async #lookForSuccessor({ group }: Route): Promise<void> {
    this.#looking++;
    const route = await this.#parts.seek().catch(() => undefined);
    this.#looking--;
    if (route && route.group !== group) this.onMoved(group, route);
  }

  #fail(error: unknown): false {
    if (!(error instanceof SlotmeshError)) throw error;
    if (!this.#isClosed) this.#parts.onTrouble?.(error);
    return false;
  }
}
