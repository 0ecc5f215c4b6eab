import type { StateCodec, UnitDefinition } from '../../app/unit.ts';
import { limits } from '../../base/limits.ts';
import { Reader } from '../../base/reader.ts';
import { type Clock, earliestWall } from '../../base/world.ts';
import { type InlineTimer, inlineFlag, readInlineTimer, writeInlineTimer } from '../tables/inline-timer.ts';
import { type Rows, separator, Table } from '../tables/rows.ts';
import type { Timers } from '../tables/timers.ts';
import type { Staging } from './staging.ts';
import { holdsCollections, type Outline, restoreCollections, stageCollections } from './stored-collections.ts';

export interface StateSource {
  readonly clock: Clock;
  readonly rows: Rows;
  readonly timers: Pick<Timers, 'anyFor' | 'requireRoom'>;
  /** An id that the cluster has never used. */
  readonly newId: () => string;
}

/** A state's row starts with its version and these flags. Then come its inline timer, its last event's time, its outlines, itself and any fields of `state()` that it is without. */
const Flag = { time: 1, collections: 2, inlineTimer: inlineFlag, span: 8 } as const;

/** For any state's use, between calls into the app's code. */
const shared = new Reader(Buffer.alloc(0));

export function stateRowName(unit: string, key: string): string {
  return unit + separator + key;
}

/** One unit's state for one key, for the length of a turn. Read when first used, so a throw leaves nothing to undo. */
export class KeyedState {
  readonly unit: UnitDefinition;
  /** The turn's next one. */
  next: KeyedState | undefined;
  readonly #key: string;
  readonly #slot: number;
  readonly #source: StateSource;
  #isSought = false;
  #isRead = false;
  /** Holds the row, if there is one. */
  #stored: Buffer | undefined;
  #storedStart = 0;
  #storedEnd = 0;
  #storedOutlines: readonly Outline[] | undefined;
  #lastEventMs: number | undefined;
  #inlineTimer: InlineTimer | undefined;
  #exists = false;
  #wasSteady = false;
  #state: unknown;
  /** The fields that its row says were deleted. */
  #deleted: readonly string[] | undefined;

  constructor(unit: UnitDefinition, slot: number, key: string, source: StateSource) {
    this.unit = unit;
    this.#key = key;
    this.#slot = slot;
    this.#source = source;
  }

