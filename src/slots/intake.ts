import { SlotmeshError } from '../base/errors.ts';
import type { Clock } from '../base/world.ts';
import type { Container } from '../container/container.ts';
import type { Seen } from '../delivery/seen.ts';
import { Status } from '../wire/answer.ts';
import type { Connection } from '../wire/connection.ts';
import type { Bundle } from './bundle.ts';

/** One connection's frames that wait for a batch. */
interface Inlet {
  readonly bundles: Bundle[];
  /** Slots for which an event was refused. Its successors are refused too, until the sender starts over. */
  readonly refused: Map<number, Status>;
  bytes: number;
}

/** What one batch takes in. Larger batches would gain little, and delay the first answers. */
const batchEventsMax = 4096;
const batchBytesMax = 4 * 1024 * 1024;
/** Several times a courier's window: only a broken sender gets there. */
const inletBytesMax = 32 * 1024 * 1024;
/** Past this many waiting bytes in all, or this long a wait, a client's events are refused rather than held. */
const waitingBytesMax = 64 * 1024 * 1024;
const waitMaxMs = 2000;

export interface IntakeParts {
  readonly clock: Clock;
  readonly seen: Seen;
  readonly container: Container;
  serves(slot: number): boolean;
}

/** Holds incoming events until a batch takes them, and keeps out repeats, gaps and other nodes' slots. */
export class Intake {
  readonly #parts: IntakeParts;
  readonly #inlets = new WeakMap<Connection<unknown>, Inlet>();
  /** The inlets with something waiting. One that has had its turn goes to the back. */
  readonly #waiting = new Set<Inlet>();
  #waitingBytes = 0;

  constructor(parts: IntakeParts) {
    this.#parts = parts;
  }

  get isWaiting(): boolean {
    return this.#waiting.size > 0;
  }

  add(from: Connection<unknown>, bundle: Bundle): void {
    const inlet = this.#inlets.get(from) ?? this.#open(from);
    if (inlet.bytes > inletBytesMax) throw new SlotmeshError('BAD_FRAME', 'the sender overran its window');
    bundle.receivedMs = this.#parts.clock.now();
    inlet.bundles.push(bundle);
    inlet.bytes += bundle.bytes;
    this.#waitingBytes += bundle.bytes;
    this.#waiting.add(inlet);
    if (bundle.isFromClient && this.#waitingBytes > waitingBytesMax) this.#turnAway(inlet, Status.busy);
  }

  /**
   * Hands the container a batch's worth of events. Other nodes' events are always taken, so that flows in a circle
   * cannot lock up; clients' only if `hasRoom`, each counting `clientWeight` times for all that it may emit. Says
   * whether another batch could take more at once.
   */
  take(hasRoom: boolean, clientWeight: number): { bundles: Bundle[]; more: boolean } {
    const { seen } = this.#parts;
    const bundles: Bundle[] = [];
    let [events, bytes, more] = [0, 0, false];
    seen.startBatch();
    for (const inlet of this.#waiting) {
      const bundle = inlet.bundles[0]!;
      const { head, arrivals } = bundle;
      if (bundle.isValidating || (bundle.isFromClient && !hasRoom && arrivals.length > 0)) continue;
      const isFull = events >= batchEventsMax || bytes >= batchBytesMax;
      if (isFull || (arrivals.length > 0 && !seen.canCheck(head.sender, arrivals[0]!.number))) {
        more = true;
        continue;
      }
      this.#shift(inlet);
      this.#admit(inlet, bundle);
      bundles.push(bundle);
      events += arrivals.length * (bundle.isFromClient ? clientWeight : 1);
      bytes += bundle.bytes;
    }
    return { bundles, more };
  }

  /** Refuses clients' events that have waited too long, so that their callers learn that they were not applied. */
  turnAwayStale(status: Status): void {
    const cutOffMs = this.#parts.clock.now() - waitMaxMs;
    for (const inlet of [...this.#waiting]) {
      const { isFromClient, isValidating, receivedMs } = inlet.bundles[0]!;
      if (isFromClient && !isValidating && receivedMs < cutOffMs) this.#turnAway(inlet, status);
    }
  }

  #open(connection: Connection<unknown>): Inlet {
    const inlet: Inlet = { bundles: [], refused: new Map(), bytes: 0 };
    this.#inlets.set(connection, inlet);
    connection.onClose(() => {
      // A closing client's last frame has no events, only the floor that frees its receipts.
      while (inlet.bundles.some(({ arrivals }) => arrivals.length > 0)) this.#shift(inlet);
    });
    return inlet;
  }

  #shift(inlet: Inlet): Bundle {
    const bundle = inlet.bundles.shift()!;
    inlet.bytes -= bundle.bytes;
    this.#waitingBytes -= bundle.bytes;
    this.#waiting.delete(inlet);
    if (inlet.bundles.length > 0) this.#waiting.add(inlet);
    for (const slot of bundle.head.resumed) inlet.refused.delete(slot);
    return bundle;
  }

  #admit({ refused }: Inlet, bundle: Bundle): void {
    const { seen, container, serves } = this.#parts;
    const { arrivals, head } = bundle;
    if (arrivals.length === 0) return;
    const receiptOf = seen.check(head.sender, arrivals[0]!.number, arrivals.at(-1)!.number);
    for (const arrival of arrivals) {
      const { slot } = arrival;
      let refusal = !serves(slot) ? Status.refused : refused.size > 0 ? refused.get(slot) : undefined;
      if (refusal === undefined) {
        const receipt = receiptOf?.(arrival.number);
        if (receipt) bundle.repeat(arrival, receipt);
        else if (!container.accept(arrival)) refusal = Status.busy;
      }
      if (refusal === undefined) continue;
      refused.set(slot, refusal);
      bundle.refuse(arrival, refusal);
    }
  }

  #turnAway(inlet: Inlet, status: Status): void {
    while (inlet.bundles.length > 0) {
      const bundle = this.#shift(inlet);
      for (const arrival of bundle.arrivals) {
        inlet.refused.set(arrival.slot, status);
        bundle.refuse(arrival, status);
      }
      bundle.send(false);
    }
  }
}
