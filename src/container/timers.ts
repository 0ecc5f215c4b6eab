import { Reader } from '../base/reader.ts';
import type { Cancel } from '../base/world.ts';
import { Writer } from '../base/writer.ts';
import type { Row } from '../storage/contract.ts';
import { Tracking, writeHead } from '../wire/entry.ts';
import { Suspicion } from '../wire/events-frame.ts';
import { Arrival } from './arrival.ts';
import { type Due, DueHeap } from './due-heap.ts';
import { evictLodger } from './lodger.ts';
import { separator, Table } from './rows.ts';
import type { Surroundings } from './surroundings.ts';

interface Timer extends Due {
  readonly slot: number;
  readonly name: string;
  /** When it fires. A timer that is put off keeps its early `dueMs` until that comes, so a reset moves nothing. */
  firesMs: number;
  /** With `number`, the id of this setting of it. */
  sender: string;
  number: number;
}

/** The longest sleep, so that a jump of the wall clock is noticed. */
const sleepMaxMs = 1000;
/** Timers looked at in one batch, so that a million that are due at once do not starve other events. */
const batchTimersMax = 2048;

/** A timer starts a flow that no client waits for. Its depth only marks it as not coming from a client. */
const newFlow = { tracking: Tracking.none, depth: 1, origin: '', flow: 0, era: 0, once: undefined, home: undefined };

export function timerName(cell: string, name: string): string {
  return cell + separator + name;
}

const cellOf = (timer: string): string => timer.slice(0, timer.lastIndexOf(separator));

/** The pending timers of the slots served here. Their events stay in storage until they fire. */
export class Timers {
  readonly #around: Surroundings;
  readonly #sender: string;
  readonly #byName = new Map<string, Timer>();
  /** Made when it is first needed, as most apps never do. */
  #countByCell: Map<string, number> | undefined;
  readonly #heap = new DueHeap<Timer>();
  readonly #writer = new Writer();
  #lastNumber = 0;
  /** Of this life's settings: the last that an ended batch holds, and the last that is committed. */
  #endedNumber = 0;
  #committedNumber = 0;
  /** Those that came due before their setting was committed, with its number. */
  readonly #early = new Map<Timer, number>();
  /** The sender of the last timer that was adopted, which the next is likely to share. */
  #lastAdopted = '';
  #alarmMs = Number.POSITIVE_INFINITY;
  #stopAlarm: Cancel | undefined;

  constructor(around: Surroundings) {
    this.#around = around;
    this.#sender = `t${around.sender}`;
  }

  get count(): number {
    return this.#byName.size;
  }

  /** No timer fires before this time on the wall clock. */
  get nextDueMs(): number {
    return this.#heap.first?.dueMs ?? Number.POSITIVE_INFINITY;
  }

