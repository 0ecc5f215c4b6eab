import { type FileHandle, stat } from 'node:fs/promises';
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { SlotmeshError } from '../../base/errors.ts';
import { lookForEnd } from '../caught-up.ts';
import { checkFormat, type RecordFormat } from '../content.ts';
import { checkDateOrder, type DateOrder } from '../files/dates.ts';
import { Encoding } from '../files/encoding.ts';
import { formatByName } from '../files/index.ts';
import { jsonLineReader, type LineReader, lackedByText, readTextLine, refuseDocument } from '../files/line-records.ts';
import { badFile } from '../files/records.ts';
import { type Shape, shapeOf } from '../files/schema.ts';
import { isCompressed } from '../files/source.ts';
import type { ReadOptions, Source } from '../source.ts';
import { type Generation, isPacked, Moved, openGeneration } from './contents.ts';
import { inodeAt, type Listing, listGenerations } from './generations.ts';
import { type FilePosition, leadBytesMax } from './position.ts';
import { type LineRecord, readBlock, readBytesMax, recordsIn } from './records.ts';
import { firstPosition, generationsOf, hasSuccessor, lossAfter, resume } from './resume.ts';

export interface FileSourceOptions {
  readonly path: string;
  /** Of each line. By default `json` for `.ndjson`, `.jsonl` and `.json`, and otherwise `text`. */
  readonly format?: RecordFormat | undefined;
  /** Of a file with no byte order mark. UTF-8 by default. */
  readonly encoding?: string | undefined;
  /** Of JSON's dates that do not show it, such as `04.03.2024`. */
  readonly dateOrder?: DateOrder | undefined;
  /** A further folder in which to look for rotated files, such as logrotate's `olddir`. */
  readonly rotatedDir?: string | undefined;
}

interface Settings {
  readonly path: string;
  readonly format: RecordFormat;
  readonly encoding: Encoding;
  readonly dateOrder: DateOrder | undefined;
  readonly rotatedDir: string | undefined;
}

/** Polling, unlike watching, works on every file system. */
const pollMs = 100;
/**
 * A writer goes on with a renamed file until it reopens its path, and may write a line in parts. So a file must be
 * still for this long before its end is believed.
 */
const stillMs = 1000;

/**
 * Follows a file of lines from its start, through rotation by renaming, or by copying and truncating.
 *
 * @example
 * fileSource({ path: '/var/log/nginx/access.log' });
 */
export function fileSource(options: FileSourceOptions): Source<FilePosition> {
  const path = resolve(options.path);
  const named = formatByName(path);
  if (isCompressed(path) || (named === 'csv' && !options.format)) {
    throw badFile(path, 'only plain lines and NDJSON can be followed; load it with "slotmesh send"');
  }
  const { format = named ? 'json' : 'text', dateOrder } = options;
  checkFormat(format);
  checkDateOrder(dateOrder);
  const rotatedDir = options.rotatedDir === undefined ? undefined : resolve(options.rotatedDir);
  const settings = { path, format, dateOrder, rotatedDir, encoding: new Encoding(options.encoding) };
  return {
    origin: `the file ${path}`,
    tellsCaughtUp: true,
    read: (after, reading) => new Follower(settings, reading).read(after),
  };
}

class Follower {
  readonly #settings: Settings;
  readonly #options: ReadOptions;
  readonly #shape: Shape;
  #readLine: LineReader;

  constructor(settings: Settings, options: ReadOptions) {
    this.#settings = settings;
    this.#options = options;
    this.#shape = shapeOf(options.jsonSchema);
    this.#readLine = settings.format === 'json' ? jsonLineReader(this.#shape, settings.dateOrder) : readTextLine;
  }

