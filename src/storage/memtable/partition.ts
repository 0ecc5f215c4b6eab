import { areSameBytes, copyBytes, copyInto, quickHash, viewOf } from '../../base/bytes.ts';
import type { Reader } from '../../base/reader.ts';
import type { RowCursor } from '../log/record.ts';
import { endOf, headBytesMax, nameStartOf, roomOf, State, stateOf, valueStartOf, writeHead } from './packed-row.ts';

/** How full the index may get. Its entries are small, so a long probe stays within a line or two of the cache. */
const loadMax = 0.8;
/** Lets a small partition whose rows come and go, as a mailbox's do, last a while between rebuilds. */
const spareRowsMax = 32;
const firstSpareBytes = 64;
/** The most room that a row gets to grow into. The last row gives back any more that it leaves unused. */
const slackBytesMax = State.unusedMax >> 1;
const prefixBytesMax = 64;
/** What a partition's objects take on the heap. */
const objectBytes = 400;
/** Large rows fill the buffers on their way to disk too, and gain the least by staying, so their bytes count for more. */
const smallRowBytes = 128;
const largeRowSurcharge = 2;
const cacheLineBytes = 64;
const foreseenBytesMax = 16 * cacheLineBytes;
const foreseen = new Uint8Array(1);
/** For tidy images, which are only copied from. Buffers that come and go make V8 collect its whole heap. */
const scratch = Buffer.allocUnsafeSlow(128 * 1024);

/**
 * The rows of one table of one slot, as a hash table in a buffer of fixed size: an index, and then the partition's image.
 * The image is the prefix that all names share, after its length, and the rows without that prefix.
 *
 * A write makes no object, and overwrites in place where the value fits. A full partition is replaced by a `rebuilt` one.
 */
export class MemtablePartition {
  readonly view: DataView;
  /** The memory that it is charged for. */
  readonly bytes: number;
  /** What it takes of that itself, without the surcharge for large rows. */
  readonly heldBytes: number;
  /** Where the rows start and end. */
  readonly start: number;
  end: number;
  /** Lookups and overwrites of late. A backup's partitions have no lookups, so they are the first to spill. */
  uses: number;
  /** Whether it may be written without a word to its memtable. */
  isOpen: boolean;

  readonly #bytes: Buffer;
  readonly #seed: number;
  readonly #prefixStart: number;
  /** An entry of the index is where a row starts, under as much of its name's hash as these bits leave room for. */
  readonly #rowMask: number;
  #entriesLeft: number;
  /** Of rows that were moved or deleted. */
  #deadBytes = 0;

