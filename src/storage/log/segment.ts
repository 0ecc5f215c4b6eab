// The log is a run of numbered files. Each is a header and then records, all of them frames.
import { decode } from '../../base/codec.ts';
import { type Disk, type DiskFile, damaged } from '../disk.ts';
import type { PositionList } from '../positions.ts';
import { bodyOf, frameBytes } from './frame.ts';

export interface SegmentHeader {
  readonly copy: string;
  readonly number: number;
  /** Where the segment before this one ends. It was synced that far before this one was made. */
  readonly previousBytes: number;
  /** As they stood before the first record. */
  readonly positions: PositionList;
}

export interface Segment {
  readonly number: number;
  bytes: number;
}

/** Records in one read are handled without a pause, so this bounds how long the event loop waits. */
const readBytes = 256 * 1024;

export function segmentName(number: number): string {
  return `${String(number).padStart(10, '0')}.log`;
}

export async function listSegments(disk: Disk): Promise<number[]> {
  return segmentsIn(await disk.list());
}

export function segmentsIn(names: readonly string[]): number[] {
  return names
    .filter((name) => /^\d{10}\.log$/.test(name))
    .map((name) => Number.parseInt(name, 10))
    .sort((a, b) => a - b);
}

/** Reads a segment's frames in order. */
export class SegmentReader {
  readonly file: DiskFile;
  readonly path: string;
  /** The end of the last sound frame that was read. */
  at = 0;
  #buffer: Buffer = Buffer.alloc(0);
  #fileBytes = 0;

  private constructor(file: DiskFile, path: string) {
    this.file = file;
    this.path = path;
  }

  static async open(disk: Disk, number: number): Promise<SegmentReader> {
    return new SegmentReader(await disk.open(segmentName(number)), disk.pathOf(segmentName(number)));
  }

  /** Nothing if it is torn or damaged. */
  async header(): Promise<SegmentHeader | undefined> {
    this.#fileBytes = await this.file.size();
    const frame = await this.#next(this.#fileBytes);
    return frame && decode<SegmentHeader>(bodyOf(frame)!);
  }

  /** After `header`, reads all the rest at once, so that `records` has nothing to wait for. */
  async fetchRest(): Promise<void> {
    this.#buffer = await this.file.read(this.at, this.#fileBytes - this.at);
  }

  /** Reads as far as `end` or the first frame that is not sound, which must not come before `soundBytes`. */
  async records(end: number, soundBytes: number, use: (record: Buffer) => void): Promise<void> {
    const limit = Math.min(end, await this.file.size());
    for (let frame = await this.#next(limit); frame; frame = this.#take(limit) ?? (await this.#next(limit))) use(frame);
    // Even an empty view would keep all that was read.
    this.#buffer = Buffer.alloc(0);
    if (this.at < soundBytes) throw damaged(this.path, `is damaged or cut short at byte ${this.at}`);
  }

  async #next(limit: number): Promise<Buffer | undefined> {
    // The first read may bring no more than the frame's head, which says how much is missing.
    for (let needed = frameBytes(this.#buffer); needed > this.#buffer.length; needed = frameBytes(this.#buffer)) {
      if (this.at + needed > limit) return undefined;
      this.#buffer = await this.file.read(this.at, Math.min(Math.max(needed, readBytes), limit - this.at));
      if (this.#buffer.length < needed) return undefined;
    }
    return this.#take(limit);
  }

  #take(limit: number): Buffer | undefined {
    const size = frameBytes(this.#buffer);
    if (this.at + size > limit || !bodyOf(this.#buffer)) return undefined;
    const frame = this.#buffer.subarray(0, size);
    this.#buffer = this.#buffer.subarray(size);
    this.at += size;
    return frame;
  }
}
