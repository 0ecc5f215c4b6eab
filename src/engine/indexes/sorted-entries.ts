import { areSameBytes, copyBytes, quickHash, viewOf } from '../../base/bytes.ts';
import { copyOf } from '../../base/writer.ts';
import { aboveAll, type EntryWriter, readKey } from '../../wire/index-entry.ts';

/** An entry's bytes come after their length and that of its value. */
const headBytes = 4;
const timeBytes = 8;
const wordBytes = 4;
const loadMax = 0.75;
/** The word of a key that was removed, which a search must go past. No entry starts there. */
const removed = 1;
/** Up to this many words a loop beats the call into native code. */
const shortMoveWords = 32;

const noBytes = Buffer.alloc(0);
const noView = viewOf(noBytes);

/**
 * One slot's entries of one index, in one buffer: a hash table that finds a key's entry, the entries' places in their
 * order, and the entries. So a write needs no old value and makes no object, and the collector has nothing to trace.
 */
export class SortedEntries {
  count = 0;
  /** The memory that it takes. */
  bytes = 0;
  /** No entry's key has had its last event before this. */
  oldestMs = Number.POSITIVE_INFINITY;

  #buffer = noBytes;
  #view = noView;
  #orderStart = 0;
  #end = 0;
  /** A word of the table is where an entry starts, under as much of its key's hash as these bits leave room for. */
  #placeMask = 0;
  #wordsLeft = 0;
  #liveBytes = 0;
  /** The first and the last entry, kept since a query of the top compares those of all slots and reads few others. */
  #firstText: string | undefined;
  #lastText: string | undefined;
  readonly #seed: number;
  readonly #tailBytes: number;

  /** If `isTimed`, each entry is followed by the time of its key's last event. */
  constructor(seed: number, isTimed: boolean) {
    this.#seed = seed;
    this.#tailBytes = isTimed ? timeBytes : 0;
  }

  clear(): void {
    [this.#buffer, this.#view] = [noBytes, noView];
    this.count = this.bytes = this.#liveBytes = this.#wordsLeft = 0;
    this.#firstText = this.#lastText = undefined;
  }

  /** Replaces the key's entry. One without a value only removes it. */
  set(entry: EntryWriter, lastEventMs: number): void {
    const { view: source, keyStart, length } = entry;
    const hash = quickHash(this.#seed, source, keyStart, length);
    const word = this.count === 0 ? -1 : this.#probe(hash, source, keyStart, length);
    let place = word < 0 ? 0 : this.#view.getInt32(word, true) & this.#placeMask;
    if (place !== 0 && this.#view.getUint16(place, true) === length) this.#overwrite(place, entry);
    else {
      if (place !== 0) this.#remove(word, place);
      if (keyStart === 0) return;
      place = this.#add(hash, entry);
    }
    if (this.#tailBytes === 0) return;
    this.#view.setFloat64(place + headBytes + length, lastEventMs, true);
    this.oldestMs = Math.min(this.oldestMs, lastEventMs);
  }

  /** How many entries are below these bytes. Most bounds of a query are outside a slot's entries, or open. */
  below(bound: DataView): number {
    const { byteLength } = bound;
    if (this.count === 0 || byteLength === 0) return 0;
    if (bound.getUint8(0) === aboveAll) return this.count;
    const isAbove = this.#compare(this.#placeOf(this.count - 1), bound, 0, byteLength) < 0;
    return isAbove ? this.count : this.#rank(bound, 0, byteLength);
  }

  /** The entry with a character for each byte. Such texts sort as their entries do. */
  textAt(rank: number): string {
    if (rank === 0) {
      this.#firstText ??= this.#readText(rank);
      return this.#firstText;
    }
    if (rank < this.count - 1) return this.#readText(rank);
    this.#lastText ??= this.#readText(rank);
    return this.#lastText;
  }

  /** A copy. */
  entryAt(rank: number): Buffer {
    const place = this.#placeOf(rank);
    return copyOf(this.#buffer, place + headBytes, this.#endOf(place));
  }

  keyAt(rank: number): string {
    const place = this.#placeOf(rank);
    return readKey(this.#view, this.#keyStartOf(place), this.#endOf(place));
  }

  lastEventMsAt(rank: number): number {
    return this.#view.getFloat64(this.#endOf(this.#placeOf(rank)), true);
  }

  #readText(rank: number): string {
    const place = this.#placeOf(rank);
    return this.#buffer.toString('latin1', place + headBytes, this.#endOf(place));
  }

  /** An entry leaves this rank, or has come to it. */
  #changeAt(rank: number): void {
    if (rank === 0) this.#firstText = undefined;
    if (rank === this.count - 1) this.#lastText = undefined;
  }

  #placeOf(rank: number): number {
    return this.#view.getInt32(this.#orderStart + wordBytes * rank, true);
  }

  #keyStartOf(place: number): number {
    return place + headBytes + this.#view.getUint16(place + 2, true);
  }

  #endOf(place: number): number {
    return place + headBytes + this.#view.getUint16(place, true);
  }

  #overwrite(place: number, { view: source, keyStart, length }: EntryWriter): void {
    const view = this.#view;
    if (areSameBytes(view, place + headBytes, source, 0, keyStart)) return;
    const from = this.#rank(view, place + headBytes, length);
    const below = this.#rank(source, 0, length);
    copyBytes(source, 0, keyStart, view, place + headBytes);
    const to = below > from ? below - 1 : below;
    this.#move(from, to, place);
    this.#changeAt(from);
    this.#changeAt(to);
  }

