import type { Cancel, Clock } from '../../src/base/world.ts';

interface Timer {
  readonly atMs: number;
  readonly order: number;
  task: (() => void) | undefined;
}

/** Steps between turns of the real event loop, which the test runner needs for its own timers. */
const stepsPerTurn = 50_000;

const resolved = Promise.resolve();

const isBefore = (a: Timer, b: Timer): boolean => a.atMs < b.atMs || (a.atMs === b.atMs && a.order < b.order);

/** True time in a simulation. Runs one task at a time, and every promise reaction that it causes before the next. */
export class Scheduler {
  nowMs = 0;
  steps = 0;
  /** Checks safety between steps. What it throws, like what a task throws, rejects the run. */
  afterStep: () => void = () => {};
  /** They belong to the step under way, and run once its promise reactions have. */
  readonly resting: (() => void)[] = [];
  /** Real work, such as WebCrypto's, for which time stands still. */
  readonly outside: Promise<unknown>[] = [];
  readonly #heap: Timer[] = [];
  #order = 0;

  after(delayMs: number, task: () => void): Cancel {
    return this.at(this.nowMs + delayMs, task);
  }

  /** Tasks of the same instant run in the order given. */
  at(atMs: number, task: () => void): Cancel {
    const timer: Timer = { atMs: Math.max(atMs, this.nowMs), order: this.#order++, task };
    const heap = this.#heap;
    let place = heap.length;
    for (; place > 0 && isBefore(timer, heap[(place - 1) >> 1]!); place = (place - 1) >> 1) {
      heap[place] = heap[(place - 1) >> 1]!;
    }
    heap[place] = timer;
    return () => {
      timer.task = undefined;
    };
  }

  async run(forMs: number): Promise<void> {
    await this.#advance(forMs, () => false);
  }

  /** Runs until the condition holds, and returns how long that took. Throws if it takes over `withinMs`. */
  async until(holds: () => unknown, withinMs = 30_000, what = String(holds)): Promise<number> {
    const startMs = this.nowMs;
    if (!(await this.#advance(withinMs, holds))) throw new Error(`not within ${withinMs} ms: ${what}`);
    return this.nowMs - startMs;
  }

  /** Runs until the promise settles, and settles as it did. */
  async settle<T>(promise: Promise<T>, withinMs = 30_000): Promise<T> {
    let isSettled = false;
    const note = (): void => {
      isSettled = true;
    };
    promise.then(note, note);
    await this.until(() => isSettled, withinMs, 'a promise settles');
    return promise;
  }

  #advance(forMs: number, holds: () => unknown): Promise<boolean> {
    const endMs = this.nowMs + forMs;
    return new Promise((resolve, reject) => {
      // A tick queued from a promise reaction runs once no reaction is left: a full drain without the event loop.
      const drained = (): void => process.nextTick(step);
      const step = (): void => {
        try {
          if (this.resting.length > 0) {
            for (const task of this.resting.splice(0)) task();
            void resolved.then(drained);
            return;
          }
          if (this.outside.length > 0) {
            void Promise.allSettled(this.outside.splice(0)).then(drained);
            return;
          }
          this.afterStep();
          const isMet = Boolean(holds());
          const task = isMet ? undefined : this.#next(endMs);
          if (!task) {
            resolve(isMet);
            return;
          }
          task();
          if (++this.steps % stepsPerTurn === 0) setImmediate(step);
          else void resolved.then(drained);
        } catch (error) {
          reject(error);
        }
      };
      void resolved.then(drained);
    });
  }

  #next(endMs: number): (() => void) | undefined {
    while (this.#heap.length > 0 && this.#heap[0]!.atMs <= endMs) {
      const { atMs, task } = this.#pop();
      this.nowMs = atMs;
      if (task) return task;
    }
    this.nowMs = endMs;
    return undefined;
  }

  #pop(): Timer {
    const heap = this.#heap;
    const first = heap[0]!;
    const last = heap.pop()!;
    if (last === first) return first;
    let place = 0;
    for (let child = 1; child < heap.length; child = 2 * place + 1) {
      if (child + 1 < heap.length && isBefore(heap[child + 1]!, heap[child]!)) child++;
      if (!isBefore(heap[child]!, last)) break;
      heap[place] = heap[child]!;
      place = child;
    }
    heap[place] = last;
    return first;
  }
}

export interface ClockOptions {
  /** 0.01 runs one per cent fast. */
  readonly drift?: number;
  /** What `now` reads at true time 0. */
  readonly offsetMs?: number;
}

/** One process's clock, and the gate for all that the process does: make a new one for each start. */
export class SimulatedClock implements Clock {
  readonly scheduler: Scheduler;
  readonly #rate: number;
  readonly #offsetMs: number;
  #wallOffsetMs = Date.UTC(2030, 0, 1);
  #state: 'running' | 'paused' | 'crashed' = 'running';
  #held: (() => void)[] = [];
  /** In true time: until when the process computes. */
  #busyUntilMs = 0;

  constructor(scheduler: Scheduler, { drift = 0, offsetMs = 0 }: ClockOptions = {}) {
    this.scheduler = scheduler;
    this.#rate = 1 + drift;
    this.#offsetMs = offsetMs;
  }

  get state(): 'running' | 'paused' | 'crashed' {
    return this.#state;
  }

  now(): number {
    return this.#offsetMs + this.#ownMs * this.#rate;
  }

  wall(): number {
    return Math.floor(this.#wallOffsetMs + this.#ownMs * this.#rate);
  }

  after(delayMs: number, task: () => void): Cancel {
    let isCancelled = false;
    // The nanosecond keeps rounding from firing a timer before `now` has reached its time.
    const cancel = this.scheduler.at(this.#ownMs + (delayMs > 0 ? delayMs / this.#rate + 1e-6 : 0), () =>
      this.enter(() => isCancelled || task()),
    );
    return () => {
      isCancelled = true;
      cancel();
    };
  }

  soon(task: () => void): void {
    this.scheduler.after(0, () => this.enter(task));
  }

  atRest(task: () => void): void {
    this.scheduler.resting.push(task);
  }

  /** Runs the task in this process: now, or in order once it resumes, or never if it crashed. */
  enter(task: () => void): void {
    if (this.#state === 'crashed') return;
    if (this.#state === 'paused' || this.#held.length > 0) this.#held.push(task);
    else if (this.#busyUntilMs <= this.scheduler.nowMs) task();
    else {
      this.#held.push(task);
      this.scheduler.at(this.#busyUntilMs, this.#catchUp);
    }
  }

  /** As a handler that computes: this clock is ahead by so much, and the process does nothing else until that time. */
  spend(ms: number): void {
    this.#busyUntilMs = this.#ownMs + ms;
  }

  jumpWall(byMs: number): void {
    this.#wallOffsetMs += byMs;
  }

  /** As SIGSTOP: time passes, and nothing runs. */
  pause(): void {
    if (this.#state === 'running') this.#state = 'paused';
  }

  resume(): void {
    if (this.#state !== 'paused') return;
    this.#state = 'running';
    this.scheduler.after(0, this.#catchUp);
  }

  crash(): void {
    this.#state = 'crashed';
    this.#held = [];
  }

  get #ownMs(): number {
    return Math.max(this.scheduler.nowMs, this.#busyUntilMs);
  }

  readonly #catchUp = (): void => {
    if (this.#state !== 'running' || this.#held.length === 0) return;
    this.scheduler.at(this.#busyUntilMs, this.#catchUp);
    if (this.#busyUntilMs <= this.scheduler.nowMs) this.#held.shift()!();
  };
}
