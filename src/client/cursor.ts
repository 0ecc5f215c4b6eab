import { SlotmeshError } from '../base/errors.ts';
import { hashText } from '../base/hash.ts';
import { Reader } from '../base/reader.ts';
import { Writer } from '../base/writer.ts';
import { format1Tag } from '../topology/lineage.ts';
import { foreignCursor, type Generation, isSameGeneration, type Place } from '../wire/generations.ts';
import { partitions } from '../wire/partitions.ts';

/** The first letter of a cursor's text. Users store these, so each layout stays readable. */
const Mark = { format1: 'c', format2: 'd' } as const;

/**
 * A reader's place in each partition of a topic. Its text holds the topic's hash, the reader's lineage of clusters, each
 * generation with a mask of the partitions that are in it, and then each partition's chunk and index.
 */
export class Cursor {
  readonly #topic: string;
  readonly #places: Place[];
  #clusters: readonly number[];
  readonly #writer = new Writer();
  /** The bytes before the chunks, which seldom change, and are written again only then. */
  #headBytes = 0;

  constructor(topic: string, clusters: readonly number[], places: Place[]) {
    this.#topic = topic;
    this.#clusters = clusters;
    this.#places = places;
  }

  static parse(topic: string, text: string): Cursor {
    try {
      const reader = new Reader(Buffer.from(text.slice(1), 'base64url'));
      const isOfTopic = reader.uint() === hashText(topic);
      const isFormat1 = text[0] === Mark.format1;
      const { clusters, generations } = isFormat1 ? format1Head : readHead(reader);
      const places = generations.map((generation) => ({ generation, chunk: reader.uint(), index: reader.uint() }));
      const cursor = new Cursor(topic, clusters, places);
      const isWhole = isFormat1 ? reader.buffer.toString('base64url') === text.slice(1) : cursor.text() === text;
      if (isOfTopic && isWhole && reader.done) return cursor;
    } catch {
      // Reported below.
    }
    throw new SlotmeshError('BAD_INPUT', `"from" must be "now", "start" or a cursor of the topic "${topic}"`);
  }

  place(partition: number): Place {
    return this.#places[partition]!;
  }

  move(partition: number, place: Place): void {
    if (!isSameGeneration(place.generation, this.place(partition).generation)) this.#headBytes = 0;
    this.#places[partition] = place;
  }

  /**
   * Makes it a cursor of the last of these clusters. What it read in a cluster that is not among them counts as read at
   * the very end of the last one that both descend from.
   */
  carryOver(clusters: readonly number[]): void {
    const shared = this.#clusters.findLastIndex((tag) => clusters.includes(tag));
    if (shared < 0) throw foreignCursor();
    const generation: Generation = [this.#clusters[shared]!, Number.MAX_SAFE_INTEGER];
    for (const [partition, place] of this.#places.entries()) {
      if (this.#clusters.indexOf(place.generation[0]) > shared) this.#places[partition] = { ...place, generation };
    }
    this.#clusters = clusters;
    this.#headBytes = 0;
  }

  text(): string {
    const writer = this.#writer;
    writer.length = this.#headBytes;
    if (this.#headBytes === 0) this.#writeHead();
    for (const { chunk, index } of this.#places) {
      writer.uint(chunk);
      writer.uint(index);
    }
    return Mark.format2 + writer.buffer.toString('base64url', 0, writer.length);
  }

  #writeHead(): void {
    const writer = this.#writer;
    writer.uint(hashText(this.#topic));
    writer.uint(this.#clusters.length);
    for (const tag of this.#clusters) writer.uint(tag);
    let written = 0;
    for (const [partition, { generation }] of this.#places.entries()) {
      if (written & (1 << partition)) continue;
      const members = partitions.filter((other) => isSameGeneration(this.place(other).generation, generation));
      const mask = members.reduce((bits, member) => bits | (1 << member), 0);
      for (const number of generation) writer.uint(number);
      writer.u16(mask);
      written |= mask;
    }
    this.#headBytes = writer.length;
  }
}

interface Head {
  readonly clusters: readonly number[];
  /** By partition. */
  readonly generations: readonly Generation[];
}

const format1Head: Head = { clusters: [format1Tag], generations: partitions.map(() => [format1Tag, 0]) };

function readHead(reader: Reader): Head {
  const clusters: number[] = [];
  for (let left = reader.uint(); left > 0; left--) clusters.push(reader.uint());
  const generations: Generation[] = [];
  while (partitions.some((partition) => !generations[partition])) {
    const generation: Generation = [reader.uint(), reader.uint()];
    const mask = reader.u16();
    for (const partition of partitions) if (mask & (1 << partition)) generations[partition] = generation;
  }
  return { clusters, generations };
}
