import { encode } from '../base/codec.ts';
import { SlotmeshError } from '../base/errors.ts';
import { Reader } from '../base/reader.ts';
import type { World } from '../base/world.ts';
import { copyOf } from '../base/writer.ts';
import type { Breaker } from './breaker.ts';
import type { Contents } from './contents.ts';
import {
  type Cut,
  comparePositions,
  type Note,
  type OwnWriteBatch,
  type Page,
  type Position,
  type RowId,
  type RowRange,
  type Storage,
} from './contract.ts';
import type { SavedNotes } from './dedup/notes.ts';
import { checkRecord, type ParsedRecord, parseRecord } from './log/record.ts';
import { RecordBuilder } from './log/write-batch.ts';
import { mergePage, readStored } from './page.ts';
import { Reclaiming } from './reclaiming.ts';
import { RowName } from './row-name.ts';
import type { StorageSizes } from './sizes.ts';
import { Slices } from './slices.ts';
import { checkpointKey } from './store/store-keys.ts';

/** The last thing that a checkpoint writes. The slots' positions are in the header of its segment. */
export interface Checkpoint extends SavedNotes {
  readonly copy: string;
  /** The store holds all that came before this segment of the log. */
  readonly segment: number;
}

/** What the engine needs of the log. */
export interface RecordLog {
  append(record: Buffer): void;
  sync(done: () => void): void;
  /** Starts a new segment and returns its number. */
  roll(): number;
  /** Says that recovery no longer needs the segments before this one. */
  release(segment: number, keepsHistory: boolean): Promise<void>;
  changedSince(positions: ReadonlyMap<number, Position>): Promise<Map<number, RowId[]>>;
  close(): Promise<void>;
}

export interface CrashMarker {
  readonly last: Buffer | undefined;
  write(bytes: Uint8Array): void;
  close(): Promise<void>;
}

export interface LoggedStorageParts {
  readonly copy: string;
  readonly contents: Contents;
  readonly journal: RecordLog;
  readonly crashMarker: CrashMarker;
  readonly breaker: Breaker;
  readonly sizes: StorageSizes;
  readonly world: Pick<World, 'clock' | 'log'>;
  /** How much log the store does not hold yet. */
  readonly unsavedBytes: number;
  readonly purgedEpoch: number;
  markPurged(epoch: number): Promise<void>;
}

/** Silent senders are looked for this often, which is next to nothing beside how long they are kept. */
const forgetPeriodMs = 60_000;
/** Writers wait for a spill once rows take this much more than their share of memory. */
const overfullFactor = 1 + 1 / 16;
/** Of the memory that spills free after a start, the share that goes to the replay's excess. Writers get the rest. */
const workOffShare = 1 / 2;

/** About what rows are charged in memory for each byte that they take on disk, with their index and room to grow. */
const memoryPerDiskByte = 2;

/** Storage: applies records in memory, hands them to the log, and moves them to the store in the background. */
export class LoggedStorage implements Storage {
  readonly copy: string;
  readonly lastCrashMarker: Buffer | undefined;
  purgedEpoch: number;
  readonly #parts: LoggedStorageParts;
  readonly #contents: Contents;
  readonly #name = new RowName();
  readonly #reader = new Reader(Buffer.alloc(0));
  #unsavedBytes: number;
  /** What the rows' `spilledBytes` come to once the rows from before the last checkpoint fit in memory. */
  #spilledBeforeBytes: number;
  /** By how much the replay has overfilled memory, and the rows' `spilledBytes` at its end. */
  readonly #replayed: { readonly excessBytes: number; readonly spilledBytes: number };
  /** The checkpoint or spill that is running. */
  #saving: Promise<void> | undefined;
  /** Hears that the next checkpoint, which is then a purge's, has ended. */
  #onPurgeSaved: (() => void) | undefined;
  /** The last purge that was asked for. It never rejects. */
  #purging: Promise<unknown> = Promise.resolve();
  readonly #reclaiming: Reclaiming;
  /** For each cut whose undo log is not discarded yet, those who wait for that. */
  readonly #cuts = new Set<(() => void)[]>();
  #forgetAtMs = 0;
  #closing: Promise<void> | undefined;

