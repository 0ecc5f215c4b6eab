import { Bug, SlotmeshError } from '../base/errors.ts';
import type { Cancel, Clock } from '../base/world.ts';
import type { Journal } from '../replication/journal.ts';
import { Status } from '../wire/answer.ts';
import type { Limits } from './admission.ts';
import { Batch, type Outputs } from './batch.ts';
import type { Code } from './code.ts';
import type { Pause, Scheduler } from './execute/scheduler.ts';
import type { InboundQueue } from './inbound/queue.ts';
import type { Meter } from './meter.ts';
import type { AppSchedules } from './tables/app-schedules.ts';
import type { Outbox } from './tables/outbox.ts';
import type { Reports } from './tables/reports.ts';
import type { Rows } from './tables/rows.ts';

/** How often held events are looked at again, since not all that holds them back tells when it ends. */
const heldRetryMs = 10;
/** Most reads take a microsecond, which is not worth a look at the clock. */
const readsPerLook = 8;

export interface BatchLoopParts {
  readonly clock: Clock;
  readonly limits: Limits;
  readonly journal: Journal;
  readonly code: Code;
  readonly rows: Rows;
  readonly inbound: InboundQueue;
  readonly scheduler: Scheduler;
  readonly appSchedules: AppSchedules;
  readonly outbox: Outbox;
  readonly reports: Reports;
  readonly meter: Meter;
}

type Job = (batch: Batch) => void;

/** The loop of a node: at the end of a turn of the event loop, a few milliseconds of work are run and committed as one. */
export class BatchLoop {
  readonly #parts: BatchLoopParts;
  readonly #writes: Job[] = [];
  readonly #reads: Job[] = [];
  #isDue = false;
  /** Why a batch is wanted and cannot start, or has left work undone. */
  #heldBy: 'commits' | 'admission' | undefined;
  #cancelRetry: Cancel | undefined;
  #pauses = 0;
  #open: Batch | undefined;
  /** Whether the open batch is waiting for a handler's promise. */
  #isYielding = false;
  #isClosed = false;

  constructor(parts: BatchLoopParts) {
    this.#parts = parts;
  }

  /** Whether a batch may start. */
  get isReady(): boolean {
    return this.#pauses === 0 && !this.#parts.code.isStale && this.#parts.journal.isReady;
  }

  readonly wake = (): void => {
    if (this.#isDue) return;
    this.#isDue = true;
    this.#startSoon();
  };

  /** Every commit ends in a call with `commits`, so a batch that is held by admission would spin if it were tried again. */
  retry(ended: 'commits' | 'admission'): void {
    if (this.#heldBy === ended) this.wake();
  }

  /** Runs the job in the next batch, ahead of its events. The result or error waits until all of it is committed. */
  write<Result>(job: (batch: Batch) => Result): Promise<Result> {
    return this.#enqueue(this.#writes, job, (batch) => batch.late);
  }

  /** Like `write`, for a job that tells nobody anything. */
  tidy(job: Job): void {
    this.#writes.push(job);
    this.wake();
  }

  /** The result waits until what it saw is committed: in this slot, or in those that `batch.lag` does not name. */
  read<Result>(slot: number | undefined, job: (batch: Batch) => Result): Promise<Result> {
    if (this.#reads.length >= this.#parts.limits.reads) {
      return Promise.reject(new SlotmeshError('REFUSED', 'too many reads are waiting'));
    }
    return this.#enqueue(this.#reads, job, (batch) => (slot === undefined ? batch.prompt : batch.outputsOf(slot)));
  }

  /** Starts no batch until the returned function is called. */
  pause(): Cancel {
    this.#pauses++;
    return () => {
      this.#pauses--;
      this.retry('commits');
    };
  }

  close(): void {
    this.#isClosed = true;
    this.#cancelRetry?.();
    // A handler's own promises can close a node while a batch yields. Storage that fails does so at any point.
    if (this.#isYielding) this.#open?.abandon();
    else this.#open?.drop();
  }

  /** From within the promise queue, or whatever waits for `process.nextTick` would run at the batch's first yield. */
  readonly #startSoon = (): void => this.#parts.clock.soon(() => queueMicrotask(this.#start));

  /**
   * Leaves a turn of the event loop free between two batches. The writes and frames that the last one's time has made
   * due start at the end of that turn, and would otherwise wait for all of the next.
   */
  #goOn(): void {
    if (this.#isDue) return;
    this.#isDue = true;
    this.#parts.clock.soon(this.#startSoon);
  }

  readonly #start = (): void => {
    this.#isDue = false;
    if (this.#isClosed) return;
    if (!this.isReady) {
      this.#hold('commits');
      return;
    }
    const { journal, rows, limits } = this.#parts;
    const batch = new Batch(journal, rows, limits.recordBytes);
    this.#heldBy = undefined;
    this.#open = batch;
    this.#advance(this.#runBatch(batch));
  };

  /** The batch waits only for promise reactions, so it ends before any input or timer is handled. */
  #advance(steps: Iterator<Pause>): void {
    if (this.#isClosed) return;
    try {
      this.#isYielding = false;
      const { done, value: awaited } = steps.next();
      const goOn = (): void => queueMicrotask(() => this.#advance(steps));
      this.#isYielding = !done;
      if (done) this.#open = undefined;
      else if (awaited) awaited.onEnd = goOn;
      else goOn();
    } catch (error) {
      // Storage that failed has ended this incarnation under the batch, which stumbles at its next step and counts for nothing.
      if (!this.#isClosed) throw error;
    }
  }

  *#runBatch(batch: Batch): Generator<Pause, void> {
    const { clock, inbound, scheduler, outbox, reports, meter } = this.#parts;
    const startMs = clock.now();
    outbox.startBatch(batch);
    reports.startBatch(batch);
    if (this.#writes.length > 0) for (const write of this.#writes.splice(0)) write(batch);
    this.#parts.appSchedules.startBatch(batch);
    if (this.#reads.length > 0) this.#runReads(batch, startMs);
    const hasMore = yield* scheduler.run(batch);
    batch.commit((outputs) => {
      outbox.release(batch, outputs);
      outputs.release();
    });
    meter.addBatch(clock.now() - startMs);
    if (hasMore || this.#reads.length > 0) this.#goOn();
    else if (inbound.isWaiting || scheduler.isHeld) this.#hold('admission');
  }

  #enqueue<Result>(queue: Job[], job: (batch: Batch) => Result, outputsOf: (batch: Batch) => Outputs): Promise<Result> {
    return new Promise((resolve, reject) => {
      queue.push((batch) => {
        batch.hasRead = true;
        try {
          const result = job(batch);
          outputsOf(batch).notices.push(() => resolve(result));
        } catch (error) {
          if (error instanceof Bug) throw error;
          outputsOf(batch).notices.push(() => reject(error));
        }
      });
      this.wake();
    });
  }

  #runReads(batch: Batch, startMs: number): void {
    const { clock, limits } = this.#parts;
    const reads = this.#reads;
    let done = 0;
    do reads[done++]!(batch);
    while (done < reads.length && (done % readsPerLook > 0 || clock.now() - startMs < limits.inboundMs));
    reads.splice(0, done);
  }

  #hold(by: 'commits' | 'admission'): void {
    const { clock, journal, inbound } = this.#parts;
    this.#heldBy = by;
    this.#cancelRetry ??= clock.after(heldRetryMs, () => {
      this.#cancelRetry = undefined;
      inbound.turnAwayStale(journal.isReady ? Status.busy : Status.refused);
      if (this.#heldBy) this.wake();
    });
  }
}
