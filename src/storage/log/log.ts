import { encode } from '../../base/codec.ts';
import { SlotmeshError } from '../../base/errors.ts';
import type { Cancel, World } from '../../base/world.ts';
import type { Breaker } from '../breaker.ts';
import type { Position, RowId } from '../contract.ts';
import { type Disk, type DiskFile, syncFile } from '../disk.ts';
import type { RecordLog } from '../logged-storage.ts';
import type { PositionList } from '../positions.ts';
import type { StorageSizes } from '../sizes.ts';
import type { Mark } from '../small-files.ts';
import { frameOf } from './frame.ts';
import { readChanges } from './history.ts';
import { type Segment, type SegmentHeader, segmentName } from './segment.ts';

export interface LogParts {
  readonly disk: Disk;
  readonly copy: string;
  readonly mark: Mark;
  /** Those on disk, oldest first. */
  readonly segments: Segment[];
  readonly breaker: Breaker;
  readonly sizes: StorageSizes;
  readonly world: Pick<World, 'clock' | 'log'>;
  positions(): PositionList;
}

/** Frames that are written and synced together. */
interface Group {
  readonly segment: Segment;
  readonly at: number;
  readonly frames: Buffer[];
  bytes: number;
  readonly waiting: (() => void)[];
}

/** For this long after a sync, a power cut may take the mark back, and damage past it would pass for a torn tail. */
const markSyncMs = 1000;

/** Past this size a write takes longer than recording the file's new size, and padding would only double it. */
const paddedWriteBytesMax = 16 * 1024;

/** Every start and every checkpoint begins a segment, so their size alone does not bound their number. */
export const segmentsMax = 64;

/** Writes records in groups: all that arrives during one sync shares the next. Call `roll` before the first. */
export class Log implements RecordLog {
  readonly #parts: LogParts;
  readonly #segments: Segment[];
  readonly #padding: Buffer;
  /** Not yet synced. While `#isBusy`, the first is on its way and takes no more frames. */
  readonly #groups: Group[] = [];
  #isBusy = false;
  #isScheduled = false;
  /** Callbacks whose group is synced; one that asks for a sync queues behind the others. */
  #ready: (() => void)[] | undefined;
  #file: DiskFile | undefined;
  #fileBytes = 0;
  #cancelMarkSync: Cancel | undefined;
  #markSync: Promise<unknown> | undefined;
  #onIdle: (() => void) | undefined;

  constructor(parts: LogParts) {
    this.#parts = parts;
    this.#segments = parts.segments;
    this.#padding = Buffer.alloc(parts.sizes.paddingBytes);
  }