  constructor(parts: LoggedStorageParts) {
    this.copy = parts.copy;
    this.lastCrashMarker = parts.crashMarker.last;
    this.#parts = parts;
    this.#contents = parts.contents;
    this.#unsavedBytes = parts.unsavedBytes;
    this.purgedEpoch = parts.purgedEpoch;
    const { rows } = parts.contents;
    this.#spilledBeforeBytes = rows.spilledBytes;
    this.#replayed = { excessBytes: this.#excessBytes, spilledBytes: rows.spilledBytes };
    // Or the next start would have this excess and its own.
    if (this.#excessBytes > 0) this.#unsavedBytes = Infinity;
    this.#reclaiming = new Reclaiming({
      clock: parts.world.clock,
      sizes: parts.sizes,
      freedBytes: () => rows.freedBytes(),
      heldBytes: () => (parts.breaker.error ? Infinity : rows.bytes / memoryPerDiskByte + rows.store.bytes()),
      // A failure has tripped the breaker, which tells the node.
      purge: () => this.purge(0).catch(() => {}),
    });
    this.#reclaiming.logged(0);
    this.#saveIfDue();
  }

  get congested(): boolean {
    return this.#saving !== undefined && (this.#isOverfull || this.#isCheckpointDue);
  }

  get purgeWaitsForCut(): boolean {
    return [...this.#cuts].some((waiters) => waiters.length > 0);
  }

  append(record: Buffer): void {
    this.#append(checkRecord(record), false);
  }

  ownWriteBatch(): OwnWriteBatch {
    return new RecordBuilder(this.#contents.rows);
  }

  appendOwn(record: Buffer): void {
    this.#append(parseRecord(record), true);
  }

  #append(record: ParsedRecord, areRowsEntered: boolean): void {
    const nowMs = this.#parts.world.clock.now();
    this.#contents.apply(record, nowMs, areRowsEntered);
    this.#parts.journal.append(record.bytes);
    this.#unsavedBytes += record.bytes.length;
    this.#reclaiming.logged(record.bytes.length);
    if (nowMs >= this.#forgetAtMs) {
      this.#forgetAtMs = nowMs + forgetPeriodMs;
      this.#contents.notes.forgetSilent(nowMs);
    }
    this.#saveIfDue();
  }

  sync(done: () => void): void {
    this.#parts.journal.sync(done);
  }

  get(slot: number, table: number, name: string): Buffer | undefined {
    const reader = this.#reader;
    return this.peek(slot, table, this.#name.set(name), reader)
      ? copyOf(reader.buffer, reader.at, reader.end)
      : undefined;
  }

  peek(slot: number, table: number, name: RowName, reader: Reader): boolean {
    try {
      return this.#contents.rows.peek(slot, table, name, reader);
    } catch (error) {
      throw this.#parts.breaker.trip(error);
    }
  }

  foresee(slots: readonly number[], table: number): void {
    this.#contents.rows.foresee(slots, table);
  }

  async scan<T>(range: RowRange, use: (page: Page) => T): Promise<T> {
    const { rows } = this.#contents;
    for (;;) {
      const generation = rows.generationOf(range.slot);
      const stored = await this.#guard(readStored(rows.sourcesOf(range.slot), range));
      // A partition that left memory meanwhile may have held newer rows than those just read.
      if (rows.generationOf(range.slot) !== generation) continue;
      return use(mergePage(rows.sourcesOf(range.slot).layers, stored, range));
    }
  }

  cut(slots: ReadonlySet<number>): Cut {
    const { rows, notes } = this.#contents;
    const sources = rows.snapshot(slots);
    const waiters: (() => void)[] = [];
    this.#cuts.add(waiters);
    let closing: Promise<void> | undefined;
    const close = async (): Promise<void> => {
      sources.release();
      // The spill that is running may have more of the undo log to commit.
      await this.#saving;
      await sources.store.discard(this.#slices()).catch((error: unknown) => this.#parts.breaker.trip(error));
      this.#cuts.delete(waiters);
      for (const done of waiters) done();
    };
    return {
      scan: async (range) => {
        const stored = await this.#guard(readStored(sources, range));
        if (closing) throw new SlotmeshError('CLOSED', 'the cut is closed');
        return mergePage(sources.layers, stored, range);
      },
      notes: this.notes(slots),
      lowWatermarks: notes.lowWatermarks(),
      close: () => (closing ??= close()),
    };
  }

  position(slot: number): Position {
    return this.#contents.positions.get(slot);
  }

  async changedSince(positions: ReadonlyMap<number, Position>): Promise<Map<number, RowId[]>> {
    const current: number[] = [];
    const earlier = new Map<number, Position>();
    for (const [slot, position] of positions) {
      const now = this.position(slot);
      if (position.epoch < 0 || now.epoch < 0) continue;
      if (comparePositions(position, now) === 0) current.push(slot);
      else earlier.set(slot, position);
    }
    const changes = earlier.size > 0 ? await this.#guard(this.#parts.journal.changedSince(earlier)) : new Map();
    for (const slot of current) changes.set(slot, []);
    return changes;
  }

  lowWatermark(sender: string): number {
    return this.#contents.notes.lowWatermark(sender);
  }

  lowWatermarks(): ReadonlyMap<string, number> {
    return this.#contents.notes.lowWatermarks();
  }

  notes(slots: ReadonlySet<number>): Note[] {
    return this.#contents.notes.list((slot) => slots.has(slot));
  }

  highestDedupRecord(sender: string): number {
    return this.#contents.notes.highestDedupRecord(sender);
  }

  dedupRecords(sender: string, first: number, last: number, wanted: (slot: number) => boolean): Map<number, Buffer> {
    return this.#contents.notes.dedupRecords(sender, first, last, wanted);
  }

  writeCrashMarker(bytes: Uint8Array): void {
    try {
      if (!this.#parts.breaker.error) this.#parts.crashMarker.write(bytes);
    } catch (error) {
      this.#parts.breaker.trip(error);
    }
  }

  purge(epoch: number): Promise<boolean> {
    const purged = this.#purging.then(() => this.#guard(this.#purge(epoch)));
    this.#purging = purged.catch(() => {});
    return purged;
  }

  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  async #close(): Promise<void> {
    const { breaker, journal, crashMarker } = this.#parts;
    this.#reclaiming.close();
    // After a failure there is nothing to wait for, and it has been reported.
    await breaker.until((done) => journal.sync(done)).catch(() => {});
    breaker.stop(new SlotmeshError('CLOSED', 'storage is closed'));
    await this.#saving;
    await Promise.allSettled([journal.close(), crashMarker.close(), this.#contents.rows.store.close()]);
    await this.#purging;
  }

  /** A crash may stop this anywhere. It is one more checkpoint, and then a copy that counts only once it is whole. */
  async #purge(epoch: number): Promise<boolean> {
    const { breaker, markPurged, world } = this.#parts;
    await breaker.until((done) => {
      this.#onPurgeSaved = done;
      this.#saveIfDue();
    });
    // Only now, since that checkpoint has put what it deleted into the undo log of every cut that was open.
    await Promise.all([...this.#cuts].map((waiters) => breaker.until((done) => waiters.push(done))));
    if (!(await this.#contents.rows.store.rewrite())) {
      world.log.warn({}, 'the disk has no room for a copy of the store, so deleted rows stay in its files; free some');
      return false;
    }
    if (epoch <= this.purgedEpoch) return true;
    await markPurged(epoch);
    this.purgedEpoch = epoch;
    return true;
  }

  #guard<T>(work: Promise<T>): Promise<T> {
    return work.catch((error: unknown) => {
      throw this.#parts.breaker.trip(error);
    });
  }

  get #excessBytes(): number {
    return Math.max(0, this.#contents.rows.bytes - this.#parts.sizes.memtableBytes);
  }

  /** What the replay left in excess is worked off beside the writers, who would otherwise wait for all of it. */
  get #isOverfull(): boolean {
    const { bytes, spilledBytes } = this.#contents.rows;
    const workedOffBytes = (spilledBytes - this.#replayed.spilledBytes) * workOffShare;
    const allowedBytes = Math.max(0, this.#replayed.excessBytes - workedOffBytes);
    return bytes - allowedBytes >= this.#parts.sizes.memtableBytes * overfullFactor;
  }

  /** A restart replays the log since the last checkpoint, and must find room for all that has spilled since. */
  get #isCheckpointDue(): boolean {
    const { heldBytes, spilledBytes } = this.#contents.rows;
    const { checkpointLogBytes, memtableBytes } = this.#parts.sizes;
    return (
      this.#unsavedBytes >= Math.max(checkpointLogBytes, heldBytes) ||
      spilledBytes - this.#spilledBeforeBytes >= memtableBytes
    );
  }

  #slices(): Slices {
    const { breaker, journal, sizes, world } = this.#parts;
    return new Slices(this.#contents.rows.store, sizes.sliceEntries, {
      logged: () => breaker.until((done) => journal.sync(done)),
      pause: () => breaker.until((done) => world.clock.soon(done)),
    });
  }

  #saveIfDue(): void {
    const { breaker } = this.#parts;
    const { rows } = this.#contents;
    const takesCheckpoint = this.#isCheckpointDue || this.#onPurgeSaved !== undefined;
    if (this.#saving || breaker.error || !(takesCheckpoint || rows.isFull)) return;
    const slices = this.#slices();
    this.#saving = (takesCheckpoint ? this.#checkpoint(slices) : rows.spill(slices))
      .catch((error: unknown) => void breaker.trip(error))
      .then(() => {
        this.#saving = undefined;
        this.#saveIfDue();
      });
  }

  /** A crash may stop this anywhere: replaying the log from the last finished checkpoint mends what it left. */
  async #checkpoint(slices: Slices): Promise<void> {
    const { journal } = this.#parts;
    const { rows, notes } = this.#contents;
    const onPurgeSaved = this.#onPurgeSaved;
    const isPurge = onPurgeSaved !== undefined;
    this.#onPurgeSaved = undefined;
    const segment = journal.roll();
    if (isPurge) notes.cutPassed();
    const saveNotes = notes.freeze();
    this.#unsavedBytes = 0;
    this.#spilledBeforeBytes = rows.spilledBytes + this.#excessBytes;
    await rows.save(slices, isPurge);
    const checkpoint: Checkpoint = { copy: this.copy, segment, ...(await saveNotes(slices)) };
    slices.put(checkpointKey, encode(checkpoint));
    await slices.commit();
    await journal.release(segment, !isPurge);
    onPurgeSaved?.();
  }
}
