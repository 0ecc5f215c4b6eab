import type { Recurrence } from '../../app/cron.ts';
import type { Alarm } from '../../app/windows/event-time.ts';
import { SlotmeshError } from '../../base/errors.ts';
import { eventId, tickId } from '../../base/ids.ts';
import { Reader } from '../../base/reader.ts';
import { type Cancel, type Clock, earliestWall } from '../../base/world.ts';
import { Writer } from '../../base/writer.ts';
import type { Row } from '../../storage/contract.ts';
import { Entry, feedTag, type Trace, Tracking, writeHead } from '../../wire/entry.ts';
import { Suspicion } from '../../wire/events-frame.ts';
import type { Batch } from '../batch.ts';
import type { LocalTime } from '../event-time/local-time.ts';
import { Task } from '../execute/task.ts';
import { Alarms, type Pending } from './alarms.ts';
import { DueHeap } from './due-heap.ts';
import { evictInlineTimer } from './inline-timer.ts';
import { type Rows, separator, Table } from './rows.ts';
import { readTimerRow, readWhen, type TimerRow, writeWhen } from './timer-row.ts';

interface Timer extends Pending {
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
/** Timers that were put off, passed over at one go. A million of them at once would hold the node up. */
const passedOverMax = 2048;

/** A timer starts a flow that no client waits for. Its depth only marks it as not coming from a client. */
const newFlow = {
  tracking: Tracking.none,
  depth: 1,
  origin: '',
  flow: 0,
  barrier: 0,
  idempotencyKey: undefined,
  idempotencyRow: undefined,
};

export function timerName(stateRow: string, name: string): string {
  return stateRow + separator + name;
}

export function unitOfTimer(timer: string): string {
  return timer.slice(0, timer.indexOf(separator));
}

export function keyOfTimer(timer: string): string {
  return timer.slice(timer.indexOf(separator) + 1, timer.lastIndexOf(separator));
}

const stateRowOf = (timer: string): string => timer.slice(0, timer.lastIndexOf(separator));

export interface TimersParts {
  readonly clock: Clock;
  readonly rows: Rows;
  readonly sender: string;
  readonly countMax: number;
  readonly localTime: LocalTime;
  wake(): void;
}

/** The pending timers of the slots served here. Their events stay in storage until they fire. */
export class Timers {
  /** Those that go by event time. */
  readonly alarms: Alarms<Timer>;

  readonly #parts: TimersParts;
  readonly #sender: string;
  readonly #byName = new Map<string, Timer>();
  /** Made when it is first needed, as most apps never do. */
  #countByState: Map<string, number> | undefined;
  readonly #heap = new DueHeap<Timer>();
  readonly #writer = new Writer();
  #lastNumber = 0;
  /** Of this incarnation's settings: the last that an ended batch holds, and the last that is committed. */
  #endedNumber = 0;
  #committedNumber = 0;
  /** Those that came due before their setting was committed, with its number. */
  readonly #early = new Map<Timer, number>();
  /** The sender of the last timer that was adopted, which the next is likely to share. */
  #lastAdopted = '';
  /** On the wall clock. A timer that was due by then may be what ended its slot's last owner. */
  #adoptedMs = 0;
  #alarmMs = Number.POSITIVE_INFINITY;
  #stopAlarm: Cancel | undefined;

  constructor(parts: TimersParts) {
    this.#parts = parts;
    this.#sender = `t${parts.sender}`;
    this.alarms = new Alarms((unit) => parts.localTime.clockOf(unit));
  }

  get count(): number {
    return this.#byName.size;
  }

  /** No timer fires before this time on the wall clock. */
  get nextDueMs(): number {
    return this.#heap.first?.dueMs ?? Number.POSITIVE_INFINITY;
  }

  get isDue(): boolean {
    return this.#isDueByWall || this.alarms.isDue;
  }

  get #isDueByWall(): boolean {
    return this.#heap.first !== undefined && this.nextDueMs <= earliestWall(this.#parts.clock);
  }

