// A node that seems to have crashed is replaced with no quiet period, though its lease may run on. So its reads need
// their backups' word, as its writes do. `model/crash.pml` checks these rules.
import { invariant } from '../base/errors.ts';
import type { Clock } from '../base/world.ts';
import { isAlive, type Topology } from '../topology/topology.ts';

/** Long enough that steady reads never wait for it, and short enough to pass while a crash is being agreed. */
const readLeaseMs = 120;
/** How long a backup keeps its word. */
const promiseMs = 135;
/** An answer counts as fresh for this long however late it came, or on a slow network none ever would. */
const freshMs = 20;
invariant(promiseMs / 1.04 > readLeaseMs / 0.96, "a backup's promise outlasts a read lease");

/** An owner's side, for one backup. It costs nothing while nothing is read. */
export class ReadLease {
  /** Counts of probes. */
  answered = 0;
  #sent = 0;
  #answeredMs = Number.NEGATIVE_INFINITY;
  #untilMs = Number.NEGATIVE_INFINITY;
  readonly #clock: Clock;
  readonly #probe: () => Promise<void>;
  readonly #onAnswer: () => void;

  constructor(clock: Clock, probe: () => Promise<void>, onAnswer: () => void) {
    this.#clock = clock;
    this.#probe = probe;
    this.#onAnswer = onAnswer;
  }

  holdsAt(nowMs: number): boolean {
    return nowMs < this.#untilMs;
  }

  /** For what has been read until now: the count of answered probes at which it is known to have been current. */
  confirm(nowMs: number): number {
    const holds = this.holdsAt(nowMs);
    if (!holds || (this.#sent === this.answered && !this.holdsAt(nowMs + readLeaseMs / 2))) void this.#renew(nowMs);
    return holds ? 0 : this.#sent;
  }

  /** Whether the backup has just said that it has no other owner. If not, it is asked. */
  isFresh(nowMs: number): boolean {
    return this.confirm(nowMs) === 0 || nowMs - this.#answeredMs < freshMs;
  }

  async #renew(sentMs: number): Promise<void> {
    const count = ++this.#sent;
    try {
      await this.#probe();
    } catch {
      // The stream has closed, which its replica manager sees to.
      return;
    }
    this.answered = count;
    this.#answeredMs = this.#clock.now();
    this.#untilMs = sentMs + readLeaseMs;
    this.#onAnswer();
  }
}

/** A backup's side: it serves no slot that it has inherited while the old owner may still hold a read lease. */
export class ReadPromises {
  /** When those to the owners that are down have all run out. */
  keptUntilMs = Number.NEGATIVE_INFINITY;
  readonly #clock: Clock;
  /** By the owner's incarnation. */
  readonly #untilMs = new Map<string, number>();
  /** This node's last incarnation may have given one to anybody. */
  readonly #inheritedUntilMs: number;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#inheritedUntilMs = clock.now() + promiseMs;
  }

  give(incarnation: string): void {
    this.#untilMs.set(incarnation, this.#clock.now() + promiseMs);
  }

  update({ members, removed }: Topology): void {
    const alive = new Set(members.filter(isAlive).map(({ incarnation }) => incarnation));
    if (alive.size < members.length + removed.length) this.#keep(this.#inheritedUntilMs);
    for (const [incarnation, untilMs] of this.#untilMs) {
      if (alive.has(incarnation)) continue;
      this.#keep(untilMs);
      this.#untilMs.delete(incarnation);
    }
  }

  #keep(untilMs: number): void {
    this.keptUntilMs = Math.max(this.keptUntilMs, untilMs);
  }
}
