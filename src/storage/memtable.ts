import type { Reader } from '../base/reader.ts';
import { type RowCursor, shelfOf } from './record.ts';
import { type RowName, viewOf } from './row-name.ts';

// An entry is five words, then the row's name, then its first value. It is known by the index of its first word.
const shelfWord = 0;
const nameLengthWord = 1;
const valueAtWord = 2;
const valueLengthWord = 3;
const roomWord = 4;
const headWords = 5;

const deleted = -1;

/** Below this many bytes a loop beats the call into native code. */
const shortBytes = 48;

/** Up to this many new rows are put in order one by one, which spares a pass over a long shelf. */
const insertionsMax = 64;

interface Shelf {
  readonly entries: number[];
  /** How many of the first entries are in order of name. */
  sorted: number;
}

/**
 * The rows changed since a checkpoint: an open-addressed hash table over an arena of bytes. A write makes no object
 * and overwrites in place where the value fits, so a hot working set stays small and costs the collector nothing.
 */
export class Memtable {
  /** Slots whose rows in older layers no longer count. */
  readonly wiped = new Set<number>();
  readonly #seed: number;
  readonly #slots = new Map<number, Map<number, Shelf>>();
  #arena: Buffer;
  #words: Int32Array;
  #view: DataView;
  /** Starts past zero, which marks a free bucket. */
  #used = 4;
  /** Pairs of hash and entry. */
  #buckets: Int32Array;
  #count = 0;
  readonly #foreseen = new Int32Array(64);
  #foreseenCount = 0;

  /** The seed keeps senders from choosing names that collide. Starting as large as `like` spares the growing. */
  constructor(seed: number, like?: Memtable) {
    this.#seed = seed | 0;
    this.#arena = arenaOf(Math.max(4096, like ? like.#used : 0));
    this.#words = new Int32Array(this.#arena.buffer);
    this.#view = viewOf(this.#arena);
    this.#buckets = new Int32Array(2 * powerOfTwo(Math.max(64, like ? like.#count * 1.5 : 0)));
  }

  /** The arena, and about what the buckets and shelves take for each entry. */
  get bytes(): number {
    return this.#used + 24 * this.#count;
  }

  get isEmpty(): boolean {
    return this.#count === 0 && this.wiped.size === 0;
  }

