import { Reader } from '../../base/reader.ts';
import { type Cancel, type Clock, earliestWall } from '../../base/world.ts';
import { Writer } from '../../base/writer.ts';
import type { Row } from '../../storage/contract.ts';
import { format1Tag } from '../../topology/lineage.ts';
import type { Publications } from '../../wire/calls.ts';
import type { Entry } from '../../wire/entry.ts';
import type { PartitionEnd } from '../../wire/erasure.ts';
import {
  continued,
  expiredCursor,
  generationAt,
  type Lineage,
  type Place,
  resumption,
  type Span,
} from '../../wire/generations.ts';
import { partitionName, partitionOf } from '../../wire/partitions.ts';
import type { Batch } from '../batch.ts';
import type { Code } from '../code.ts';
import { type Rows, separator, Table } from './rows.ts';

/** A partition's row of format 1 lacks them. */
const format1Generations: Span['generations'] = [{ name: [format1Tag, 0], start: 0 }];
const emptySpan: Span = { first: 0, end: 0, generations: [] };

const chunkBytesMax = 64 * 1024;
/** What one read looks through. A subscriber asks for more when it is ready, so a slow one costs a node nothing. */
const readBytesMax = 256 * 1024;
const readChunksMax = 1024;
/** Deleted from a partition each second. A batch writes about one, and a node runs fewer batches than this. */
const expiringChunksMax = 20_000;

/** What one batch looks through for an erasure. */
const erasingBytesMax = 1024 * 1024;
/** Of publications that 0.1.0 stored. No unit has this name. */
const unknownUnit = '$';

/** Hears of each publication, with its value still encoded. */
export type OnPublish = (topic: string, key: string, value: Buffer) => void;

/**
 * The topic partitions of the slots served here. Each is a row with its span, and chunks: a time, then keys and values.
 * A name with no value is the unit that made the publications after it. No name and no value is an erased publication,
 * which keeps its place so that cursors keep their meaning.
 */
export class Topics {
  /** Set from each topology, before any slot that it brings is served. */
  lineage!: Lineage;
  readonly #clock: Clock;
  readonly #rows: Rows;
  readonly #code: Code;
  readonly #onAdd: OnPublish | undefined;
  readonly #slotByPartition = new Map<string, number>();
  readonly #open = new Map<string, { readonly chunk: Writer; unit: string }>();
  readonly #waiters = new Map<string, Set<() => void>>();

  constructor(clock: Clock, rows: Rows, code: Code, onAdd: OnPublish | undefined) {
    this.#onAdd = onAdd;
    this.#clock = clock;
    this.#rows = rows;
    this.#code = code;
  }

