import { deepStrictEqual, notStrictEqual, ok, strictEqual } from 'node:assert';
import type { Stage } from './stage.ts';
import { Beat, closings, idleMs, presence } from './units.ts';

/** Nodes' clocks differ a little, so a silence this close to `idleMs` may go either way. */
const marginMs = 250;

/** One key of a unit with `idleMs`. Its owners' clocks say at each beat whether it must have been kept or cleared. */
export class BeatingKey {
  readonly totals = { kept: 0, cleared: 0 };
  readonly #stage: Stage;
  readonly #key: string;
  readonly #applied: number[] = [];
  #lastMs: number | undefined;
  #lastTookMs = 0;
  #count = 0;

  constructor(stage: Stage, key: string) {
    this.#stage = stage;
    this.#key = key;
  }

  async beat(): Promise<void> {
    const { client, patient, isBlame, now } = this.#stage;
    const [key, number] = [this.#key, this.#count++];
    const startMs = now();
    const reply = await client.request(Beat, { key, number }, patient).catch((error) => {
      if (!isBlame(error)) throw error;
    });
    if (!reply) return;
    notStrictEqual(reply.last, number, `beat ${number} of ${key} was applied twice`);
    // A node may be frozen between reading its clock for the handler and for the state, but only during a call.
    const tookMs = now() - startMs;
    const silenceMs = reply.now - (this.#lastMs ?? Number.NaN);
    if (Math.abs(silenceMs) < idleMs - marginMs) {
      strictEqual(reply.last, this.#applied.at(-1), `${key} was cleared after only ${silenceMs} ms`);
      this.totals.kept++;
    } else if (silenceMs - tookMs - this.#lastTookMs > idleMs + marginMs) {
      strictEqual(reply.last, null, `${key} was kept through ${silenceMs} ms of silence`);
      this.totals.cleared++;
    }
    this.#lastMs = reply.now;
    this.#lastTookMs = tookMs;
    this.#applied.push(number);
  }

  /** Holds once the key has been left alone for long enough. */
  async checkCleared(): Promise<void> {
    const state = await this.#stage.client.get(presence, this.#key, this.#stage.patient);
    strictEqual(state, undefined, `${this.#key} is idle, and still has its state`);
  }

  /** Holds once the timer of its last window has fired. */
  async checkWindows(): Promise<void> {
    const closed = (await this.#stage.client.get(closings, this.#key, this.#stage.patient))?.all ?? [];
    ok(new Set(closed.map(({ start }) => start)).size === closed.length, `a window of ${this.#key} closed twice`);
    const numbers = closed.toSorted((a, b) => a.start - b.start).flatMap((closing) => closing.numbers);
    deepStrictEqual(numbers, this.#applied, `the windows of ${this.#key} do not hold each beat once, in order`);
  }
}
