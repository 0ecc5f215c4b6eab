// Storage written the naive way, and random records to hold the real one against it.
import type { Random } from '../../src/base/random.ts';
import {
  brokenPosition,
  type Cut,
  comparePositions,
  emptyPosition,
  type Note,
  type Page,
  type Position,
  type RowId,
  type RowRange,
  type Storage,
  type WriteBatch,
} from '../../src/storage/contract.ts';

export const slots = [0, 1, 255, 256, 511];
export const tables = [0, 1, 7, 255];
export const names = ['', 'a', 'a\0', 'ab', 'b', 'é', '\uffff', '😀', 'long'.repeat(40), ...'0123456789'];
export const senders = ['c1', 'c2', 'node'];

/** Moved by every record, so that its position says how many survived a crash. */
export const countingSlot = 9;

export type Change = (writeBatch: WriteBatch) => void;

type Line = [slot: number, table: number, name: string, value: string];

export class Model implements WriteBatch {
  readonly length = 0;
  readonly rows = new Map<string, Line>();
  readonly positions = new Map<number, Position>();
  readonly lowWatermarks = new Map<string, number>();
  /** For each slot since its last copy: the positions that it has had, and the rows written on the way to each. */
  readonly history = new Map<number, { position: Position; rows: RowId[] }[]>();
  #notes: Note[] = [];
  #position = emptyPosition;

  apply(changes: readonly Change[], position: Position): void {
    this.#position = position;
    for (const change of changes) change(this);
  }

  put(slot: number, table: number, name: string, source: Uint8Array, start: number, end: number): void {
    this.rows.set(`${slot} ${table} ${name}`, [slot, table, name, Buffer.from(source).toString('hex', start, end)]);
    this.#move(slot, { table, name });
  }

  delete(slot: number, table: number, name: string): void {
    this.rows.delete(`${slot} ${table} ${name}`);
    this.#move(slot, { table, name });
  }

  note(...[kind, slot, sender, number, source, start, end]: Parameters<WriteBatch['note']>): void {
    const value = Buffer.from(source.subarray(start, end));
    this.copyNote({ kind, slot, sender, number, value, position: this.#position });
  }

  lowWatermark(sender: string, number: number): void {
    if (number > (this.lowWatermarks.get(sender) ?? 0)) this.lowWatermarks.set(sender, number);
  }

  dropOutbox(slot: number, sender: string, last: number): void {
    this.#notes = this.#notes.filter(
      (note) => !(note.kind === 'outbox' && note.slot === slot && note.sender === sender && note.number <= last),
    );
    this.#move(slot);
  }

  redactNotes(slots: Iterable<number>, ending: Buffer): void {
    this.#notes = this.#notes.flatMap((note) => {
      if (!note.sender.startsWith('c') || !note.value.toString('hex').endsWith(ending.toString('hex'))) return [note];
      return note.kind === 'receipt' ? [{ ...note, value: Buffer.of() }] : [];
    });
    for (const slot of slots) this.#move(slot);
  }

  beginCopy(slot: number, wipe: boolean): void {
    this.#notes = this.#notes.filter((note) => note.slot !== slot);
    for (const [key, line] of this.rows) if (wipe && line[0] === slot) this.rows.delete(key);
    this.positions.set(slot, brokenPosition);
    this.history.set(slot, []);
  }

  copyNote(note: Note): void {
    this.#notes.push(note);
    this.#move(note.slot);
  }

  endCopy(slot: number, position: Position): void {
    this.positions.set(slot, position);
    this.history.set(slot, [{ position, rows: [] }]);
  }

  seal(): Buffer {
    throw new Error('the model has no records');
  }

  get notes(): Note[] {
    return this.#notes
      .filter((note) => note.number >= (this.lowWatermarks.get(note.sender) ?? 0))
      .sort((a, b) => comparePositions(a.position, b.position));
  }

  lines(slot: number, [first, last]: readonly [number, number] = [0, 255]): Line[] {
    return [...this.rows.values()]
      .filter((line) => line[0] === slot && line[1] >= first && line[1] <= last)
      .sort((a, b) => a[1] - b[1] || Buffer.from(a[2]).compare(Buffer.from(b[2])));
  }

  #move(slot: number, row?: RowId): void {
    if (this.positions.get(slot) === brokenPosition) return;
    this.positions.set(slot, this.#position);
    const history = this.history.get(slot) ?? [{ position: emptyPosition, rows: [] }];
    if (history.at(-1)!.position !== this.#position) history.push({ position: this.#position, rows: [] });
    if (row) history.at(-1)!.rows.push(row);
    this.history.set(slot, history);
  }
}

export function pick<T>(items: readonly T[], random: Random): T {
  return items[Math.floor(random() * items.length)]!;
}

export function randomChanges(random: Random, batch: number): Change[] {
  const below = (limit: number): number => Math.floor(random() * limit);
  const change = (): Change => {
    const [slot, table, name] = [pick(slots, random), pick(tables, random), pick(names, random)];
    const [sender, kind] = [pick(senders, random), pick(['receipt', 'outbox'] as const, random)];
    const value = Buffer.alloc(2 + below(random() < 0.1 ? 200 : 12), `${random()}`.slice(2));
    const number = batch + below(20);
    const earlier = { epoch: 0, batch: 1 + below(3) };
    const choice = random();
    if (choice < 0.4) return (writeBatch) => writeBatch.put(slot, table, name, value, 1, value.length - 1);
    if (choice < 0.6) return (writeBatch) => writeBatch.delete(slot, table, name);
    if (choice < 0.82) return (writeBatch) => writeBatch.note(kind, slot, sender, number, value, 1, value.length - 1);
    if (choice < 0.85)
      return (writeBatch) => writeBatch.copyNote({ kind, slot, sender, number, value, position: earlier });
    if (choice < 0.9) return (writeBatch) => writeBatch.lowWatermark(sender, Math.max(0, number - 30));
    if (choice < 0.91) return (writeBatch) => writeBatch.redactNotes([slot], value.subarray(0, 1));
    if (choice < 0.95) return (writeBatch) => writeBatch.dropOutbox(slot, sender, number);
    if (choice < 0.965) return (writeBatch) => writeBatch.beginCopy(slot, table < 7);
    return (writeBatch) => writeBatch.endCopy(slot, earlier);
  };
  return [...Array.from({ length: 1 + below(10) }, change), (writeBatch) => writeBatch.delete(countingSlot, 0, '')];
}

export function linesOf(slot: number, { rows }: Page): Line[] {
  return rows.map(({ table, name, value }) => [slot, table, name, value.toString('hex')]);
}

export async function readAll(source: Cut | Storage, range: RowRange): Promise<Line[]> {
  const lines: Line[] = [];
  let after: RowId | undefined;
  do {
    const page = await source.scan({ ...range, after }, (page) => page);
    lines.push(...linesOf(range.slot, page));
    after = page.next;
  } while (after);
  return lines;
}