  /** It gets room to grow by a share of its size, or by `spareBytes` if that is more. */
  constructor(image: Buffer, seed: number, spareBytes = 0) {
    const imageView = viewOf(image);
    let count = 0;
    for (let row = 1 + image[0]!; row < image.length; row = endOf(imageView, row)) count++;
    const growth = growthOf(image.length);
    const entries = Math.ceil(Math.max(count * growth, count + Math.min(spareBytes / 64, spareRowsMax))) + 4;
    const indexBytes = 4 * (Math.ceil(entries / loadMax) | 0);
    const size = indexBytes + Math.max(Math.ceil(image.length * growth), image.length + spareBytes);
    // All of it, since a row's spare room is saved with it and must not show what the memory held before.
    this.#bytes = Buffer.allocUnsafeSlow(size).fill(0);
    this.#bytes.set(image, indexBytes);
    this.view = viewOf(this.#bytes);
    this.heldBytes = objectBytes + size;
    this.bytes = this.heldBytes + Math.ceil(largeRowSurcharge * Math.max(0, size - entries * smallRowBytes));
    this.#seed = seed;
    this.#prefixStart = indexBytes + 1;
    this.#rowMask = -1 >>> Math.clz32(size);
    this.#entriesLeft = entries | 0;
    this.start = this.#prefixStart + image[0]!;
    this.end = indexBytes + image.length;
    this.uses = 0;
    this.isOpen = false;
    for (let row = this.start; row < this.end; row = endOf(this.view, row)) this.#index(row);
  }

  /** An empty partition with room for the row. */
  static for(row: RowCursor, seed: number): MemtablePartition {
    const prefix = row.bytes.subarray(row.nameStart, Math.min(row.nameEnd, row.nameStart + prefixBytesMax));
    return new MemtablePartition(
      Buffer.concat([Buffer.of(prefix.length), prefix]),
      seed,
      bytesFor(row) + firstSpareBytes,
    );
  }

  /**
   * Brings partitions into the processor's cache, all of those that are small. Each pass loads what the last has led to,
   * so the loads for different partitions overlap, as those of lookups cannot.
   */
  static foresee(partitions: readonly (MemtablePartition | undefined)[]): void {
    let loaded = 0;
    for (const partition of partitions) if (partition) loaded |= partition.end | partition.#deadBytes;
    for (const partition of partitions) if (partition) loaded |= partition.#bytes.length | partition.view.getUint8(0);
    for (const partition of partitions) {
      if (!partition) continue;
      const bytes = partition.#bytes;
      const { end } = partition;
      if (end < foreseenBytesMax) for (let at = cacheLineBytes; at < end; at += cacheLineBytes) loaded |= bytes[at]!;
      loaded |= bytes[partition.#prefixStart - 1]! | bytes[end - 1]!;
    }
    // Stored, or the compiler would drop the loads.
    foreseen[0] = loaded;
  }

  get liveBytes(): number {
    return this.end - this.#deadBytes;
  }

  get isMostlyDead(): boolean {
    return this.#deadBytes > (this.end - this.start) / 2;
  }

  /** A view that the next write changes. */
  get image(): Buffer {
    return this.#bytes.subarray(this.#prefixStart - 1, this.end);
  }

  /** Where the row of that name starts, or 0. */
  find(name: DataView, start: number, end: number): number {
    const tail = this.#tailOf(name, start, end);
    this.uses++;
    if (tail < 0) return 0;
    const entry = this.#probe(quickHash(this.#seed, name, tail, end), name, tail, end);
    return this.view.getInt32(entry, true) & this.#rowMask;
  }

  /** Points the reader at the value. False for a deleted row. */
  peek(row: number, reader: Reader): boolean {
    const { view } = this;
    const start = valueStartOf(view, row);
    const state = stateOf(view, row);
    reader.over(this.#bytes, start, start + roomOf(view, row) - state);
    return state !== State.deleted;
  }

  /** False, with nothing changed, if the partition must be rebuilt first. */
  write(source: RowCursor): boolean {
    const { view: name, nameEnd, valueLength } = source;
    const { view } = this;
    const tail = this.#tailOf(name, source.nameStart, nameEnd);
    if (tail < 0) return false;
    const hash = quickHash(this.#seed, name, tail, nameEnd);
    const entry = this.#probe(hash, name, tail, nameEnd);
    const row = view.getInt32(entry, true) & this.#rowMask;
    const unused = row === 0 || valueLength < 0 ? -1 : roomOf(view, row) - valueLength;
    const isTooRoomy = unused > slackBytesMax && (unused > State.unusedMax || endOf(view, row) === this.end);
    if (unused < 0 || isTooRoomy || stateOf(view, row) === State.deleted) {
      return this.#replace(source, tail, hash, entry);
    }
    this.uses++;
    view.setUint8(row, unused);
    copyBytes(name, source.valueStart, valueLength, view, valueStartOf(view, row));
    return true;
  }

  /** A copy without the dead bytes, and with room for the row that is `coming`. */
  rebuilt(keepsDeletions: boolean, coming?: RowCursor): MemtablePartition {
    const prefixLength = coming ? this.#sharedWith(coming) : this.start - this.#prefixStart;
    const isAsItWas = this.#deadBytes === 0 && prefixLength === this.start - this.#prefixStart;
    const image = isAsItWas ? this.image : this.#tidyImage(prefixLength, keepsDeletions);
    // Rows that have been outgrowing their room will go on doing so.
    const spareBytes = coming ? bytesFor(coming) + Math.min(2 * this.#deadBytes, image.length + 2048) : 0;
    return this.#successor(image, spareBytes);
  }

  /** Itself, or a copy if it holds anything of rows that were deleted or overwritten. */
  purged(keepsDeletions: boolean): MemtablePartition {
    const image = this.#tidyImage(this.start - this.#prefixStart, keepsDeletions);
    return image.equals(this.image) ? this : this.#successor(image, 0);
  }

  /** Where its rows start, in the order written, from `first` on. Deletions are among them. */
  rows(first: number = this.start): number[] {
    const rows: number[] = [];
    for (let row = first; row < this.end; row = endOf(this.view, row)) {
      if (stateOf(this.view, row) !== State.moved) rows.push(row);
    }
    return rows;
  }

  /** A copy of the name, after `lead` bytes that are the caller's to fill. */
  name(row: number, lead = 0): Buffer {
    const bytes = this.#bytes;
    const [tailStart, tailEnd] = [nameStartOf(this.view, row), valueStartOf(this.view, row)];
    const name = Buffer.allocUnsafe(lead + this.start - this.#prefixStart + tailEnd - tailStart);
    copyInto(bytes, this.#prefixStart, this.start, name, lead);
    copyInto(bytes, tailStart, tailEnd, name, lead + this.start - this.#prefixStart);
    return name;
  }

  valueLength(row: number): number {
    const state = stateOf(this.view, row);
    return state === State.deleted ? 0 : roomOf(this.view, row) - state;
  }

  /** A view that the next write may change, or nothing for a deleted row. */
  value(row: number): Buffer | undefined {
    const { view } = this;
    const state = stateOf(view, row);
    return state === State.deleted
      ? undefined
      : this.#bytes.subarray(valueStartOf(view, row), endOf(view, row) - state);
  }

  #successor(image: Buffer, spareBytes: number): MemtablePartition {
    const partition = new MemtablePartition(image, this.#seed, spareBytes);
    partition.uses = this.uses;
    return partition;
  }

  /** Where the name goes on after the prefix, or -1 if it does not start with it. */
  #tailOf(name: DataView, start: number, end: number): number {
    const length = this.start - this.#prefixStart;
    return length <= end - start && areSameBytes(this.view, this.#prefixStart, name, start, length)
      ? start + length
      : -1;
  }

  #sharedWith({ bytes, nameStart, nameEnd }: RowCursor): number {
    const longest = Math.min(this.start - this.#prefixStart, nameEnd - nameStart);
    let length = 0;
    while (length < longest && this.#bytes[this.#prefixStart + length] === bytes[nameStart + length]) length++;
    return length;
  }

  /** The entry of the index that holds the row, or the free one where it belongs. */
  #probe(hash: number, name: DataView, start: number, end: number): number {
    const { view } = this;
    const indexBytes = this.#prefixStart - 1;
    const mask = this.#rowMask;
    for (let at = ((hash & 0x1fffffff) << 2) % indexBytes; ; at = at + 4 === indexBytes ? 0 : at + 4) {
      const entry = view.getInt32(at, true);
      if (entry === 0) return at;
      if (((entry ^ hash) & ~mask) !== 0) continue;
      const nameStart = nameStartOf(view, entry & mask);
      const length = valueStartOf(view, entry & mask) - nameStart;
      if (length === end - start && areSameBytes(view, nameStart, name, start, length)) return at;
    }
  }

  #index(row: number): void {
    const { view } = this;
    const state = stateOf(view, row);
    if (state > State.unusedMax) this.#deadBytes += endOf(view, row) - row;
    if (state === State.moved) return;
    const start = nameStartOf(view, row);
    const end = valueStartOf(view, row);
    const hash = quickHash(this.#seed, view, start, end);
    view.setInt32(this.#probe(hash, view, start, end), (hash & ~this.#rowMask) | row, true);
    this.#entriesLeft--;
  }

  /** All but the plain overwrite: a new row, a deletion, a deleted row's return, or a value of another size. */
  #replace(source: RowCursor, tail: number, hash: number, entry: number): boolean {
    const { view } = this;
    const { nameEnd, valueLength } = source;
    const old = view.getInt32(entry, true) & this.#rowMask;
    const unused = old === 0 ? -1 : roomOf(view, old) - valueLength;
    // The last row changes its size where it is, so a new one that is written a few times leaves nothing dead or unused.
    const resizes =
      old !== 0 && valueLength >= 0 && (unused < 0 || unused > slackBytesMax) && endOf(view, old) === this.end;
    const fits = old !== 0 && !resizes && (valueLength < 0 || (unused >= 0 && unused <= State.unusedMax));
    const row = fits || resizes ? old : this.end;
    if (!fits && (row + bytesFor(source) > this.#bytes.length || (old === 0 && this.#entriesLeft === 0))) return false;
    if (old !== 0) this.#setState(old, row === old ? 0 : State.moved);
    else this.#entriesLeft--;
    if (!fits) {
      // A value that has changed its size once is likely to do so again.
      const room = Math.max(valueLength, 0) + (old === 0 ? 0 : growingRoomFor(valueLength));
      // What it gives back must not show in a later row's spare room.
      if (resizes && unused > 0) this.#bytes.fill(0, row, this.end);
      copyBytes(source.view, tail, nameEnd - tail, view, writeHead(view, row, nameEnd - tail, room));
      view.setUint8(row, 0);
      view.setInt32(entry, (hash & ~this.#rowMask) | row, true);
      this.end = endOf(view, row);
    }
    this.#setState(row, valueLength < 0 ? State.deleted : roomOf(view, row) - valueLength);
    copyBytes(source.view, source.valueStart, valueLength, view, valueStartOf(view, row));
    return true;
  }

  #setState(row: number, state: number): void {
    const change = Number(state > State.unusedMax) - Number(stateOf(this.view, row) > State.unusedMax);
    this.#deadBytes += change * (endOf(this.view, row) - row);
    this.view.setUint8(row, state);
  }

  /** Valid until the next call. */
  #tidyImage(prefixLength: number, keepsDeletions: boolean): Buffer {
    const { view } = this;
    const rows = this.rows();
    // What the prefix loses goes to the start of every name.
    const lostStart = this.#prefixStart + prefixLength;
    const lost = this.start - lostStart;
    const size = this.image.length + (lost > 0 ? rows.length * (lost + headBytesMax) : 0);
    const image = (size <= scratch.length ? scratch : Buffer.allocUnsafe(size)).fill(0, 0, size);
    const target = viewOf(image);
    image[0] = prefixLength;
    let at = 1 + this.#bytes.copy(image, 1, this.#prefixStart, lostStart);
    for (const row of rows) {
      const state = stateOf(view, row);
      if (state === State.deleted && !keepsDeletions) continue;
      const tailStart = nameStartOf(view, row);
      const tailLength = valueStartOf(view, row) - tailStart;
      const room = state === State.deleted ? 0 : roomOf(view, row);
      target.setUint8(at, state);
      at = writeHead(target, at, lost + tailLength, room);
      copyBytes(view, lostStart, lost, target, at);
      copyBytes(view, tailStart, tailLength + (state === State.deleted ? 0 : room - state), target, at + lost);
      at += lost + tailLength + room;
    }
    return image.subarray(0, at);
  }
}

/** Middling partitions are most of a full node's memory, so they grow the least. Larger ones are slow to rebuild. */
function growthOf(imageBytes: number): number {
  return imageBytes > 8 * 1024 && imageBytes < 1024 * 1024 ? 1.125 : 1.5;
}

function growingRoomFor(valueLength: number): number {
  return Math.min(2 + (valueLength >> 3), slackBytesMax);
}

/** The most that the row can take. */
function bytesFor({ nameStart, nameEnd, valueLength }: RowCursor): number {
  return headBytesMax + nameEnd - nameStart + Math.max(valueLength, 0) + growingRoomFor(valueLength);
}