  async *read(after: FilePosition | undefined): AsyncGenerator<LineRecord> {
    await this.#check();
    if (!after?.offset) this.#checkFirstLine();
    let position = after;
    for (;;) {
      const found = await this.#settled(position, async (listing) => {
        const generations = await generationsOf(listing);
        const step = position && (await resume(generations, position));
        return { ...generations, step, layout: listing.layout };
      });
      if (!found) await this.#pause();
      else if (!position) {
        const code = this.#options.follow ? 'NOT_FOUND' : 'BAD_INPUT';
        if (!found.live) throw new SlotmeshError(code, `${this.#settings.path} does not exist`);
        position = firstPosition(found.rotated, found.live);
        yield { position };
      } else if (!found.step) {
        if (this.#options.follow) await this.#pause();
        else {
          // The position stays, since the file may only be away, on a disk that is not mounted.
          if (position.offset > 0 && !position.isFinished) yield { position, gap: lossAfter(position) };
          return;
        }
      } else if ('gap' in found.step) {
        position = found.step.position;
        yield found.step;
      } else {
        const file = await unlessMoved(openGeneration(found.step.generation));
        if (!file) continue;
        try {
          const end = yield* this.#readGeneration(file, found.step.generation, found.step.position, found.layout);
          if (end === 'all-read') return;
          position = end;
        } finally {
          await file.close();
        }
      }
    }
  }

  /** Mistakes that would have every line rejected, or rotated ones lost. */
  async #check(): Promise<void> {
    const { path, format, rotatedDir } = this.#settings;
    const lacking = format === 'text' && lackedByText(this.#shape);
    if (lacking)
      throw badFile(path, `is read as lines, each { text }, but the event needs "${lacking}"; pass --format json`);
    if (rotatedDir !== undefined && !(await stat(rotatedDir).catch(() => undefined))?.isDirectory()) {
      throw new SlotmeshError(
        'BAD_SETTING',
        `--rotated-dir: ${rotatedDir} is not a folder; check the path, or make it`,
      );
    }
  }

  /** Only a source that has read nothing refuses a JSON document: later on, a line like that is one bad record. */
  #checkFirstLine(): void {
    const { path, format } = this.#settings;
    if (format !== 'json') return;
    const readLine = this.#readLine;
    let isFirst = true;
    this.#readLine = (line) => {
      if (isFirst) refuseDocument(path, line.text, this.#shape, 'load it with "slotmesh send"');
      isFirst = false;
      return readLine(line);
    };
  }

  /** What `look` makes of the generations, unless a rotation was under way meanwhile. */
  async #settled<Result>(
    position: FilePosition | undefined,
    look: (listing: Listing) => Promise<Result>,
  ): Promise<Result | undefined> {
    const listing = await this.#list(position);
    const result = listing.isRotating ? undefined : await unlessMoved(look(listing));
    return (await this.#list(position)).layout === listing.layout ? result : undefined;
  }

  #list(position: FilePosition | undefined): Promise<Listing> {
    return listGenerations(this.#settings.path, this.#settings.rotatedDir, position?.base);
  }

  /** Ends with the position reached when the generation is finished, or may have been truncated. */
  async *#readGeneration(
    file: FileHandle,
    generation: Generation,
    from: FilePosition,
    layout: string,
  ): AsyncGenerator<LineRecord, FilePosition | 'all-read'> {
    const { path, encoding: stated } = this.#settings;
    const { follow } = this.#options;
    const sizeAtFirst = (await file.stat()).size;
    let position = from;
    let [textAt, knownSize, grewMs] = [generation.start, -1, 0];
    let successor = { layout: '', exists: false };
    for (;;) {
      const tellCaughtUp = lookForEnd(this.#options);
      const { size, mtimeMs } = await file.stat();
      const hasGrown = size !== knownSize;
      if (hasGrown) [knownSize, grewMs] = [size, isPacked(generation) ? 0 : Math.min(Date.now(), mtimeMs)];
      const block = await readBlock(file, generation.path, stated, position, { textAt, size });
      if (!block) return position;
      textAt = block.start;
      const liveInode = await inodeAt(path);
      const isRotated = liveInode !== generation.inode;
      // Near its start a file has few marks, and only the folder can show that it was copied and truncated.
      const isNearStart = position.offset - textAt < leadBytesMax;
      if (!isRotated && isNearStart && (await this.#list(position)).layout !== layout) return position;

      const isAtEnd = block.bytes.length < readBytesMax;
      if (isRotated && isAtEnd && !hasGrown) {
        const check = async (listing: Listing): Promise<typeof successor> =>
          listing.layout === successor.layout
            ? successor
            : { layout: listing.layout, exists: await hasSuccessor(listing, position) };
        const checked = await this.#settled(position, check);
        if (!checked) {
          await this.#pause();
          continue;
        }
        successor = checked;
      }
      const isStill = isAtEnd && !hasGrown && Date.now() - grewMs >= stillMs;
      const isFinished = isStill && isRotated && successor.exists;
      const reached = position;
      for (const record of recordsIn(block, position, this.#readLine, isFinished || (isStill && !follow))) {
        position = record.position;
        yield record;
      }
      if (isFinished) {
        position = { ...position, isFinished };
        yield { position };
        return position;
      }
      // A run to the end stops at what was there at first, or a busy writer would keep it for ever.
      const isLast = !isRotated || (isAtEnd && !hasGrown && !successor.exists);
      if (!follow && isLast && (isStill || Math.max(position.offset, textAt) >= sizeAtFirst)) return 'all-read';
      // Nothing is known of a path that is missing: its file may be growing elsewhere.
      if (isLast && isAtEnd && liveInode !== undefined) tellCaughtUp();
      if (position === reached && !hasGrown) await this.#pause();
    }
  }

  #pause(): Promise<void> {
    return sleep(pollMs, undefined, { signal: this.#options.signal });
  }
}

async function unlessMoved<Result>(work: Promise<Result>): Promise<Result | undefined> {
  try {
    return await work;
  } catch (error) {
    if (error instanceof Moved) return undefined;
    throw error;
  }
}