  get name(): string {
    return stateRowName(this.unit.name, this.#key);
  }

  /** Finds its row, and leaves it unread. Nothing else may write the row from now until the turn has ended. */
  seek(): this {
    if (this.unit.state && this.#source.rows.peekState(this.#slot, this.unit.name, this.#key, shared)) {
      this.#stored = shared.buffer;
      this.#storedStart = shared.at;
      this.#storedEnd = shared.end;
    }
    this.#isSought = true;
    return this;
  }

  /** Whether the key has a state. One that has been idle for too long is as good as cleared. */
  exists(): boolean {
    if (this.#isRead) return this.#exists;
    if (!this.#isSought) this.seek();
    if (this.#stored) this.#read(shared.over(this.#stored, this.#storedStart, this.#storedEnd));
    this.#isRead = true;
    return this.#exists;
  }

  get state(): unknown {
    if (!this.exists() && this.unit.defaults) this.state = this.unit.defaults.make();
    return this.#state;
  }

  set state(state: unknown) {
    if (!this.unit.state) throw new TypeError('the unit has no state; give it a `state` option');
    this.exists();
    this.#exists = true;
    this.#state = state;
  }

  /** Only a key that has a state can have one. */
  get inlineTimer(): InlineTimer | undefined {
    return this.exists() ? this.#inlineTimer : undefined;
  }

  set inlineTimer(inlineTimer: InlineTimer | undefined) {
    if (this.exists()) this.#inlineTimer = inlineTimer;
  }

  clear(): void {
    this.exists();
    this.#exists = false;
    this.#state = undefined;
    this.#deleted = undefined;
    this.#inlineTimer = undefined;
  }

  /** Takes the state from this row. If that throws, the state stays unread, and the row untouched. */
  read(stored: Buffer): void {
    this.#stored = stored;
    this.#storedEnd = stored.length;
    this.#isSought = true;
    this.exists();
  }

  /** For a repair, which clears or sets it next. Gives the state, or nothing if there is none or it cannot be read. */
  readToReplace(): unknown {
    try {
      return this.exists() ? this.#state : undefined;
    } catch (error) {
      // Without the row, its collections and its timer are not known.
      if (!this.#stored) throw error;
      this.#isRead = true;
      this.#exists = true;
      return undefined;
    }
  }

  /** The state in this row, whether it is idle or not. For indexes, which use this `KeyedState` for nothing else. */
  decode(stored: Buffer, start: number, end: number): unknown {
    const row = shared.over(stored, start, end);
    return this.#decoded(row, this.#readKnownHead(row));
  }

  /** Of the row that was read, if its unit had `idleMs` when it was written. */
  get lastEventMs(): number | undefined {
    return this.#lastEventMs;
  }

  /** Any unit's row as it is: its version, and its state without collections. */
  peek(stored: Buffer, codec?: StateCodec): { version: number; state(): unknown } {
    const reader = new Reader(stored);
    return { version: this.#readHead(reader), state: () => (codec ? codec.read(reader) : reader.value()) };
  }

  /** What a row of a snapshot says before its state. This object is of no further use. */
  savedHead(row: Buffer): { lastEventMs: number | undefined; outlines: readonly Outline[] | undefined } {
    this.#readHead(new Reader(row));
    return { lastEventMs: this.#lastEventMs, outlines: this.#storedOutlines };
  }

  /** The state in such a row, however long it has been idle. Its collections' entries are now under these ids. */
  savedState(row: Buffer, ids: readonly string[]): unknown {
    const reader = new Reader(row);
    const version = this.#readKnownHead(reader);
    this.#storedOutlines = this.#storedOutlines?.map((outline, at) => outline.with(1, ids[at]!) as Outline);
    return this.#decoded(reader, version);
  }

  /** Reads the row only if it has been idle for too long, so that staging it deletes it. */
  readIfIdle(stored: Buffer): boolean {
    if (this.#readHead(new Reader(stored)) > this.unit.version || !this.#isIdle()) return false;
    this.read(stored);
    return true;
  }

  /** Stages whatever differs from what is stored. */
  stage(staging: Staging): void {
    if (!this.#isRead) return;
    let outlines: Outline[] | undefined;
    if (this.#exists) outlines = this.#stageState(staging);
    else if (this.#stored) staging.delete(Table.state, this.name);
    if (!this.#storedOutlines) return;
    for (const stored of this.#storedOutlines) {
      const id = stored[1];
      if (!outlines?.some((kept) => kept[1] === id)) staging.put(Table.trash, id, staging.writer.length);
    }
  }

  #readKnownHead(row: Reader): number {
    const version = this.#readHead(row);
    if (version > this.unit.version) {
      throw new Error(`its state has version ${version}, and this code only knows version ${this.unit.version}`);
    }
    return version;
  }

  #read(row: Reader): void {
    const version = this.#readKnownHead(row);
    if (this.#isIdle()) return;
    this.#state = this.#decoded(row, version);
    this.#wasSteady = this.unit.isSteady?.(this.#state as never) === true;
    this.#exists = true;
  }

  #decoded(row: Reader, version: number): unknown {
    const state = this.unit.codec ? this.unit.codec.read(row) : row.value();
    this.#deleted = row.done ? undefined : row.value<string[]>();
    return this.unit.defaults?.fill(this.#migrated(state, version), this.#deleted);
  }

  #stageState(staging: Staging): Outline[] | undefined {
    const { writer } = staging;
    const source = this.#source;
    let state = this.#state;
    let outlines: Outline[] | undefined;
    if (holdsCollections(state)) [state, outlines] = stageCollections(state, staging, source.newId);
    const { idleMs, idleSince } = this.unit;
    const sinceMs =
      idleMs === undefined ? undefined : idleSince ? idleSince(this.#state as never) : source.clock.wall();
    const timed = sinceMs !== undefined;
    const start = writer.length;
    const flags =
      (timed ? Flag.time : 0) | (outlines ? Flag.collections : 0) | (this.#inlineTimer ? Flag.inlineTimer : 0);
    writer.uint(this.unit.version * Flag.span + flags);
    if (this.#inlineTimer) writeInlineTimer(writer, this.#inlineTimer);
    if (timed) writer.f64(sinceMs);
    if (outlines) writer.value(outlines, 'state', limits.stateBytes);
    if (this.unit.codec) this.unit.codec.write(writer, state as never);
    else writer.value(state, 'state', limits.stateBytes);
    const deleted = this.unit.defaults!.lackedBy(this.#state, this.#deleted);
    if (deleted) writer.value(deleted, 'state', limits.stateBytes);
    const stored = this.#stored;
    if (!stored || !staging.dropIfSame(start, stored, this.#storedStart, this.#storedEnd)) {
      staging.putState(this.unit.name, this.#key, start, this.#wasSteady && this.unit.isSteady!(this.#state as never));
    }
    return outlines;
  }

  /** Returns the state's version. */
  #readHead(reader: Reader): number {
    const head = reader.uint();
    if (head & Flag.inlineTimer) this.#inlineTimer = readInlineTimer(reader);
    if (head & Flag.time) this.#lastEventMs = reader.f64();
    if (head & Flag.collections) this.#storedOutlines = reader.value<Outline[]>();
    return Math.floor(head / Flag.span);
  }

  #isIdle(): boolean {
    const { idleMs } = this.unit;
    if (idleMs === undefined || this.#lastEventMs === undefined) return false;
    return earliestWall(this.#source.clock) >= this.#lastEventMs + idleMs && !this.#source.timers.anyFor(this.name);
  }

  #migrated(state: unknown, version: number): unknown {
    if (this.#storedOutlines) {
      restoreCollections(state as Record<string, unknown>, this.#storedOutlines, this.#source.rows, this.#slot);
    }
    if (version === this.unit.version) return state;
    if (!this.unit.migrate) throw new Error(`its state has version ${version}, and the unit has no migrate function`);
    const migrated = this.unit.migrate(state, version);
    if (migrated === undefined) throw new Error(`migrate returned nothing for a state of version ${version}`);
    return migrated;
  }
}
