import { toKey } from '../app/event.ts';
import { decode } from '../base/codec.ts';
import type { Publications } from '../wire/calls.ts';
import { expiredCursor, type Place, placeBefore, resumption } from '../wire/generations.ts';
import { partitionOf, partitions } from '../wire/partitions.ts';
import { Cursor } from './cursor.ts';
import { type Extent, type Following, longer } from './following.ts';
import type { Publication, SubscribeOptions } from './publication.ts';
import { Pool } from './stream.ts';

/** One reading of a topic. It asks for more only as the caller takes it, and holds its own place. */
export class Subscription<Value> {
  /** Resolves once its starting place is fixed. */
  readonly started: Promise<Extent>;
  readonly #following: Following;
  readonly #options: SubscribeOptions;

  constructor(following: Following, topic: string, options: SubscribeOptions) {
    this.#following = following;
    this.#options = options;
    this.started = following.extent(topic, options);
  }

  async *read(): AsyncGenerator<Publication<Value>, void> {
    const { follow = true } = this.#options;
    const key = this.#options.key === undefined ? undefined : toKey(this.#options.key);
    const keys = key === undefined ? undefined : [key];
    const extent = await this.started;
    const { cursor, unread } = startIn(extent, key, this.#options);
    let { lineage } = extent;
    this.#options.onStart?.(cursor.text());

    const pool = new Pool<[number, Publications]>();
    const ask = (partition: number, from: Place): void => {
      const reading = this.#following.read(extent.topic, partition, { from, keys, waits: true }, this.#options);
      pool.add(reading.then((publications) => [partition, publications]));
    };
    for (const partition of unread) ask(partition, cursor.place(partition));
    while (pool.size > 0) {
      const [partition, { items, next, lineage: theirs }] = await pool.take();
      if (follow || (next && next.chunk < extent.spans[partition]!.end))
        ask(partition, next ?? cursor.place(partition));
      if (!next) continue;
      if (longer(lineage, theirs) !== lineage) {
        lineage = theirs;
        cursor.carryOver(lineage.clusters);
      }
      for (const [publisher, value, chunk, index] of items) {
        cursor.move(partition, { generation: next.generation, chunk, index });
        yield { key: publisher, value: decode<Value>(value), cursor: cursor.text() };
      }
      cursor.move(partition, next);
    }
  }
}

/** Where a subscription starts, and the partitions that it has to read. Throws if it cannot start there. */
export function startIn(
  extent: Extent,
  key: string | undefined,
  { from = 'now', follow = true, skipExpired }: Pick<SubscribeOptions, 'from' | 'follow' | 'skipExpired'>,
): { cursor: Cursor; unread: number[] } {
  const cursor = cursorAt(extent, from);
  const unread = (key === undefined ? partitions : [partitionOf(key)]).filter((partition) => {
    const span = extent.spans[partition]!;
    const resumed = resumption(span, extent.lineage, cursor.place(partition));
    if (!resumed && !skipExpired) throw expiredCursor();
    if (!resumed) cursor.move(partition, placeBefore(span, span.first));
    return follow || (resumed?.chunk ?? span.first) < span.end;
  });
  return { cursor, unread };
}

export function cursorAt({ topic, spans, lineage }: Extent, from: string): Cursor {
  if (from === 'now' || from === 'start') {
    const places = spans.map((span) => placeBefore(span, from === 'now' ? span.end : span.first));
    return new Cursor(topic, lineage.clusters, places);
  }
  const cursor = Cursor.parse(topic, from);
  cursor.carryOver(lineage.clusters);
  return cursor;
}