  write(row: RowCursor): void {
    const { bytes, view, shelf, nameStart, nameEnd, valueLength } = row;
    const hash = this.#hash(shelf, view, nameStart, nameEnd);
    const bucket = this.#probe(hash, shelf, view, nameStart, nameEnd);
    const entry = this.#buckets[bucket + 1] || this.#insert(bucket, hash, row);
    if (valueLength > this.#words[entry + roomWord]!) {
      // A value that has grown once is likely to grow again.
      const room = (valueLength + (valueLength >>> 2) + 7) & ~3;
      const at = this.#allocate(room);
      this.#words[entry + valueAtWord] = at;
      this.#words[entry + roomWord] = room;
    }
    this.#words[entry + valueLengthWord] = valueLength;
    copy(bytes, row.valueStart, valueLength, this.#arena, this.#words[entry + valueAtWord]!);
  }

  wipe(slot: number): void {
    this.wiped.add(slot);
    for (const { entries } of this.#slots.get(slot)?.values() ?? []) {
      for (const entry of entries) this.#words[entry + valueLengthWord] = deleted;
    }
  }

  /** The row's entry, or 0 if this layer does not know of it. */
  find(shelf: number, { view, length }: RowName): number {
    if (this.#foreseenCount > 0) this.#fetchForeseen();
    return this.#buckets[this.#probe(this.#hash(shelf, view, 0, length), shelf, view, 0, length) + 1]!;
  }

  /** Notes a row to bring into the processor's cache before the next lookup. */
  foresee(shelf: number, { view, length }: RowName): void {
    if (this.#foreseenCount < this.#foreseen.length)
      this.#foreseen[this.#foreseenCount++] = this.#hash(shelf, view, 0, length);
  }

  /** Loads that do not depend on each other overlap, so a run of them takes little longer than one lookup's two. */
  #fetchForeseen(): void {
    const foreseen = this.#foreseen;
    const buckets = this.#buckets;
    const words = this.#words;
    const count = this.#foreseenCount;
    const mask = buckets.length - 2;
    this.#foreseenCount = 0;
    let fetched = 0;
    for (let at = 0; at < count; at++) fetched |= buckets[foreseen[at]! & mask]!;
    for (let at = 0; at < count; at++) {
      let bucket = foreseen[at]! & mask;
      while (buckets[bucket] !== foreseen[at] && buckets[bucket + 1] !== 0) bucket = (bucket + 2) & mask;
      foreseen[at] = buckets[bucket + 1]!;
    }
    // An entry with a short name and value spans two lines of the cache.
    for (let at = 0; at < count; at++)
      fetched |= words[foreseen[at]!]! | words[(foreseen[at]! + 12) & (words.length - 1)]!;
    // Stored, or the compiler would drop the loads.
    foreseen[0] = fetched;
  }

  /** A view into the arena. */
  name(entry: number): Buffer {
    const start = (entry + headWords) * 4;
    return this.#arena.subarray(start, start + this.#words[entry + nameLengthWord]!);
  }

  isDeleted(entry: number): boolean {
    return this.#words[entry + valueLengthWord] === deleted;
  }

  /** Points the reader at the value. False for a deleted row. */
  peek(entry: number, reader: Reader): boolean {
    const start = this.#words[entry + valueAtWord]!;
    const length = this.#words[entry + valueLengthWord]!;
    reader.over(this.#arena, start, start + length);
    return length !== deleted;
  }

  /** A view that the next write may change, or nothing for a deleted row. */
  value(entry: number): Buffer | undefined {
    if (this.isDeleted(entry)) return undefined;
    const start = this.#words[entry + valueAtWord]!;
    return this.#arena.subarray(start, start + this.#words[entry + valueLengthWord]!);
  }

  tables(slot: number): Iterable<number> {
    return this.#slots.get(slot)?.keys() ?? [];
  }

  /** Every shelf that has entries, in rising order. */
  shelves(): number[] {
    const shelves = [...this.#slots].flatMap(([slot, tables]) =>
      [...tables.keys()].map((table) => shelfOf(slot, table)),
    );
    return shelves.sort((a, b) => a - b);
  }

  /** Whether any of the shelf's entries is not a deletion. */
  hasValues(shelf: number): boolean {
    return this.#entriesOf(shelf).some((entry) => !this.isDeleted(entry));
  }

  /** In no order, and a copy, since a scan may sort the shelf meanwhile. */
  entries(shelf: number): number[] {
    return this.#entriesOf(shelf).slice();
  }

  /** The entries of a table in order of name, starting after the given one. */
  *ordered(slot: number, table: number, after: Buffer | undefined): Generator<number> {
    const shelf = this.#slots.get(slot)?.get(table);
    if (!shelf) return;
    const entries = this.#sort(shelf);
    for (let index = after ? this.#firstAfter(entries, after) : 0; index < entries.length; index++)
      yield entries[index]!;
  }

  #entriesOf(shelf: number): readonly number[] {
    return this.#slots.get(shelf >>> 8)?.get(shelf & 0xff)?.entries ?? [];
  }

  #sort(shelf: Shelf): readonly number[] {
    const { entries } = shelf;
    if (entries.length - shelf.sorted > insertionsMax) {
      entries.sort((a, b) => this.#compare(a, b));
    } else {
      for (const entry of entries.splice(shelf.sorted)) {
        entries.splice(this.#firstAfter(entries, this.name(entry)), 0, entry);
      }
    }
    shelf.sorted = entries.length;
    return entries;
  }

  #firstAfter(entries: readonly number[], name: Buffer): number {
    let low = 0;
    for (let high = entries.length; low < high; ) {
      const middle = (low + high) >>> 1;
      if (this.name(entries[middle]!).compare(name) > 0) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  #compare(a: number, b: number): number {
    const arena = this.#arena;
    const lengthA = this.#words[a + nameLengthWord]!;
    const lengthB = this.#words[b + nameLengthWord]!;
    for (let at = headWords * 4, end = at + Math.min(lengthA, lengthB); at < end; at++) {
      const difference = arena[a * 4 + at]! - arena[b * 4 + at]!;
      if (difference !== 0) return difference;
    }
    return lengthA - lengthB;
  }

  /** Four bytes at a time, here and in `#probe`. */
  #hash(shelf: number, name: DataView, start: number, end: number): number {
    let hash = Math.imul(this.#seed ^ shelf, 0x9e3779b1);
    let at = start;
    for (; at + 4 <= end; at += 4) {
      hash = Math.imul(hash ^ name.getInt32(at, true), 0x9e3779b1);
      hash ^= hash >>> 15;
    }
    for (; at < end; at++) hash = Math.imul(hash ^ name.getUint8(at), 0x01000193);
    hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
    return hash ^ (hash >>> 15);
  }

  /** The bucket that holds the row, or the free one where it belongs. */
  #probe(hash: number, shelf: number, name: DataView, start: number, end: number): number {
    const buckets = this.#buckets;
    const words = this.#words;
    const mask = buckets.length - 2;
    for (let bucket = hash & mask; ; bucket = (bucket + 2) & mask) {
      const entry = buckets[bucket + 1]!;
      if (entry === 0) return bucket;
      if (buckets[bucket] !== hash) continue;
      if (words[entry + shelfWord] !== shelf || words[entry + nameLengthWord] !== end - start) continue;
      const arena = this.#view;
      const offset = (entry + headWords) * 4 - start;
      let at = start;
      while (at + 4 <= end && arena.getInt32(offset + at, true) === name.getInt32(at, true)) at += 4;
      while (at < end && arena.getUint8(offset + at) === name.getUint8(at)) at++;
      if (at === end) return bucket;
    }
  }

  #insert(bucket: number, hash: number, { bytes, shelf, nameStart, nameEnd, valueLength }: RowCursor): number {
    const nameLength = nameEnd - nameStart;
    const size = (nameLength + Math.max(valueLength, 0) + 4) & ~3;
    const entry = this.#allocate(headWords * 4 + size) >>> 2;
    const nameAt = (entry + headWords) * 4;
    const words = this.#words;
    words[entry + shelfWord] = shelf;
    words[entry + nameLengthWord] = nameLength;
    words[entry + valueAtWord] = nameAt + nameLength;
    words[entry + roomWord] = size - nameLength;
    copy(bytes, nameStart, nameLength, this.#arena, nameAt);
    this.#shelve(shelf >>> 8, shelf & 0xff, entry);
    this.#buckets[bucket] = hash;
    this.#buckets[bucket + 1] = entry;
    // Two words to a bucket, so the table is now two thirds full.
    if (++this.#count * 3 > this.#buckets.length) this.#doubleBuckets();
    return entry;
  }

  #shelve(slot: number, table: number, entry: number): void {
    let tables = this.#slots.get(slot);
    if (!tables) {
      tables = new Map();
      this.#slots.set(slot, tables);
    }
    const shelf = tables.get(table);
    if (shelf) shelf.entries.push(entry);
    else tables.set(table, { entries: [entry], sorted: 1 });
  }

  #allocate(count: number): number {
    const at = this.#used;
    this.#used += count;
    if (this.#used > this.#arena.length) {
      const larger = arenaOf(this.#used);
      this.#arena.copy(larger, 0, 0, at);
      this.#arena = larger;
      this.#words = new Int32Array(larger.buffer);
      this.#view = viewOf(larger);
    }
    return at;
  }

  #doubleBuckets(): void {
    const old = this.#buckets;
    const buckets = new Int32Array(old.length * 2);
    const mask = buckets.length - 2;
    for (let from = 0; from < old.length; from += 2) {
      if (old[from + 1] === 0) continue;
      let to = old[from]! & mask;
      while (buckets[to + 1] !== 0) to = (to + 2) & mask;
      buckets[to] = old[from]!;
      buckets[to + 1] = old[from + 1]!;
    }
    this.#buckets = buckets;
  }
}

/**
 * Past a few megabytes, it takes address space for all that it may come to hold. Untouched pages cost nothing, no copy
 * is left behind by growing, and the allocator hands a block this large straight back to the system.
 */
function arenaOf(atLeast: number): Buffer {
  return Buffer.allocUnsafeSlow(powerOfTwo(atLeast > 2 ** 22 ? Math.max(atLeast, 2 ** 27) : atLeast));
}

function powerOfTwo(atLeast: number): number {
  return 2 ** Math.ceil(Math.log2(atLeast));
}

function copy(source: Buffer, start: number, count: number, target: Buffer, at: number): void {
  if (count < shortBytes) for (let index = 0; index < count; index++) target[at + index] = source[start + index]!;
  else source.copy(target, at, start, start + count);
}
