import { type Key, toKey } from '../app/event.ts';
import { decode } from '../base/codec.ts';
import type { Publications } from '../wire/calls.ts';
import { expiredCursor, type Lineage, type Place, placeBefore, resumption, type Span } from '../wire/generations.ts';
import { partitionOf, partitionSlot, partitions } from '../wire/partitions.ts';
import { Cursor } from './cursor.ts';
import type { WaitOptions } from './deadline.ts';
import type { Peers } from './peers.ts';
import { Pool } from './stream.ts';

export interface SubscribeOptions extends WaitOptions {
  /** Only what this key published. */
  readonly key?: Key | undefined;
  /** `'now'` by default. A cursor goes on after the publication that it came with. */
  readonly from?: 'now' | 'start' | (string & {}) | undefined;
  /** With `false`, ends at what has been published so far. */
  readonly follow?: boolean | undefined;
  /** With `true`, a cursor older than the topic's retention goes on with the oldest publications that are kept. */
  readonly skipExpired?: boolean | undefined;
  /** Called once the starting place is fixed and known to be kept, with a cursor for it. */
  readonly onStart?: ((cursor: string) => void) | undefined;
}

export interface Publication<Value> {
  readonly key: string;
  readonly value: Value;
  readonly cursor: string;
}

/** One reading of a topic. It asks for more only as the caller takes it, and holds its own place. */
export class Subscription<Value> {
  /** Resolves once its starting place is fixed. */
  readonly started: Promise<{ span: Span; lineage: Lineage }[]>;
  readonly #peers: Peers;
  /** Its stored name, once the subscription has started. */
  #topic: string;
  readonly #options: SubscribeOptions;

  constructor(peers: Peers, topic: string, options: SubscribeOptions) {
    this.#peers = peers;
    this.#topic = topic;
    this.#options = options;
    this.started = this.#spans();
  }

  async *read(): AsyncGenerator<Publication<Value>, void> {
    const { follow = true, skipExpired } = this.#options;
    const key = this.#options.key === undefined ? undefined : toKey(this.#options.key);
    const wanted = key === undefined ? partitions : [partitionOf(key)];
    const answers = await this.started;
    const spans = answers.map(({ span }) => span);
    // They differ only if a restore has come between them.
    let lineage = answers.map((answer) => answer.lineage).reduce(longer);
    const cursor = this.#firstCursor(spans, lineage);
    const unread = wanted.filter((partition) => {
      const span = spans[partition]!;
      const resumed = resumption(span, lineage, cursor.place(partition));
      if (!resumed && !skipExpired) throw expiredCursor();
      if (!resumed) cursor.move(partition, placeBefore(span, span.first));
      return follow || (resumed?.chunk ?? span.first) < span.end;
    });
    this.#options.onStart?.(cursor.text());

    const pool = new Pool<[number, Publications]>();
    const ask = (partition: number, from: Place): void => {
      const reading = this.#peers.askOwner('read', { ...this.#address(partition), from, key }, this.#options);
      pool.add(reading.then((publications) => [partition, publications]));
    };
    for (const partition of unread) ask(partition, cursor.place(partition));
    while (pool.size > 0) {
      const [partition, { items, next, lineage: theirs }] = await pool.take();
      if (follow || (next && next.chunk < spans[partition]!.end)) ask(partition, next ?? cursor.place(partition));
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

  async #spans(): Promise<{ span: Span; lineage: Lineage }[]> {
    const ask = (partition: number) => this.#peers.askOwner('span', this.#address(partition), this.#options);
    const answers = await Promise.all(partitions.map(ask));
    const renamed = answers.find(({ storedAs }) => storedAs !== this.#topic);
    if (!renamed) return answers;
    this.#topic = renamed.storedAs;
    return this.#spans();
  }

  #firstCursor(spans: readonly Span[], { clusters }: Lineage): Cursor {
    const { from = 'now' } = this.#options;
    if (from === 'now' || from === 'start') {
      const places = spans.map((span) => placeBefore(span, from === 'now' ? span.end : span.first));
      return new Cursor(this.#topic, clusters, places);
    }
    const cursor = Cursor.parse(this.#topic, from);
    cursor.carryOver(clusters);
    return cursor;
  }

  #address(partition: number): { slot: number; topic: string; partition: number } {
    const topic = this.#topic;
    return { slot: partitionSlot(topic, partition, this.#peers.routes.owners.length), topic, partition };
  }
}

const longer = (a: Lineage, b: Lineage): Lineage => (b.clusters.length > a.clusters.length ? b : a);
