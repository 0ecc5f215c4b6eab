import { Reader } from '../base/reader.ts';
import type { Cancel } from '../base/world.ts';
import { Writer } from '../base/writer.ts';
import type { Row } from '../storage/contract.ts';
import { Suspicion } from '../wire/events-frame.ts';
import { Arrival } from './arrival.ts';
import { separator, Table } from './rows.ts';
import type { Surroundings, Tally } from './surroundings.ts';

/** One key's events that are committed and have not run. They are rows, numbered from `first` up to `end`. */
export interface Mailbox {
  readonly slot: number;
  readonly name: string;
  first: number;
  end: number;
  /** Events below this number were here when the slot arrived. */
  suspectsEnd: number;
  /** Stops what the first event is waiting for, if anything: its async handler, or its back-off. */
  stop: Cancel | undefined;
  readonly tallies: Map<Tally, number>;
}

/** A keyless event waits for no other, so it has a mailbox to itself. */
const nameOf = (arrival: Arrival): string => (arrival.key === undefined ? `e${arrival.id}` : `k${arrival.key}`);

/** The mailboxes of the slots served here. Only their bounds are in memory, so a backlog costs disk. */
export class Mailboxes {
  /** Events in all of them. */
  count = 0;
  /** Those whose first event can run now, in the order in which they became so. */
  readonly ready = new Set<Mailbox>();

  readonly #around: Surroundings;
  readonly #byName = new Map<string, Mailbox>();
  readonly #writer = new Writer();

  constructor(around: Surroundings) {
    this.#around = around;
  }

  of(arrival: Arrival): Mailbox | undefined {
    return this.count === 0 ? undefined : this.#byName.get(nameOf(arrival));
  }

  holds(key: string): boolean {
    return this.#byName.has(`k${key}`);
  }

  add(arrival: Arrival): Mailbox {
    const mailbox = this.of(arrival) ?? this.#open(arrival.slot, nameOf(arrival), 0);
    this.#write(mailbox, mailbox.end++, arrival);
    this.#count(mailbox, arrival, 1);
    return mailbox;
  }

  first(mailbox: Mailbox): Arrival {
    const arrival = read(mailbox.slot, mailbox.name, this.#around.rows.get(mailbox.slot, Table.mail, rowOf(mailbox))!);
    if (mailbox.first < mailbox.suspectsEnd) arrival.suspicion = Suspicion.crashOrHang;
    return arrival;
  }

  /** Stores the first event anew, with its count of tries. */
  replaceFirst(mailbox: Mailbox, arrival: Arrival): void {
    this.#write(mailbox, mailbox.first, arrival);
  }

  removeFirst(mailbox: Mailbox, arrival: Arrival): void {
    this.#around.rows.delete(mailbox.slot, Table.mail, rowOf(mailbox));
    this.#count(mailbox, arrival, -1);
    this.ready.delete(mailbox);
    if (++mailbox.first === mailbox.end) this.#byName.delete(mailbox.name);
    else this.ready.add(mailbox);
  }

  /** Takes a mailbox out of turn until `resume`. */
  suspend(mailbox: Mailbox, stop: Cancel): void {
    mailbox.stop = stop;
    this.ready.delete(mailbox);
  }

  resume(mailbox: Mailbox): void {
    mailbox.stop = undefined;
    this.ready.add(mailbox);
  }

  adopt(slot: number, row: Row): void {
    const split = row.name.lastIndexOf(separator);
    const [name, number] = [row.name.slice(0, split), Number(row.name.slice(split + 1))];
    const mailbox = this.#byName.get(name) ?? this.#open(slot, name, number);
    mailbox.first = Math.min(mailbox.first, number);
    mailbox.end = Math.max(mailbox.end, number + 1);
    mailbox.suspectsEnd = mailbox.end;
    this.#count(mailbox, read(slot, name, row.value), 1);
  }

  release(leaves: (slot: number) => boolean): void {
    for (const mailbox of this.#byName.values()) {
      if (!leaves(mailbox.slot)) continue;
      this.#byName.delete(mailbox.name);
      this.ready.delete(mailbox);
      mailbox.stop?.();
      for (const [tally, count] of mailbox.tallies) tally.add(-count);
      this.count -= mailbox.end - mailbox.first;
    }
  }

  /** The longest ones, as keys and lengths. */
  longest(count: number): [key: string, events: number][] {
    const keyed = [...this.#byName.values()].filter(({ name }) => name.startsWith('k'));
    const lengths = keyed.map(({ name, first, end }): [string, number] => [name.slice(1), end - first]);
    return lengths.sort((a, b) => b[1] - a[1]).slice(0, count);
  }

  #open(slot: number, name: string, first: number): Mailbox {
    const mailbox: Mailbox = { slot, name, first, end: first, suspectsEnd: 0, stop: undefined, tallies: new Map() };
    this.#byName.set(name, mailbox);
    this.ready.add(mailbox);
    return mailbox;
  }

  #count(mailbox: Mailbox, arrival: Arrival, change: number): void {
    const tally = this.#around.tally(arrival);
    const count = (mailbox.tallies.get(tally) ?? 0) + change;
    if (count > 0) mailbox.tallies.set(tally, count);
    else mailbox.tallies.delete(tally);
    tally.add(change);
    this.count += change;
  }

  #write(mailbox: Mailbox, number: number, arrival: Arrival): void {
    const writer = this.#writer;
    writer.length = 0;
    writer.text(arrival.sender);
    writer.uint(arrival.number);
    arrival.write(writer);
    writer.uint(arrival.tries);
    writer.text(arrival.timer ?? '');
    this.#around.rows.put(mailbox.slot, Table.mail, rowOf(mailbox, number), writer.buffer, 0, writer.length);
  }
}

function rowOf(mailbox: Mailbox, number: number = mailbox.first): string {
  return mailbox.name + separator + number;
}

function read(slot: number, mailbox: string, bytes: Buffer): Arrival {
  const reader = new Reader(bytes);
  const [sender, number] = [reader.text(), reader.uint()];
  const arrival = new Arrival(reader, slot, sender, number);
  arrival.tries = reader.uint();
  arrival.timer = reader.text() || undefined;
  arrival.key = mailbox.startsWith('k') ? mailbox.slice(1) : undefined;
  return arrival;
}
