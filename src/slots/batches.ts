import { Bug, SlotmeshError } from '../base/errors.ts';
import type { Cancel, Clock } from '../base/world.ts';
import type { Container } from '../container/container.ts';
import type { Journal } from '../replication/journal.ts';
import { Status } from '../wire/answer.ts';
import type { Intake } from './intake.ts';
import type { Meter } from './meter.ts';
import type { Outbox } from './outbox.ts';
import type { Reports } from './reports.ts';
import type { Served } from './served.ts';

/** Past this many events in mailboxes, no client's event is let in. */
const backlogEventsMax = 100_000;
/** Reads that may wait for a batch. Their clients ask again. */
const tasksMax = 200_000;
/** How often held events are looked at again, since not all that holds them back tells when it ends. */
const heldRetryMs = 10;
/** A draft this large is sealed before the batch goes on, which keeps every record within a frame. */
const recordBytes = 2 * 1024 * 1024;

export interface BatchesParts {
  readonly clock: Clock;
  readonly sender: string;
  readonly journal: Journal;
  readonly served: Served;
  readonly intake: Intake;
  readonly container: Container;
  readonly outbox: Outbox;
  readonly reports: Reports;
  readonly meter: Meter;
}

/** Runs within a batch, and returns what is to be done once the batch is committed. */
type Task = () => () => void;

/** The loop of a node: whatever waits at the end of a turn of the event loop is run, committed and released as one. */
export class Batches {
  readonly #parts: BatchesParts;
  #tasks: Task[] = [];
  #isDue = false;
  /** A batch is wanted, and could not start. */
  #isHeld = false;
  #waitsForJournal = false;
  #cancelRetry: Cancel | undefined;
  #pauses = 0;
  /** One more than the events emitted for each that came from a client, when some last did. */
  #clientWeight = 1;
  /** A batch is open, and waits for a step of the promise queue. */
  #isYielding = false;
  #isClosed = false;

  constructor(parts: BatchesParts) {
    this.#parts = parts;
  }

  /** Whether a batch may start, and has room for another task. */
  get isReady(): boolean {
    return this.#pauses === 0 && this.#parts.journal.isReady && this.#tasks.length < tasksMax;
  }

  wake(): void {
    if (this.#isDue) return;
    this.#isDue = true;
    // From within the promise queue, or whatever waits for `process.nextTick` would run at the batch's first yield.
    this.#parts.clock.soon(() => queueMicrotask(this.#start));
  }

  /** Something that held a batch back may have ended. */
  retry(): void {
    if (this.#isHeld) this.wake();
  }

  /** Every commit ends in this call, so a batch that is held by something else would spin if it were tried again. */
  retryJournal(): void {
    if (this.#waitsForJournal) this.wake();
  }

  /** Runs the task in the next batch. Like every output, its result or error waits until that batch is committed. */
  run<Result>(task: () => Result): Promise<Result> {
    if (this.#tasks.length >= tasksMax)
      return Promise.reject(new SlotmeshError('REFUSED', 'too many reads are waiting'));
    return new Promise((resolve, reject) => {
      this.#tasks.push(() => {
        try {
          const result = task();
          return () => resolve(result);
        } catch (error) {
          if (error instanceof Bug) throw error;
          return () => reject(error);
        }
      });
      this.wake();
    });
  }

  /** Starts no batch until the returned function is called. */
  pause(): Cancel {
    this.#pauses++;
    return () => {
      this.#pauses--;
      this.retry();
    };
  }

  splitIfLarge(slot: number): void {
    const { journal } = this.#parts;
    if (journal.draftOf(slot).length > recordBytes) journal.seal();
  }

  close(): void {
    this.#isClosed = true;
    this.#cancelRetry?.();
    if (!this.#isYielding) return;
    // Closed by a handler's own promises. The turns that have ended are in memory already, so the log needs them too.
    this.#parts.container.abandon();
    this.#parts.journal.seal();
  }

  readonly #start = (): void => {
    this.#isDue = false;
    if (this.#isClosed) return;
    this.#waitsForJournal = this.#pauses > 0 || !this.#parts.journal.isReady;
    if (this.#waitsForJournal) this.#noteHeld();
    else this.#advance(this.#runBatch());
  };

  /** The batch goes on after each step of the promise queue, so it ends before any input, timer or tick is handled. */
  #advance(batch: Iterator<void>): void {
    if (this.#isClosed) return;
    try {
      this.#isYielding = false;
      this.#isYielding = !batch.next().done;
      if (this.#isYielding) queueMicrotask(() => this.#advance(batch));
      else this.#noteHeld();
    } catch (error) {
      // Storage that fails ends this life before it throws, and then the open batch counts for nothing.
      if (!(this.#isClosed && error instanceof SlotmeshError)) throw error;
    }
  }

  #noteHeld(): void {
    const { journal, intake, outbox } = this.#parts;
    this.#isHeld = this.#waitsForJournal || intake.isWaiting || outbox.isCongested;
    if (!this.#isHeld || this.#cancelRetry) return;
    this.#cancelRetry = this.#parts.clock.after(heldRetryMs, () => {
      this.#cancelRetry = undefined;
      intake.turnAwayStale(journal.isReady ? Status.busy : Status.refused);
      this.retry();
    });
  }

  *#runBatch(): Generator<void, void> {
    const { journal, intake, container, outbox, reports, served, sender, meter } = this.#parts;
    meter.startBatch();
    container.begin();
    const tasks = this.#tasks;
    if (tasks.length > 0) this.#tasks = [];
    const results = tasks.map((task) => task());

    const { bundles, more } = intake.take(!outbox.isFull && !this.#hasBacklog(), this.#clientWeight);
    const outboxBefore = outbox.count;
    for (const { head, arrivals } of bundles) {
      if (arrivals.length > 0) journal.floor(head.sender, head.floor);
      else journal.spreadFloor(head.sender, head.floor, served.slots);
    }
    journal.floor(sender, outbox.floor);
    yield* container.finish();
    const entered = bundles.reduce((sum, bundle) => sum + (bundle.isFromClient ? bundle.arrivals.length : 0), 0);
    if (entered > 0) this.#clientWeight = 1 + (outbox.count - outboxBefore) / entered;
    for (const bundle of bundles) bundle.forgetEvents();
    const sendEvents = outbox.endBatch();
    const armTimers = container.timers.endBatch();
    const sendReports = reports.endBatch((slot) => this.splitIfLarge(slot));

    journal.seal();
    if (more || journal.isSwollen) this.wake();
    journal.commit(() => {
      sendEvents?.();
      armTimers?.();
      sendReports?.();
      for (const bundle of bundles) bundle.send(this.#hasBacklog());
      for (const deliver of results) deliver();
    });
    meter.endBatch();
  }

  #hasBacklog(): boolean {
    return this.#parts.container.mailboxes.count > backlogEventsMax;
  }
}
