import { seededRandom } from '../base/random.ts';
import type { Clock } from '../base/world.ts';
import type { Pace, SlotWork } from '../placement/work.ts';
import { HotKeys, type KeyWork } from './hot-keys.ts';

/** Stands for what an event costs outside its batch, on the way in and out. */
const eventMs = 0.001;
/** About one key is noted for each so much work. A turn as long as this is never passed over. */
const sampleMs = 0.25;
/** A node's figures cover this many periods. */
const periodsKept = 3;
/** A slot's work fades with this time constant: it has few events, so it needs longer than its node. */
const slotMemoryMs = 20_000;
const keysKept = 10;

/** Of the open period. */
const Figure = { turnsMs: 0, events: 1 } as const;
const figureCount = 2;
const placeOf = (slot: number, figure: number): number => slot * figureCount + figure;

interface Period {
  readonly spanMs: number;
  readonly events: number;
  readonly workMs: number;
  readonly keys: readonly KeyWork[];
}

/** Fading sums since the slot came to this node. */
interface History {
  spanMs: number;
  events: number;
  workMs: number;
}

/** Adds up where a node's time goes: by slot, and from samples, by key. */
export class Meter {
  /** Events that this incarnation has finished, whether they succeeded or failed. */
  handled = 0;

  readonly #clock: Clock;
  /** Keeps the samples from falling in step with a pattern in the events. */
  readonly #random = seededRandom(1);
  /** Each slot's `Figure`s, side by side so that a turn touches one line of the cache. */
  readonly #figures: Float64Array;
  #histories = new Map<number, History>();
  #periods: Period[] = [];
  #keys = new HotKeys();
  #periodStartMs: number;
  #batchesMs = 0;
  #untilKeyMs = 0;

  constructor(clock: Clock, slotCount: number) {
    this.#clock = clock;
    this.#figures = new Float64Array(slotCount * figureCount);
    this.#periodStartMs = clock.now();
  }

  addBatch(batchMs: number): void {
    this.#batchesMs += batchMs;
  }

  /** `events` is 1 if the turn finished its event. One that waits, or is tried again, counts only at its end. */
  addTurn(slot: number, key: string | undefined, events: number, turnMs: number): void {
    this.handled += events;
    this.#figures[placeOf(slot, Figure.events)]! += events;
    this.#figures[placeOf(slot, Figure.turnsMs)]! += turnMs;
    if (key === undefined) return;
    const workMs = turnMs + events * eventMs;
    if (workMs >= sampleMs) {
      this.#keys.add(key, slot, events, workMs);
      return;
    }
    this.#untilKeyMs -= workMs;
    if (this.#untilKeyMs >= 0 || workMs === 0) return;
    this.#untilKeyMs += this.#gapMs();
    this.#keys.add(key, slot, (events * sampleMs) / workMs, sampleMs);
  }

  /** Call about once a second, with the slots that are served. */
  endPeriod(slots: Iterable<number>): void {
    const nowMs = this.#clock.now();
    const spanMs = nowMs - this.#periodStartMs;
    const served = [...slots];
    let [events, turnsMs] = [0, 0];
    for (const slot of served) {
      events += this.#figures[placeOf(slot, Figure.events)]!;
      turnsMs += this.#figures[placeOf(slot, Figure.turnsMs)]!;
    }
    // What the turns do not explain of the batches' time is shared equally by the events.
    const sharedMs = eventMs + (events > 0 ? Math.max(0, this.#batchesMs - turnsMs) / events : 0);
    const fading = Math.exp(-spanMs / slotMemoryMs);
    const before = this.#histories;
    this.#histories = new Map();
    for (const slot of this.handled > 0 ? served : []) {
      const history = before.get(slot) ?? { spanMs: 0, events: 0, workMs: 0 };
      history.spanMs = history.spanMs * fading + spanMs;
      history.events = history.events * fading + this.#figures[placeOf(slot, Figure.events)]!;
      history.workMs =
        history.workMs * fading +
        this.#figures[placeOf(slot, Figure.turnsMs)]! +
        this.#figures[placeOf(slot, Figure.events)]! * sharedMs;
      this.#histories.set(slot, history);
    }
    const keys = this.#keys.hottest(2 * keysKept);
    const period = { spanMs, events, keys, workMs: this.#batchesMs + events * eventMs };
    this.#periods = [...this.#periods, period].slice(-periodsKept);
    if (events > 0 || turnsMs > 0) this.#figures.fill(0);
    this.#keys = new HotKeys();
    this.#batchesMs = 0;
    this.#periodStartMs = nowMs;
  }

  /** Over the last few periods. */
  pace(): Pace {
    const sum = (figure: 'spanMs' | 'events' | 'workMs'): number =>
      this.#periods.reduce((total, period) => total + period[figure], 0);
    const spanMs = sum('spanMs') || 1;
    const rates = (events: number, workMs: number): Omit<Pace, 'hotKeys'> => ({
      eventsPerSecond: Math.round((events / spanMs) * 10_000) / 10,
      busy: Math.round(Math.min(1, workMs / spanMs) * 10_000) / 10_000,
    });
    const keys = new HotKeys();
    for (const { key, slot, events, workMs } of this.#periods.flatMap((period) => period.keys)) {
      keys.add(key, slot, events, workMs);
    }
    return {
      ...rates(sum('events'), sum('workMs')),
      hotKeys: keys.hottest(keysKept).map(({ key, slot, events, workMs }) => ({ key, slot, ...rates(events, workMs) })),
    };
  }

  /** The slots that have had events lately. */
  slots(): SlotWork[] {
    return [...this.#histories]
      .filter(([, { events }]) => events > 0)
      .map(([slot, { spanMs, events, workMs }]) => ({ slot, events, busy: workMs / spanMs }));
  }

  #gapMs(): number {
    return sampleMs * (0.5 + this.#random());
  }
}