  add(batch: Batch, { slot, source, start, end }: Entry): void {
    const reader = new Reader(source, start, end);
    const topic = reader.text();
    const keyAt = reader.at;
    const key = reader.text();
    const name = partitionName(topic, partitionOf(key));
    const valueAt = reader.skip(reader.uint());
    const valueEnd = reader.at;
    this.#onAdd?.(topic, key, source.subarray(valueAt, valueEnd));
    let open = this.#open.get(name);
    if (!open) {
      if (this.#open.size === 0) batch.beforeSeal(() => this.#closeAll(batch));
      open = { chunk: new Writer(), unit: unknownUnit };
      open.chunk.f64(this.#clock.wall());
      this.#open.set(name, open);
      this.#slotByPartition.set(name, slot);
    }
    const { chunk } = open;
    const unit = reader.done ? unknownUnit : reader.text(open.unit);
    if (unit !== open.unit) writeName(chunk, unit);
    open.unit = unit;
    chunk.raw(source, keyAt, valueEnd);
    if (chunk.length > chunkBytesMax) this.#close(batch, name, chunk);
  }

  span(slot: number, name: string): Span {
    return continued(this.#stored(slot, name), this.lineage);
  }

  read(slot: number, name: string, place: Place, keys: readonly string[] | undefined): Publications {
    const wanted = keys && new Set(keys);
    const { lineage } = this;
    const span = this.span(slot, name);
    const resumed = resumption(span, lineage, place);
    if (!resumed) throw expiredCursor();
    const { chunk: from, index: skipped } = resumed;
    const { name: generation, end } = generationAt(span, from);
    const items: Publications['items'][number][] = [];
    let chunk = from;
    for (let bytes = 0; chunk < Math.min(end, from + readChunksMax) && bytes < readBytesMax; chunk++) {
      const reader = new Reader(this.#rows.get(slot, Table.publication, chunkRow(name, chunk))!);
      bytes += reader.end;
      reader.f64();
      for (let count = 0; !reader.done; ) {
        const [publisher, value] = [reader.text(), reader.bytes()];
        if (value.length > 0 || publisher === '') count++;
        if (value.length === 0 || (chunk === from && count <= skipped) || wanted?.has(publisher) === false) continue;
        items.push(reader.done ? [publisher, value, chunk + 1, 0] : [publisher, value, chunk, count]);
      }
    }
    // A place that is past a loss stays as it is until something new is read: a later restore may bring more back.
    return { items, next: chunk > from ? { generation, chunk, index: 0 } : undefined, span, lineage };
  }

  /** Calls the listener, within the batch, whenever the partition may have more to read. */
  onMore(name: string, listener: () => void): Cancel {
    const listeners = this.#waiters.get(name) ?? new Set();
    this.#waiters.set(name, listeners.add(listener));
    return () => {
      if (listeners.delete(listener) && listeners.size === 0) this.#waiters.delete(name);
    };
  }

  /** Of every topic that has this partition here, also of those that the app no longer has. */
  ends(partition: number): PartitionEnd[] {
    return [...this.#slotByPartition]
      .filter(([name]) => name.endsWith(partitionName('', partition)))
      .map(([name, slot]) => ({ slot, name, end: this.#stored(slot, name).end }));
  }

  /** Erases what the units have published under each key before its chunk in `ends`, in some chunks starting at `from`. */
  erase(
    batch: Batch,
    slot: number,
    name: string,
    from: number,
    ends: ReadonlyMap<string, number>,
    isChosen: (unit: string) => boolean,
  ): { count: number; next: number | undefined } {
    const span = this.#stored(slot, name);
    const end = Math.min(span.end, Math.max(...ends.values()));
    let [count, chunk] = [0, Math.max(from, span.first)];
    for (let left = readChunksMax, bytes = 0; chunk < end && left > 0 && bytes < erasingBytesMax; left--, chunk++) {
      const row = this.#rows.get(slot, Table.publication, chunkRow(name, chunk))!;
      const [reader, kept, before] = [new Reader(row), new Writer(row.length), count];
      bytes += row.length;
      kept.f64(reader.f64());
      for (let unit = unknownUnit; !reader.done; ) {
        const [start, key, { length }] = [reader.at, reader.text(), reader.bytes()];
        if (length === 0) unit = key || unit;
        if (length > 0 && chunk < (ends.get(key) ?? 0) && (unit === unknownUnit || isChosen(unit))) {
          writeName(kept, '');
          count++;
        } else kept.raw(row, start, reader.at);
      }
      if (count > before) batch.put(slot, Table.publication, chunkRow(name, chunk), kept.view());
    }
    return { count, next: chunk < end ? chunk : undefined };
  }

  /** Deletes chunks that are past their topic's retention. */
  expire(batch: Batch): void {
    const [rows, clock, { app }] = [this.#rows, this.#clock, this.#code];
    for (const [name, slot] of this.#slotByPartition) {
      const retainMs = app.topics.get(name.slice(0, name.indexOf(separator)))?.retainMs;
      if (retainMs === undefined) continue;
      const span = this.#stored(slot, name);
      const { first, end } = span;
      let kept = first;
      for (; kept < Math.min(end, first + expiringChunksMax); kept++) {
        if (rows.get(slot, Table.publication, chunkRow(name, kept))!.readDoubleLE() + retainMs > earliestWall(clock))
          break;
        batch.delete(slot, Table.publication, chunkRow(name, kept));
      }
      if (kept > first) batch.putValue(slot, Table.partition, name, { ...span, first: kept } satisfies Span);
    }
  }

  adopt(slot: number, rows: readonly Row[]): void {
    for (const { name } of rows) {
      this.#slotByPartition.set(name, slot);
      this.#tellOfMore(name);
    }
  }

  forget(slots: ReadonlySet<number>): void {
    for (const [name, slot] of this.#slotByPartition) if (slots.has(slot)) this.#slotByPartition.delete(name);
  }

  #stored(slot: number, name: string): Span {
    const span = this.#rows.getValue<Span>(slot, Table.partition, name) ?? emptySpan;
    return span.generations ? span : { ...span, generations: format1Generations };
  }

  #closeAll(batch: Batch): void {
    for (const [name, { chunk }] of this.#open) this.#close(batch, name, chunk);
  }

  #close(batch: Batch, name: string, chunk: Writer): void {
    const slot = this.#slotByPartition.get(name)!;
    const { first, end, generations } = this.span(slot, name);
    batch.put(slot, Table.publication, chunkRow(name, end), chunk.buffer, 0, chunk.length);
    batch.putValue(slot, Table.partition, name, { first, end: end + 1, generations } satisfies Span);
    this.#open.delete(name);
    this.#tellOfMore(name);
  }

  #tellOfMore(name: string): void {
    for (const listener of this.#waiters.get(name) ?? []) listener();
  }
}

function writeName(chunk: Writer, name: string): void {
  chunk.text(name);
  chunk.uint(0);
}

const chunkRow = (partition: string, chunk: number): string => partition + separator + chunk;
