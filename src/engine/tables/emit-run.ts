// Events of one kind that a handler emits in a row are staged as a run: for each, its slot and its payload. A long run
// is stored as it is, in one outbox note under its last number, and taken apart only as its events are sent. A note for
// each would stall the node twice as long, and take twice the bytes.
import { Reader } from '../../base/reader.ts';
import { Writer } from '../../base/writer.ts';
import type { Note } from '../../storage/contract.ts';
import { Entry, isClient, ownEvents, type Trace, writeHead } from '../../wire/entry.ts';

export interface StagedRun {
  readonly name: string;
  readonly count: number;
  readonly start: number;
  readonly end: number;
}

/** That of one event of a run. */
export function traceAt(trace: Trace, place: number): Trace {
  return trace.firstId === undefined ? trace : { ...trace, firstId: `${trace.firstId}.${place}` };
}

/** An outbox note that holds a whole run. */
export function runNote({ name, count, start, end }: StagedRun, staged: Buffer, trace: Trace): Buffer {
  const writer = new Writer(end - start + 1024);
  writer.u16(0);
  writeHead(writer, ownEvents.run, trace);
  writer.bytes(Buffer.from(name));
  writer.uint(count);
  writer.raw(staged, start, end);
  return writer.view();
}

/** Gives the events of a run's note, one at a time. */
export class EmitRun {
  /** Of the next event. */
  number: number;
  readonly last: number;
  readonly #first: number;
  readonly #reader: Reader;
  readonly #name: string;
  readonly #trace: Trace;
  /** Which all share, unless each has an id of its own. */
  readonly #head: Buffer;

  constructor(note: Buffer, last: number) {
    this.#reader = new Reader(note, 2);
    const entry = new Entry(this.#reader, 0, '', last);
    this.#name = note.toString('utf8', entry.start, entry.end);
    this.#trace = entry;
    const head = new Writer();
    writeHead(head, this.#name, entry);
    this.#head = head.view();
    this.last = last;
    this.number = last - this.#reader.uint() + 1;
    this.#first = this.number;
  }

  get isOver(): boolean {
    return this.number > this.last;
  }

  /** What the events that are left will take as entries. */
  get bytes(): number {
    return this.#reader.buffer.length - this.#reader.at + (this.last + 1 - this.number) * (this.#head.length - 2);
  }

  /** Writes the next event as a note of its own would hold it, and returns its slot. */
  next(writer: Writer): number {
    const reader = this.#reader;
    const slot = reader.u16();
    const start = reader.skip(reader.uint());
    writer.u16(slot);
    if (this.#trace.firstId === undefined) writer.raw(this.#head);
    else writeHead(writer, this.#name, traceAt(this.#trace, this.number - this.#first));
    writer.bytes(reader.buffer, start, reader.at);
    this.number++;
    return slot;
  }
}

/** The notes, with one for each event of a run. */
export function* singleNotes(notes: Iterable<Note>): Generator<Note> {
  for (const note of notes) {
    if (!isRun(note)) yield note;
    else {
      const writer = new Writer();
      for (const run = new EmitRun(note.value, note.number); !run.isOver; ) {
        const { number } = run;
        run.next(writer);
        yield { ...note, number, value: writer.take() };
      }
    }
  }
}

function isRun({ kind, sender, value }: Note): boolean {
  // The name follows the slot and the entry's flags.
  return kind === 'outbox' && !isClient(sender) && new Reader(value, 3).text() === ownEvents.run;
}
