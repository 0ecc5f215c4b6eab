import { decode } from '../../base/codec.ts';
import type { Cancel, Clock } from '../../base/world.ts';
import type { Cursor } from '../../client/cursor.ts';
import type { Publication } from '../../client/publication.ts';
import type { Publications } from '../../wire/calls.ts';
import { type Place, resumption } from '../../wire/generations.ts';
import type { FanOutLimits } from './limits.ts';

export type Position = Pick<Place, 'chunk' | 'index'>;

export const compare = (a: Position, b: Position): number => a.chunk - b.chunk || a.index - b.index;

/** About what an item takes besides its value, with the publication that is made of it. */
const itemBytes = 400;

/** One read of a partition. It serves every subscriber whose place lies within it. */
export class TopicPage {
  readonly items: Publications['items'];
  /** Nothing if the partition ended where the page starts. */
  readonly next: Place | undefined;
  readonly #found: Publications;
  readonly #from: Place;
  readonly #start: Position;
  readonly #partition: number;
  readonly #newCursor: () => Cursor;
  readonly #publications: (Publication<unknown> | undefined)[] = [];
  #cursor: Cursor | undefined;
  #byKey: Map<string, number[]> | undefined;

  /** `newCursor` gives the places in the other partitions. */
  constructor(partition: number, from: Place, found: Publications, newCursor: () => Cursor) {
    this.items = found.items;
    this.next = found.next;
    this.#found = found;
    this.#from = from;
    this.#start = resumption(found.span, found.lineage, from)!;
    this.#partition = partition;
    this.#newCursor = newCursor;
  }

  get bytes(): number {
    return this.items.reduce((sum, [, value]) => sum + itemBytes + 2 * value.length, itemBytes);
  }

  /** Where a reader at this place goes on. Nothing if that is before the page, or only a read of its own can tell. */
  positionOf(place: Place): Position | undefined {
    try {
      const position = resumption(this.#found.span, this.#found.lineage, place);
      return position && compare(position, this.#start) >= 0 ? position : undefined;
    } catch {
      // The place may be of a later moment than the page.
      return undefined;
    }
  }

  /** The numbers of the items after the position: all of them, or those of one key. */
  *after(position: Position, key: string | undefined): Generator<number, void> {
    for (const at of key === undefined ? this.items.keys() : (this.#indexed().get(key) ?? [])) {
      const item = this.items[at]!;
      if ((item[2] - position.chunk || item[3] - position.index) > 0) yield at;
    }
  }

  placeAfter(at: number): Place {
    const [, , chunk, index] = this.items[at]!;
    return { generation: this.next!.generation, chunk, index };
  }

  placeBefore(at: number): Place {
    return at === 0 ? this.#from : this.placeAfter(at - 1);
  }

  /** Made when it is first wanted, so that what nobody listens to is not decoded. */
  publication(at: number): Publication<unknown> {
    const known = this.#publications[at];
    if (known) return known;
    this.#cursor ??= this.#newCursor();
    const [key, value] = this.items[at]!;
    const made = { key, value: decode(value), cursor: this.#textAfter(at, this.#cursor) };
    this.#publications[at] = made;
    return made;
  }

  /** For a subscriber whose places in the other partitions are its own. */
  publicationFor(at: number, cursor: Cursor): Publication<unknown> {
    const { key, value } = this.publication(at);
    return { key, value, cursor: this.#textAfter(at, cursor) };
  }

  #textAfter(at: number, cursor: Cursor): string {
    cursor.move(this.#partition, this.placeAfter(at));
    return cursor.text();
  }

  #indexed(): Map<string, number[]> {
    if (this.#byKey) return this.#byKey;
    this.#byKey = new Map();
    for (const [at, [key]] of this.items.entries()) if (!this.#byKey.get(key)?.push(at)) this.#byKey.set(key, [at]);
    return this.#byKey;
  }
}

/** A page, until `KeptPages` lets go of it. */
export interface Kept {
  page: TopicPage | undefined;
}

/** Keeps the pages that listeners stopped in for a moment, within one limit for all. */
export class KeptPages {
  readonly #clock: Clock;
  readonly #limits: FanOutLimits;
  /** Oldest first. */
  readonly #kept = new Map<TopicPage, Kept & { readonly bytes: number; readonly cancel: Cancel }>();
  #bytes = 0;

  constructor(clock: Clock, limits: FanOutLimits) {
    this.#clock = clock;
    this.#limits = limits;
  }

  keep(page: TopicPage): Kept {
    const known = this.#kept.get(page);
    if (known) return known;
    const kept = { page, bytes: page.bytes, cancel: this.#clock.after(this.#limits.keptMs, () => this.#drop(page)) };
    this.#kept.set(page, kept);
    this.#bytes += kept.bytes;
    while (this.#bytes > this.#limits.keptBytes) this.#drop(this.#kept.keys().next().value!);
    return kept;
  }

  clear(): void {
    for (const page of this.#kept.keys()) this.#drop(page);
  }

  #drop(page: TopicPage): void {
    const kept = this.#kept.get(page)!;
    kept.cancel();
    kept.page = undefined;
    this.#bytes -= kept.bytes;
    this.#kept.delete(page);
  }
}