  /** Throws if this would be one timer too many. */
  requireRoom(name: string): void {
    const { countMax } = this.#parts;
    if (this.count < countMax || this.#byName.has(name)) return;
    throw new SlotmeshError(
      'TOO_LARGE',
      `the node has ${countMax} timers, which is all that its heap holds; add nodes`,
    );
  }

  anyFor(stateRow: string): boolean {
    if (!this.#countByState) {
      this.#countByState = new Map();
      for (const name of this.#byName.keys()) this.#countFor(name, 1);
    }
    return this.#countByState.has(stateRow);
  }

  /** The bytes are the event's name and its payload. */
  set(
    batch: Batch,
    slot: number,
    name: string,
    when: number | Alarm,
    source: Buffer,
    start: number,
    end: number,
    firstId?: string,
  ): void {
    this.#write(
      batch,
      slot,
      name,
      { when, sender: this.#sender, number: ++this.#lastNumber, firstId },
      source,
      start,
      end,
    );
    this.#track(slot, name, when, this.#sender, this.#lastNumber);
  }

  /** A schedule that is set again with the same times keeps its next tick, which may be due already. */
  schedule(
    batch: Batch,
    slot: number,
    name: string,
    { recurrence, firstMs }: { recurrence: Recurrence; firstMs: number },
    firing: Buffer,
  ): void {
    const known = this.#byName.has(name) ? this.#read(slot, name) : undefined;
    const isSame = known?.recurrence?.cron === recurrence.cron && known.recurrence.timeZone === recurrence.timeZone;
    if (!isSame) this.set(batch, slot, name, firstMs, firing, 0, firing.length);
    else if (!known.firing.equals(firing)) this.#write(batch, slot, name, known, firing, 0, firing.length);
  }

  /** Call it when a timer's event has ended or gone on. A schedule then waits for its next tick. */
  fired(batch: Batch, { timer: name = '', event: { slot, tick } }: Task): void {
    const row = tick && this.#byName.has(name) ? this.#read(slot, name) : undefined;
    if (row?.recurrence) {
      const { recurrence, firing, firstId = eventId(row.sender, row.number) } = row;
      this.set(batch, slot, name, recurrence.next(tick!.dueMs), firing, 0, firing.length, firstId);
    } else this.cancel(batch, name);
  }

  cancel(batch: Batch, name: string): void {
    const timer = this.#byName.get(name);
    if (!timer) return;
    batch.delete(timer.slot, Table.timer, name);
    this.#forget(timer);
  }

  /** Call it when the task's turn has come. False if its timer has been cancelled, set again or put off. */
  stillStands(batch: Batch, { timer: name = '', event }: Task): boolean {
    const { slot, sender, number } = event;
    const timer = this.#byName.get(name);
    if (timer?.number !== number || timer.sender !== sender) return false;
    const { rows } = this.#parts;
    const stateRow = stateRowOf(name);
    const state = rows.get(slot, Table.state, stateRow);
    const [inline, rest] = (state && evictInlineTimer(state, name.slice(stateRow.length + 1))) ?? [];
    if (rest) batch.put(slot, Table.state, stateRow, rest);
    if (inline?.isAhead) this.set(batch, slot, name, inline.firesMs, inline.source, inline.start, inline.end);
    return !inline?.isAhead;
  }

  /** The event of a timer that is due. The timer stays pending until it is cancelled. */
  takeDue(): Task | undefined {
    const nowMs = earliestWall(this.#parts.clock);
    for (let left = passedOverMax; left > 0 && this.nextDueMs <= nowMs; left--) {
      const timer = this.#heap.first!;
      if (timer.firesMs > timer.dueMs) {
        timer.dueMs = timer.firesMs;
        this.#heap.settle(timer);
        continue;
      }
      this.#heap.remove(timer);
      if (this.#mayFire(timer)) return this.#taskOf(timer);
    }
    const alarm = this.alarms.takeDue();
    if (alarm && this.#mayFire(alarm)) return this.#taskOf(alarm);
    if (this.isDue) this.#parts.wake();
    return undefined;
  }

  /** The timers that the batch has set can fire once it is committed. */
  endBatch(batch: Batch): void {
    this.#setAlarm();
    const last = this.#lastNumber;
    if (last === this.#endedNumber) return;
    this.#endedNumber = last;
    batch.late.notices.push(() => {
      this.#committedNumber = last;
      for (const [timer, number] of this.#early) {
        if (number > last) continue;
        this.#early.delete(timer);
        if (timer.number !== number || this.#byName.get(timer.name) !== timer) continue;
        if (timer.alarm) this.alarms.queue(timer);
        else this.#heap.settle(timer);
        this.#parts.wake();
      }
    });
  }

  adopt(slot: number, rows: readonly Row[]): void {
    this.#adoptedMs = earliestWall(this.#parts.clock);
    for (const { name, value } of rows) {
      const reader = new Reader(value);
      const when = readWhen(reader);
      this.#lastAdopted = reader.text(this.#lastAdopted);
      this.#track(slot, name, when, this.#lastAdopted, reader.uint());
    }
  }

  forget(slots: ReadonlySet<number>): void {
    for (const timer of this.#byName.values()) if (slots.has(timer.slot)) this.#forget(timer);
    if (this.count > 0) return;
    this.#stopAlarm?.();
    this.#alarmMs = Number.POSITIVE_INFINITY;
  }

  /** Makes sure that there is a batch when the next timer is due. One that is due already is the batch loop's to retry. */
  #setAlarm(): void {
    const dueMs = this.#heap.first?.dueMs;
    if (dueMs === undefined || dueMs >= this.#alarmMs || this.#isDueByWall) return;
    const { clock } = this.#parts;
    this.#stopAlarm?.();
    this.#alarmMs = dueMs;
    this.#stopAlarm = clock.after(Math.min(dueMs - earliestWall(clock), sleepMaxMs), () => {
      this.#alarmMs = Number.POSITIVE_INFINITY;
      this.#parts.wake();
    });
  }

  /** A setting that a crash undid would be made again under another id, and so would its handler's outside calls. */
  #mayFire(timer: Timer): boolean {
    if (timer.sender !== this.#sender || timer.number <= this.#committedNumber) return true;
    this.#early.set(timer, timer.number);
    return false;
  }

  #track(slot: number, name: string, when: number | Alarm, sender: string, number: number): void {
    const alarm = typeof when === 'number' ? undefined : { ...when, unit: unitOfTimer(name), isPastAt: false };
    const firesMs = alarm?.atMs ?? (when as number);
    let timer = this.#byName.get(name);
    if (timer && (alarm || timer.alarm)) {
      this.#forget(timer);
      timer = undefined;
    }
    if (timer) {
      timer.firesMs = firesMs;
      timer.sender = sender;
      timer.number = number;
      if (timer.place >= 0 && firesMs >= timer.dueMs) return;
      timer.dueMs = firesMs;
    } else {
      timer = { slot, name, firesMs, sender, number, dueMs: firesMs, place: -1, alarm };
      this.#byName.set(name, timer);
      this.#countFor(name, 1);
    }
    if (alarm) {
      this.alarms.add(timer);
      this.alarms.queue(timer);
    } else this.#heap.settle(timer);
  }

  #forget(timer: Timer): void {
    this.#byName.delete(timer.name);
    if (timer.alarm) this.alarms.remove(timer);
    else this.#heap.remove(timer);
    this.#countFor(timer.name, -1);
  }

  #countFor(name: string, change: number): void {
    if (!this.#countByState) return;
    const stateRow = stateRowOf(name);
    const count = (this.#countByState.get(stateRow) ?? 0) + change;
    if (count > 0) this.#countByState.set(stateRow, count);
    else this.#countByState.delete(stateRow);
  }

  #read(slot: number, name: string): TimerRow {
    return readTimerRow(this.#parts.rows.get(slot, Table.timer, name)!);
  }

  #write(
    batch: Batch,
    slot: number,
    name: string,
    { when, sender, number, firstId }: Pick<TimerRow, 'when' | 'sender' | 'number' | 'firstId'>,
    source: Buffer,
    start: number,
    end: number,
  ): void {
    const writer = this.#writer;
    writer.length = 0;
    writeWhen(writer, when);
    writer.text(sender);
    writer.uint(number);
    writer.raw(source, start, end);
    if (firstId) writer.text(firstId);
    batch.put(slot, Table.timer, name, writer.buffer, 0, writer.length);
  }

  #taskOf({ slot, name, sender, number, firesMs, alarm }: Timer): Task {
    const { event, payload, recurrence, firstId } = this.#read(slot, name);
    const writer = this.#writer;
    writer.length = 0;
    const round = this.#parts.localTime.stamp;
    // What a window emits is as late as that window was to close.
    let trace: Trace = round === undefined ? newFlow : { ...newFlow, round, feed: feedTag(0, !!alarm) };
    if (recurrence) {
      const tick = { ...recurrence.latest(firesMs, earliestWall(this.#parts.clock)), schedule: '' };
      trace = { ...trace, tick, firstId: tickId(firstId ?? eventId(sender, number), tick.dueMs) };
    }
    writeHead(writer, event, trace);
    writer.bytes(payload);
    const suspicion = sender !== this.#sender && firesMs <= this.#adoptedMs ? Suspicion.crashOrHang : Suspicion.none;
    const task = new Task(new Entry(new Reader(writer.take()), slot, sender, number), suspicion);
    task.timer = name;
    task.key = keyOfTimer(name);
    return task;
  }
}
