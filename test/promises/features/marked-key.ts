import { deepStrictEqual, ok } from 'node:assert';
import { isDeepStrictEqual } from 'node:util';
import { expectedWindows } from './expected-windows.ts';
import type { Stage } from './stage.ts';
import {
  basketAt,
  brittleKey,
  type Closing,
  type Contents,
  closings,
  dayMs,
  latenessMs,
  Mark,
  passportAt,
  type Timed,
} from './units.ts';

const [basket, passport] = [basketAt(1), passportAt(1)];
const empty: Contents = { shelf: [], queue: [] };

/** One key that is sent marks one at a time, so that what its basket, passport and windows hold is known exactly. */
export class MarkedKey {
  readonly key: string;
  failedMigrations = 0;
  readonly #stage: Stage;
  readonly #applied: Timed[] = [];
  /** The versions of the code that applied its marks, in order and each once. */
  readonly #versions: number[] = [];
  /** The basket before any mark, and after each. */
  readonly #baskets: (Contents | undefined)[] = [undefined];
  readonly #watched: (Contents | undefined)[] = [];
  #count = 0;
  #last: Promise<void> = Promise.resolve();

  constructor(stage: Stage, key: string) {
    this.#stage = stage;
    this.key = key;
  }

  get totals() {
    return {
      marks: this.#applied.length,
      windows: expectedWindows(this.#applied).length,
      migrations: this.#versions.length - 1,
      watched: this.#watched.length,
    };
  }

  /** Of the code that applied its last mark; 0 before the first. */
  get version(): number {
    return this.#versions.at(-1) ?? 0;
  }

  mark(): Promise<void> {
    this.#last = this.#last.then(() => this.#mark());
    return this.#last;
  }

  async watch(signal: AbortSignal): Promise<void> {
    for await (const state of this.#stage.client.watch(basket, this.key, { ...this.#stage.patient, signal })) {
      this.#watched.push(state && { shelf: [...state.shelf], queue: state.queue });
    }
  }

  /** A watcher may skip states, but it makes none up, never goes back, and comes to the last. */
  checkWatcher(): void {
    let place = 0;
    for (const seen of this.#watched) {
      while (place < this.#baskets.length && !isDeepStrictEqual(this.#baskets[place], seen)) place++;
      ok(place < this.#baskets.length, `the watcher of ${this.key} went back, or made up ${JSON.stringify(seen)}`);
    }
    ok(this.#watched.length > 0, `the watcher of ${this.key} heard nothing`);
    deepStrictEqual(this.#watched.at(-1), this.#baskets.at(-1), `the watcher of ${this.key} is behind`);
  }

  /** Call it when the last version has applied a mark. */
  async checkPassport(): Promise<void> {
    const { migrations, numbers } = (await this.#stage.client.get(passport, this.key, this.#stage.patient))!;
    const expected = this.#versions.slice(1).map((to, at) => [this.#versions[at], to]);
    same(`the migrations of ${this.key}`, migrations, expected);
    same(
      `the marks that ${this.key} kept through its migrations`,
      numbers,
      this.#applied.map(({ number }) => number),
    );
  }

  /** Until the input has ended, only the windows that the key's time has left behind are closed. */
  async checkWindows({ hasEnded }: { hasEnded: boolean }): Promise<void> {
    const latestMs = this.#applied.reduce((latest, { time }) => Math.max(latest, time), 0);
    const due = expectedWindows(this.#applied).filter(({ end }) => hasEnded || end + latenessMs <= latestMs);
    const closed = await this.#stage.client.get(closings, this.key, this.#stage.patient);
    same(`the closed windows of ${this.key}`, sorted(closed?.all ?? []), sorted(due));
  }

  async #mark(): Promise<void> {
    const { client, patient, isBlame } = this.#stage;
    const number = this.#count++;
    // Every third comes out of order, and every fourth after a gap.
    const mark = {
      key: this.key,
      number,
      time: (100 + number + 3 * Math.floor(number / 4) - (number % 3 === 2 ? 2 : 0)) * dayMs,
    };
    const reply = await client.request(Mark, mark, patient).catch((error) => {
      if (this.key === brittleKey && error.message.includes('the migration broke')) this.failedMigrations++;
      else if (!isBlame(error)) throw error;
    });
    if (!reply) return;
    const { version, ...contents } = reply;
    const before = this.#baskets.at(-1) ?? empty;
    same(`the basket of ${this.key} before mark ${number}`, contents, before);
    ok(version >= this.version, `version ${version} ran on ${this.key} after version ${this.version}`);
    ok(this.key !== brittleKey || version % 2 === 1, `version ${version} ran on a state that it cannot migrate`);
    if (version > this.version) this.#versions.push(version);
    this.#applied.push(mark);
    this.#baskets.push(basketAfter(before, number));
  }
}

/** What the basket does, on a plain Map and array. */
function basketAfter(before: Contents, number: number): Contents | undefined {
  if (number % 7 === 3) return undefined;
  const shelf = new Map(before.shelf).set(`s${number % 4}`, number);
  shelf.delete(`s${(3 * number + 1) % 5}`);
  return { shelf: [...shelf], queue: [...before.queue, number].slice(-2) };
}

function sorted(windows: readonly Closing[]): Closing[] {
  return windows.toSorted((a, b) => a.start - b.start || (a.window < b.window ? -1 : 1));
}

function same(what: string, found: unknown, expected: unknown): void {
  if (isDeepStrictEqual(found, expected)) return;
  throw new Error(`${what}: found ${JSON.stringify(found)}, expected ${JSON.stringify(expected)}`);
}
