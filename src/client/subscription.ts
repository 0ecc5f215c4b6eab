import { type Key, toKey } from '../app/event.ts';
import { decode } from '../base/codec.ts';
import { SlotmeshError } from '../base/errors.ts';
import { hashText } from '../base/hash.ts';
import { Reader } from '../base/reader.ts';
import { Writer } from '../base/writer.ts';
import type { Publications } from '../wire/calls.ts';
import { type Place, partitionCount, partitionOf, partitionSlot } from '../wire/partitions.ts';
import type { WaitOptions } from './patience.ts';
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

const partitions = Array.from({ length: partitionCount }, (_, partition) => partition);

/** One reading of a topic. It asks for more only as the caller takes it, and holds its own place. */
export class Subscription<Value> {
  /** Resolves once its starting place is fixed. */
  readonly started: Promise<{ start: Place; end: Place }[]>;
  readonly #peers: Peers;
  readonly #topic: string;
  readonly #options: SubscribeOptions;
  readonly #writer = new Writer();

  constructor(peers: Peers, topic: string, options: SubscribeOptions) {
    this.#peers = peers;
    this.#topic = topic;
    this.#options = options;
    this.started = Promise.all(
      partitions.map((partition) => peers.askOwner('span', this.#address(partition), options)),
    );
  }

  async *read(): AsyncGenerator<Publication<Value>, void> {
    const { from = 'now', follow = true } = this.#options;
    const key = this.#options.key === undefined ? undefined : toKey(this.#options.key);
    const spans = await this.started;
    const isNamed = from === 'now' || from === 'start';
    const places = isNamed ? spans.map(({ start, end }) => (from === 'now' ? end : start)) : this.#placesOf(from);
    if (this.#options.skipExpired) {
      for (const [partition, { start }] of spans.entries())
        if (places[partition]![0] < start[0]) places[partition] = start;
    }
    const pool = new Pool<[number, Publications]>();
    const ask = (partition: number, place: Place): void => {
      if (!follow && place[0] >= spans[partition]!.end[0]) return;
      const reading = this.#peers.askOwner('read', { ...this.#address(partition), from: place, key }, this.#options);
      pool.add(reading.then((publications) => [partition, publications]));
    };
    const wanted = key === undefined ? partitions : [partitionOf(key)];
    const isAstray = (partition: number): boolean =>
      places[partition]![0] < spans[partition]!.start[0] || places[partition]![0] > spans[partition]!.end[0];
    const astray = wanted.find(isAstray);
    // Its owner refuses it at once, with the reason.
    if (astray !== undefined)
      await this.#peers.askOwner('read', { ...this.#address(astray), from: places[astray]!, key }, this.#options);
    this.#options.onStart?.(this.#cursorOf(places));
    for (const partition of wanted) ask(partition, places[partition]!);
    while (pool.size > 0) {
      const [partition, { items, next }] = await pool.take();
      ask(partition, next);
      for (const [publisher, value, ...after] of items) {
        places[partition] = after;
        yield { key: publisher, value: decode<Value>(value), cursor: this.#cursorOf(places) };
      }
      places[partition] = next;
    }
  }

  #address(partition: number): { slot: number; topic: string; partition: number } {
    const topic = this.#topic;
    return { slot: partitionSlot(topic, partition, this.#peers.routes.owners.length), topic, partition };
  }

  #cursorOf(places: readonly Place[]): string {
    const writer = this.#writer;
    writer.length = 0;
    writer.uint(hashText(this.#topic));
    for (const place of places) for (const number of place) writer.uint(number);
    return `c${writer.buffer.toString('base64url', 0, writer.length)}`;
  }

  #placesOf(cursor: string): Place[] {
    try {
      const reader = new Reader(Buffer.from(cursor.slice(1), 'base64url'));
      reader.uint();
      const places = partitions.map((): Place => [reader.uint(), reader.uint()]);
      if (this.#cursorOf(places) === cursor) return places;
    } catch {
      // Reported below.
    }
    throw new SlotmeshError('BAD_INPUT', `"from" must be "now", "start" or a cursor of the topic "${this.#topic}"`);
  }
}
