import { decode, encode } from '../../base/codec.ts';
import type { Storage } from '../../storage/contract.ts';
import { hopIdOf } from '../../wire/entry.ts';
import { Suspicion } from '../../wire/events-frame.ts';
import type { Task } from './task.ts';

/** Runs a suspect's handler, and throws if it has not returned in time. */
export type Guard = <Result>(task: () => Result, timeoutMs: number) => Result;

/** What a process leaves behind about the suspects that it was running. */
interface Marks {
  /** The one whose handler had the thread. */
  readonly running: string | null;
  /** Those whose async handlers had not ended. */
  readonly waiting: readonly string[];
  /** Those that were waiting at an earlier death too. */
  readonly accused: readonly string[];
  readonly poison: readonly string[];
}

/** A verdict matters only until its dead letter is committed. */
const poisonKept = 100;
/** After each death, this many times fewer of the accused run at once, until the culprit is alone. */
const narrowing = 16;
/**
 * Of the mail and overdue timers that slots bring, so many are checked. A check costs several ordinary turns. Each
 * death therefore comes after this much progress at least, until the culprit is among them.
 */
const checksPerOpening = 10_000;

/**
 * Finds the event that kills the process. An event is a suspect when it comes again after a node went silent. Before
 * a suspect runs, its id is written where it outlives the process; whoever is found there at the next start did it.
 */
export class PoisonCheck {
  readonly #storage: Storage;
  readonly #guard: Guard;
  readonly #poison: string[];
  readonly #accused: Set<string>;
  readonly #accusedAtOnce: number;
  readonly #waiting = new Set<string>();
  #accusedWaiting = 0;
  #checksLeft = 0;
  #changed = true;
  #isClosed = false;

  constructor(storage: Storage, guard: Guard) {
    this.#guard = guard;
    this.#storage = storage;
    const last = storage.lastCrashMarker?.length ? decode<Marks>(storage.lastCrashMarker) : undefined;
    const { running = null, waiting = [], accused = [], poison = [] } = last ?? {};
    // Any death finds some handler waiting, so one is blamed only when it is the sole one to be found there twice.
    const foundTwice = waiting.filter((id) => accused.includes(id));
    const culprits = running === null ? (foundTwice.length === 1 ? foundTwice : []) : [running];
    this.#poison = [...poison, ...culprits].slice(-poisonKept);
    this.#accused = new Set(waiting);
    this.#accusedAtOnce = Math.ceil((foundTwice.length || waiting.length) / narrowing);
  }

  isPoison(id: string): boolean {
    return this.#poison.includes(id);
  }

  /** Slots have arrived. */
  expectSuspects(): void {
    this.#checksLeft = checksPerOpening;
  }

  /** Clears a task that came with its slot, once enough others have been checked. */
  screen(task: Task): void {
    if (task.suspicion === Suspicion.none || this.#checksLeft-- > 0) return;
    const id = hopIdOf(task.event);
    if (!this.#accused.has(id) && !this.isPoison(id)) task.suspicion = Suspicion.none;
  }

  mustWait(id: string): boolean {
    return this.#accused.has(id) && this.#accusedWaiting >= this.#accusedAtOnce;
  }

  /** Runs the task with the id marked. Being able to interrupt it costs a thread, which only a possible hang is worth. */
  run<Result>(id: string, suspicion: Suspicion, timeoutMs: number, task: () => Result): Result {
    this.#mark(id, []);
    try {
      return suspicion === Suspicion.crashOrHang ? this.#guard(task, timeoutMs) : task();
    } finally {
      this.#mark(null, []);
      this.#changed = true;
    }
  }

  startWaiting(id: string): void {
    this.#waiting.add(id);
    if (this.#accused.has(id)) this.#accusedWaiting++;
    this.#changed = true;
  }

  stopWaiting(id: string): void {
    if (!this.#waiting.delete(id)) return;
    if (this.#accused.delete(id)) this.#accusedWaiting--;
    this.#changed = true;
  }

  /** Call it before async handlers can go on. */
  markWaiting(): void {
    if (this.#changed) this.#mark(null, [...this.#waiting]);
    this.#changed = false;
  }

  /** The process has outlived the handlers that are waiting, so none of them killed it. */
  close(): void {
    this.#mark(null, []);
    this.#isClosed = true;
  }

  #mark(running: string | null, waiting: readonly string[]): void {
    if (this.#isClosed) return;
    const accused = waiting.filter((id) => this.#accused.has(id));
    this.#storage.writeCrashMarker(encode({ running, waiting, accused, poison: this.#poison } satisfies Marks));
  }
}