  append(record: Buffer): void {
    this.#queue(record);
    if (this.#segments.at(-1)!.bytes >= this.#parts.sizes.segmentBytes) this.roll();
  }

  sync(done: () => void): void {
    if (this.#parts.breaker.error) return;
    const waiting = this.#groups.at(-1)?.waiting ?? this.#ready;
    if (waiting) waiting.push(done);
    else done();
  }

  roll(): number {
    const previous = this.#segments.at(-1);
    const number = (previous?.number ?? 0) + 1;
    const { copy, positions } = this.#parts;
    const header: SegmentHeader = { copy, number, previousBytes: previous?.bytes ?? 0, positions: positions() };
    this.#segments.push({ number, bytes: 0 });
    this.#queue(frameOf(encode(header)));
    return number;
  }

  async release(needed: number, keepsHistory: boolean): Promise<void> {
    const segments = this.#segments;
    const retainedBytes = keepsHistory ? this.#parts.sizes.retainedLogBytes : 0;
    let bytes = segments.reduce((sum, segment) => sum + segment.bytes, 0);
    while (segments[0]!.number < needed && (bytes > retainedBytes || segments.length > segmentsMax)) {
      const oldest = segments.shift()!;
      bytes -= oldest.bytes;
      await this.#parts.disk.remove(segmentName(oldest.number));
    }
    if (!keepsHistory) await this.#parts.disk.syncFolder();
  }

  async changedSince(positions: ReadonlyMap<number, Position>): Promise<Map<number, RowId[]>> {
    const { breaker, disk, sizes, world } = this.#parts;
    const segments = this.#segments.map((segment) => ({ ...segment }));
    await breaker.until((done) => this.sync(done));
    try {
      return await readChanges(disk, segments, positions, sizes.changesBytes);
    } catch (error) {
      if (!(error instanceof SlotmeshError)) throw error;
      // Nothing is lost that the store or memory does not hold, and a full copy needs no history.
      world.log.warn({ error: error.message }, 'the log cannot be read back, so slots will be copied whole');
      return new Map();
    }
  }

  /** Call it after the breaker has stopped. */
  async close(): Promise<void> {
    if (this.#isBusy) await new Promise<void>((resolve) => (this.#onIdle = resolve));
    this.#cancelMarkSync?.();
    await Promise.allSettled([this.#markSync, this.#parts.mark.sync()]);
    await Promise.all([this.#file?.close(), this.#parts.mark.close()]);
  }

  #queue(frame: Buffer): void {
    if (this.#parts.breaker.error) return;
    const segment = this.#segments.at(-1)!;
    let group = this.#groups.at(-1);
    if (group?.segment !== segment || (this.#isBusy && this.#groups.length === 1)) {
      group = { segment, at: segment.bytes, frames: [], bytes: 0, waiting: [] };
      this.#groups.push(group);
    }
    group.frames.push(frame);
    group.bytes += frame.length;
    segment.bytes += frame.length;
    this.#flushSoon();
  }

  /** At the end of the turn, so that the records of this node's own batch and of other owners share a sync. */
  #flushSoon(): void {
    if (this.#isBusy || this.#isScheduled || this.#groups.length === 0) return;
    this.#isScheduled = true;
    this.#parts.world.clock.soon(() => {
      this.#isScheduled = false;
      this.#flush();
    });
  }

  #flush(): void {
    const group = this.#groups[0];
    if (!group || this.#isBusy || this.#parts.breaker.error) return;
    this.#isBusy = true;
    const finish = (error?: unknown): void => this.#finish(group, error);
    if (group.at === 0) {
      this.#startSegment(group).then(finish, finish);
      return;
    }
    try {
      this.#write(group).sync(finish);
    } catch (error) {
      // Not from within the caller's own call, which may be halfway through a batch.
      this.#parts.world.clock.soon(() => finish(error));
    }
  }

  #write({ frames, at, bytes }: Group): DiskFile {
    if (at + bytes > this.#fileBytes) {
      const isPadded = bytes <= paddedWriteBytesMax;
      if (isPadded) frames.push(this.#padding);
      this.#fileBytes = at + bytes + (isPadded ? this.#padding.length : 0);
    }
    this.#file!.write(frames, at);
    return this.#file!;
  }

  async #startSegment(group: Group): Promise<void> {
    const { disk, mark } = this.#parts;
    const previous = this.#file;
    this.#file = undefined;
    await previous?.close();
    this.#file = await disk.open(segmentName(group.segment.number), 'forLog');
    this.#fileBytes = 0;
    await syncFile(this.#write(group));
    await disk.syncFolder();
    // From here on the segment is missed if it vanishes.
    mark.write({ segment: group.segment.number, bytes: group.bytes });
    await mark.sync();
  }

  #finish(group: Group, error: unknown): void {
    const { breaker } = this.#parts;
    this.#isBusy = false;
    if (error) breaker.trip(error);
    else if (!breaker.error) this.#mark(group);
    this.#onIdle?.();
    if (breaker.error) return;
    this.#groups.shift();
    this.#ready = group.waiting;
    this.#flushSoon();
    try {
      for (const done of group.waiting) if (!breaker.error) done();
    } finally {
      this.#ready = undefined;
    }
  }

  #mark({ segment, at, bytes }: Group): void {
    const { mark, breaker, world } = this.#parts;
    try {
      mark.write({ segment: segment.number, bytes: at + bytes });
    } catch (error) {
      breaker.trip(error);
    }
    this.#cancelMarkSync ??= world.clock.after(markSyncMs, () => {
      this.#cancelMarkSync = undefined;
      this.#markSync = mark.sync().catch((error: unknown) => breaker.trip(error));
    });
  }
}
