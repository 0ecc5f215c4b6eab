import { basename, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { SlotmeshError } from '../../base/errors.ts';
import { limits } from '../../base/limits.ts';
import { checkFormat, contentOf, type RecordFormat } from '../content.ts';
import type { ReadOptions, Source, SourceRecord } from '../source.ts';
import { type Generation, generationAt, generationsOf, layoutOf } from './generations.ts';
import { bytesAt, type FilePosition, holds, markBytesMax, markOf, positionAfter } from './position.ts';
import { notNow, type Opened, resume } from './resume.ts';

export interface FileSourceOptions {
  readonly path: string;
  /** Of each line. By default `json` for `.ndjson` and `.jsonl`, and otherwise `text`. */
  readonly format?: RecordFormat | undefined;
}

type LineRecord = SourceRecord<FilePosition>;

/** Polling, unlike watching, works on every file system. */
const pollMs = 100;
/** A writer goes on with a renamed file until it reopens its path, so the file must be still for this long. */
const stillMs = 1000;
const readBytesMax = limits.eventBytes;
const lineFeed = 10;
const carriageReturn = 13;

/**
 * Follows a file of lines from its start, through rotation by renaming, or by copying and truncating.
 *
 * @example
 * fileSource({ path: '/var/log/nginx/access.log' });
 */
export function fileSource(options: FileSourceOptions): Source<FilePosition> {
  const path = resolve(options.path);
  if (/\.(gz|csv|tsv)$/i.test(path) && (!options.format || path.endsWith('.gz'))) {
    throw new SlotmeshError(
      'BAD_INPUT',
      `${path}: only plain lines and NDJSON can be followed; load it with "slotmesh send"`,
    );
  }
  const { format = /\.(ndjson|jsonl)$/i.test(path) ? 'json' : 'text' } = options;
  checkFormat(format);
  return { origin: `the file ${path}`, read: (after, reading) => new Follower(path, format, reading).read(after) };
}

class Follower {
  readonly #path: string;
  readonly #format: RecordFormat;
  readonly #options: ReadOptions;

  constructor(path: string, format: RecordFormat, options: ReadOptions) {
    this.#path = path;
    this.#format = format;
    this.#options = options;
  }

  async *read(after: FilePosition | undefined): AsyncGenerator<LineRecord> {
    let position = after ?? (await this.#firstPosition());
    if (!after) yield { position };
    for (;;) {
      const generations = await generationsOf(this.#path);
      const found = await resume(generations, position);
      const isSettled = layoutOf(await generationsOf(this.#path)) === layoutOf(generations);
      if (found !== notNow && 'file' in found) {
        try {
          const end = isSettled ? yield* this.#readGeneration(found, layoutOf(generations)) : undefined;
          if (end === 'all-read') return;
          position = end ?? position;
        } finally {
          await found.file.close();
        }
      } else if (found !== notNow && isSettled) {
        const gap = `the file was truncated or replaced, and no rotated file has its line ${position.line}; any lines after that are lost`;
        position = found.afterLoss;
        yield { position, gap };
      } else if (isSettled && !this.#options.follow) return;
      else await this.#pause();
    }
  }

  /** What was rotated before the source first ran is not its to read. */
  async #firstPosition(): Promise<FilePosition> {
    const generations = await generationsOf(this.#path);
    if (!generations.at(-1)?.isLive)
      throw new SlotmeshError(this.#options.follow ? 'NOT_FOUND' : 'BAD_INPUT', `${this.#path} does not exist`);
    return positionAfter(generations.at(-2)?.modifiedMs ?? 0);
  }

  /** Ends when the generation is finished or truncated, with the position reached, if it has one in this generation. */
  async *#readGeneration(
    opened: Opened,
    layout: string,
  ): AsyncGenerator<LineRecord, FilePosition | 'all-read' | undefined> {
    const { file, generation } = opened;
    let { position } = opened;
    let [knownSize, grewMs] = [-1, 0];
    for (;;) {
      const { size, mtimeMs } = await file.stat();
      const modifiedMs = generation.path.endsWith('.gz') ? generation.modifiedMs : mtimeMs;
      const hasGrown = size !== knownSize;
      if (hasGrown) [knownSize, grewMs] = [size, Math.min(Date.now(), modifiedMs)];
      const bytes = await bytesAt(file, position.offset, Math.min(Math.max(size - position.offset, 0), readBytesMax));
      // Checked after the read: bytes from a file that was truncated and has grown again must not be used. At its
      // start a file has no marks yet, and only the folder can show a rotation.
      if (position.offset === 0 && layoutOf(await generationsOf(this.#path)) !== layout) return undefined;
      if (!(await holds(file, position))) return position;
      const isRotated = (await generationAt(this.#path, true))?.inode !== generation.inode;
      const isReplaced = isRotated && hasSuccessor(await generationsOf(this.#path), generation.inode, modifiedMs);
      const isFinished = isReplaced && bytes.length < readBytesMax && !hasGrown && Date.now() - grewMs >= stillMs;
      const before = position;
      for (const record of this.#linesOf(bytes, { ...position, modifiedMs }, isFinished, generation)) {
        position = record.position;
        yield record;
      }
      if (isFinished) {
        position = { ...position, modifiedMs, isFinished };
        yield { position };
        return position;
      }
      if (position !== before || hasGrown) continue;
      if (!this.#options.follow && !isReplaced) return 'all-read';
      await this.#pause();
    }
  }

  /** A last line without its line break is left for later, unless the generation is finished. */
  *#linesOf(bytes: Buffer, from: FilePosition, isFinished: boolean, { path }: Generation): Generator<LineRecord> {
    let { line, head, isInLongLine } = from;
    for (let start = 0, end = 0; start < bytes.length; start = end) {
      const breakAt = bytes.indexOf(lineFeed, start);
      const isTooLong = breakAt < 0 && bytes.length - start === readBytesMax;
      if (breakAt < 0 && !isTooLong && !isFinished) return;
      end = breakAt < 0 ? bytes.length : breakAt + 1;
      if (from.offset + start === 0) head = markOf(bytes.subarray(0, Math.min(end, markBytesMax)));
      const tail = markOf(bytes.subarray(Math.max(end - markBytesMax, 0), end));
      const isRest = isInLongLine;
      isInLongLine = isTooLong;
      if (!isRest) line++;
      const position = { ...from, offset: from.offset + end, line, head, tail, isInLongLine };
      const place = `${basename(path)} line ${line}`;
      const text = bytes.subarray(start, breakAt < 0 ? end : breakAt - Number(bytes[breakAt - 1] === carriageReturn));
      if (isRest || (this.#format === 'json' && text.length === 0)) yield { position };
      else if (isTooLong) yield { position, place, problem: `it is longer than the limit of ${readBytesMax} bytes` };
      else yield { position, place, ...contentOf(text, this.#format) };
    }
  }

  #pause(): Promise<void> {
    return sleep(pollMs, undefined, { signal: this.#options.signal });
  }
}

/** Whether the writer has moved on: a later generation has something in it. */
function hasSuccessor(generations: readonly Generation[], inode: string, modifiedMs: number): boolean {
  const index = generations.findIndex((generation) => generation.inode === inode);
  const later =
    index < 0
      ? generations.filter((other) => other.isLive || other.modifiedMs > modifiedMs)
      : generations.slice(index + 1);
  return later.some(({ size }) => size > 0);
}