  #remove(word: number, place: number): void {
    const length = this.#view.getUint16(place, true);
    const rank = this.#rank(this.#view, place + headBytes, length);
    this.#changeAt(rank);
    this.#move(rank, this.count - 1, 0);
    this.#view.setInt32(word, removed, true);
    this.#liveBytes -= headBytes + length + this.#tailBytes;
    this.count--;
    // An index that most keys have left gives their memory back.
    if (8 * this.#liveBytes + 1024 < this.bytes) this.#rebuild(0);
  }

  #add(hash: number, { view: source, keyStart, length }: EntryWriter): number {
    const size = headBytes + length + this.#tailBytes;
    if (this.#wordsLeft === 0 || this.#end + size > this.bytes) this.#rebuild(size);
    const view = this.#view;
    const place = this.#end;
    view.setUint16(place, length, true);
    view.setUint16(place + 2, keyStart, true);
    copyBytes(source, 0, length, view, place + headBytes);
    this.#enter(hash, place);
    const rank = this.#rank(source, 0, length);
    this.#move(this.count, rank, place);
    this.#end += size;
    this.#liveBytes += size;
    this.count++;
    this.#changeAt(rank);
    return place;
  }

  /** Closes the gap at one rank, and opens one for this place at another. */
  #move(from: number, to: number, place: number): void {
    const view = this.#view;
    const gap = this.#orderStart + wordBytes * from;
    const target = this.#orderStart + wordBytes * to;
    if (Math.abs(to - from) <= shortMoveWords) {
      const step = to > from ? wordBytes : -wordBytes;
      for (let at = gap; at !== target; at += step) view.setInt32(at, view.getInt32(at + step, true), true);
    } else if (to > from) this.#buffer.copyWithin(gap, gap + wordBytes, target + wordBytes);
    else this.#buffer.copyWithin(target + wordBytes, target, gap);
    view.setInt32(target, place, true);
  }

  #rank(source: DataView, start: number, length: number): number {
    let low = 0;
    for (let high = this.count; low < high; ) {
      const middle = (low + high) >>> 1;
      if (this.#compare(this.#placeOf(middle), source, start, length) < 0) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  #compare(place: number, source: DataView, start: number, length: number): number {
    const view = this.#view;
    const own = view.getUint16(place, true);
    const shared = Math.min(own, length);
    const first = place + headBytes;
    let at = 0;
    for (; at + 4 <= shared; at += 4) {
      const a = view.getUint32(first + at);
      const b = source.getUint32(start + at);
      if (a !== b) return a < b ? -1 : 1;
    }
    for (; at < shared; at++) {
      const difference = view.getUint8(first + at) - source.getUint8(start + at);
      if (difference !== 0) return difference;
    }
    return own - length;
  }

  /** The word of the table that holds the key, or -1. */
  #probe(hash: number, source: DataView, start: number, end: number): number {
    const view = this.#view;
    const mask = this.#placeMask;
    for (let at = this.#firstWord(hash); ; at = this.#nextWord(at)) {
      const word = view.getInt32(at, true);
      if (word === 0) return -1;
      if (((word ^ hash) & ~mask) !== 0 || word === removed) continue;
      const keyStart = this.#keyStartOf(word & mask);
      const length = this.#endOf(word & mask) - keyStart;
      if (length === end - start && areSameBytes(view, keyStart, source, start, length)) return at;
    }
  }

  #enter(hash: number, place: number): void {
    let at = this.#firstWord(hash);
    while (this.#view.getInt32(at, true) !== 0) at = this.#nextWord(at);
    this.#view.setInt32(at, (hash & ~this.#placeMask) | place, true);
    this.#wordsLeft--;
  }

  #firstWord(hash: number): number {
    return ((hash & 0x0fffffff) * wordBytes) % this.#orderStart;
  }

  #nextWord(at: number): number {
    return at + wordBytes === this.#orderStart ? 0 : at + wordBytes;
  }

  /** Moves the entries, in their order, to a new buffer with room to grow and for `comingBytes`. */
  #rebuild(comingBytes: number): void {
    const [old, oldOrderStart] = [this.#view, this.#orderStart];
    const growth = this.count < 256 ? 2 : 1.25;
    const capacity = Math.ceil((this.count + 2) * growth) | 0;
    this.#orderStart = wordBytes * (Math.ceil(capacity / loadMax) | 0);
    this.#end = this.#orderStart + wordBytes * capacity;
    const size = this.#end + (Math.ceil((this.#liveBytes + comingBytes) * growth) | 0);
    this.#buffer = Buffer.allocUnsafeSlow(size).fill(0, 0, this.#orderStart);
    this.#view = viewOf(this.#buffer);
    this.#placeMask = (-1 >>> Math.clz32(size)) | 0;
    this.#wordsLeft = capacity;
    this.bytes = size;
    for (let rank = 0; rank < this.count; rank++) {
      const from = old.getInt32(oldOrderStart + wordBytes * rank, true);
      const entryBytes = headBytes + old.getUint16(from, true) + this.#tailBytes;
      const place = this.#end;
      copyBytes(old, from, entryBytes, this.#view, place);
      this.#view.setInt32(this.#orderStart + wordBytes * rank, place, true);
      this.#enter(quickHash(this.#seed, this.#view, this.#keyStartOf(place), this.#endOf(place)), place);
      this.#end += entryBytes;
    }
  }
}
