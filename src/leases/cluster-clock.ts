import type { AppWait, Cancel, Clock, Log } from '../base/world.ts';

/** Clocks this close count as agreeing. It is well above what a slow renewal can add to a reading. */
export const clockToleranceMs = 2000;

/**
 * A node's clock, whose wall time is its own for as long as that agrees with most members'. Otherwise it is theirs,
 * carried on by the monotonic clock: so a jump is passed over from its first instant, and not from the next renewal.
 */
export class ClusterClock implements Clock {
  doubtMs = 0;
  readonly #own: Clock;
  readonly #log: Log;
  /** The cluster's wall time less this node's monotonic time. */
  #offsetMs: number | undefined;
  #isAstray = false;

  constructor(own: Clock, log: Log) {
    this.#own = own;
    this.#log = log;
  }

  /** How far the node's own wall clock is ahead of the cluster's, or 0 if it agrees. */
  get skewMs(): number {
    const clusterMs = this.wall();
    return this.#isAstray ? this.#own.wall() - clusterMs : 0;
  }

  follow(offsetMs: number | undefined, doubtMs = 0): void {
    this.doubtMs = doubtMs;
    this.#offsetMs = offsetMs;
    this.wall();
  }

  wall(): number {
    const ownMs = this.#own.wall();
    if (this.#offsetMs === undefined) return ownMs;
    const clusterMs = this.#own.now() + this.#offsetMs;
    // Coming back takes more than going astray, or a clock near the limit would flicker between the two times.
    const isAstray = Math.abs(ownMs - clusterMs) > (this.#isAstray ? clockToleranceMs / 2 : clockToleranceMs);
    if (isAstray !== this.#isAstray) this.#turn(isAstray, Math.round(ownMs - clusterMs));
    return isAstray ? Math.floor(clusterMs) : ownMs;
  }

  now(): number {
    return this.#own.now();
  }

  after(delayMs: number, task: () => void, appWait?: AppWait): Cancel {
    return this.#own.after(delayMs, task, appWait);
  }

  soon(task: () => void): void {
    this.#own.soon(task);
  }

  atRest(task: () => void): void {
    this.#own.atRest(task);
  }

  #turn(isAstray: boolean, skewMs: number): void {
    this.#isAstray = isAstray;
    if (isAstray) this.#log.warn({ skewMs }, "this machine's clock disagrees with the cluster's, and is passed over");
    else this.#log.info({}, "this machine's clock agrees with the cluster's again");
  }
}