  anyFor(cell: string): boolean {
    if (!this.#countByCell) {
      this.#countByCell = new Map();
      for (const name of this.#byName.keys()) this.#countCell(name, 1);
    }
    return this.#countByCell.has(cell);
  }

  /** The bytes are the event's name and its payload. */
  set(slot: number, name: string, firesMs: number, source: Buffer, start: number, end: number): void {
    const writer = this.#writer;
    writer.length = 0;
    writer.f64(firesMs);
    writer.text(this.#sender);
    writer.uint(++this.#lastNumber);
    writer.raw(source, start, end);
    this.#around.rows.put(slot, Table.timer, name, writer.buffer, 0, writer.length);
    this.#track(slot, name, firesMs, this.#sender, this.#lastNumber);
  }

  cancel(name: string): void {
    const timer = this.#byName.get(name);
    if (!timer) return;
    this.#around.rows.delete(timer.slot, Table.timer, name);
    this.#forget(timer);
  }

  /** Call it when the arrival's turn has come. False if its timer has been cancelled, set again or put off. */
  stillStands({ timer: name = '', slot, sender, number }: Arrival): boolean {
    const timer = this.#byName.get(name);
    if (timer?.number !== number || timer.sender !== sender) return false;
    const { rows } = this.#around;
    const cell = cellOf(name);
    const state = rows.get(slot, Table.state, cell);
    const [lodger, rest] = (state && evictLodger(state, name.slice(cell.length + 1))) ?? [];
    if (rest) rows.put(slot, Table.state, cell, rest);
    if (lodger?.isAhead) this.set(slot, name, lodger.firesMs, lodger.source, lodger.start, lodger.end);
    return !lodger?.isAhead;
  }

  /** The events of the timers that are due. Each stays pending until cancelled. */
  takeDue(): Arrival[] {
    const due: Arrival[] = [];
    if (!this.#heap.first) return due;
    const nowMs = this.#around.clock.wall();
    for (let left = batchTimersMax; left > 0 && this.nextDueMs <= nowMs; left--) {
      const timer = this.#heap.first!;
      if (timer.firesMs > timer.dueMs) {
        timer.dueMs = timer.firesMs;
        this.#heap.settle(timer);
      } else {
        this.#heap.remove(timer);
        // A setting that a crash undid would be made again under another id, and so would its handler's outside calls.
        if (timer.sender === this.#sender && timer.number > this.#committedNumber) this.#early.set(timer, timer.number);
        else due.push(this.#arrivalOf(timer));
      }
    }
    return due;
  }

  /** Ends a batch. The returned function lets the timers that it has set fire. */
  endBatch(): (() => void) | undefined {
    const last = this.#lastNumber;
    if (last === this.#endedNumber) return undefined;
    this.#endedNumber = last;
    return () => {
      this.#committedNumber = last;
      for (const [timer, number] of this.#early) {
        if (number > last) continue;
        this.#early.delete(timer);
        if (timer.number !== number || this.#byName.get(timer.name) !== timer) continue;
        this.#heap.settle(timer);
        this.#around.wake();
      }
    };
  }

  /** Makes sure that there is a batch when the next timer is due. */
  setAlarm(): void {
    const dueMs = this.#heap.first?.dueMs;
    if (dueMs === undefined || dueMs >= this.#alarmMs) return;
    const { clock } = this.#around;
    this.#stopAlarm?.();
    this.#alarmMs = dueMs;
    this.#stopAlarm = clock.after(Math.max(0, Math.min(dueMs - clock.wall(), sleepMaxMs)), () => {
      this.#alarmMs = Number.POSITIVE_INFINITY;
      this.#around.wake();
    });
  }

  adopt(slot: number, { name, value }: Row): void {
    const reader = new Reader(value);
    const firesMs = reader.f64();
    this.#lastAdopted = reader.text(this.#lastAdopted);
    this.#track(slot, name, firesMs, this.#lastAdopted, reader.uint());
  }

  release(leaves: (slot: number) => boolean): void {
    for (const timer of this.#byName.values()) if (leaves(timer.slot)) this.#forget(timer);
    if (this.count > 0) return;
    this.#stopAlarm?.();
    this.#alarmMs = Number.POSITIVE_INFINITY;
  }

  #track(slot: number, name: string, firesMs: number, sender: string, number: number): void {
    let timer = this.#byName.get(name);
    if (timer) {
      timer.firesMs = firesMs;
      timer.sender = sender;
      timer.number = number;
      if (timer.place >= 0 && firesMs >= timer.dueMs) return;
      timer.dueMs = firesMs;
    } else {
      timer = { slot, name, firesMs, sender, number, dueMs: firesMs, place: -1 };
      this.#byName.set(name, timer);
      this.#countCell(name, 1);
    }
    this.#heap.settle(timer);
  }

  #forget(timer: Timer): void {
    this.#byName.delete(timer.name);
    this.#heap.remove(timer);
    this.#countCell(timer.name, -1);
  }

  #countCell(name: string, change: number): void {
    if (!this.#countByCell) return;
    const cell = cellOf(name);
    const count = (this.#countByCell.get(cell) ?? 0) + change;
    if (count > 0) this.#countByCell.set(cell, count);
    else this.#countByCell.delete(cell);
  }

  #arrivalOf({ slot, name, sender, number }: Timer): Arrival {
    const row = new Reader(this.#around.rows.get(slot, Table.timer, name)!);
    row.f64();
    row.text();
    row.uint();
    const writer = this.#writer;
    writer.length = 0;
    writeHead(writer, row.text(), newFlow);
    writer.raw(row.buffer, row.at, row.end);
    const arrival = new Arrival(new Reader(writer.take()), slot, sender, number);
    arrival.timer = name;
    arrival.key = cellOf(name).slice(name.indexOf(separator) + 1);
    arrival.alone = true;
    if (sender !== this.#sender) arrival.suspicion = Suspicion.crashOrHang;
    return arrival;
  }
}
