import { invariant } from '../../base/errors.ts';
import { type Cancel, type Clock, earliestWall } from '../../base/world.ts';
import { Writer } from '../../base/writer.ts';
import type { Row } from '../../storage/contract.ts';
import { type Entry, hopIdOf, Tracking } from '../../wire/entry.ts';
import { Suspicion } from '../../wire/events-frame.ts';
import type { Batch } from '../batch.ts';
import type { Routing } from '../execute/routing.ts';
import { RunQueue, type WorkClass } from '../execute/run-queue.ts';
import type { Task } from '../execute/task.ts';
import type { InFlightCounts } from '../in-flight.ts';
import { readMail, rowOf, writeMail } from './mail-row.ts';
import { hasRunnable, isFree, lengthFor, type Mail, type Mailbox, type MailQueue } from './mailbox.ts';
import { type Rows, separator, Table } from './rows.ts';
import { unitOfTimer } from './timers.ts';

/** A read that waits for some events which were committed before it. */
interface Reading {
  behind: [mailbox: Mailbox, end: number][];
  readonly unit: string | undefined;
  go(): void;
}

export interface MailboxesParts {
  readonly clock: Clock;
  readonly rows: Rows;
  readonly routing: Routing;
  readonly inFlight: InFlightCounts;
  readonly quantumMs: number;
  wake(): void;
}

/** The mailboxes of the slots served here: their rows, and which of their events can run. */
export class Mailboxes {
  /** Events in all of them, and the same with each kB counted as one more. */
  count = 0;
  weight = 0;
  /** That weight, by kind of event. */
  readonly weights = new Map<string, number>();
  /** The queues whose first event can run. */
  readonly ready: RunQueue<MailQueue>;

  readonly #parts: MailboxesParts;
  readonly #bySlot = new Map<number, Map<string, Mailbox>>();
  readonly #readings = new Set<Reading>();
  readonly #setAside: MailQueue[] = [];
  readonly #backOffs = new Map<MailQueue, Cancel>();
  readonly #writer = new Writer();

  constructor(parts: MailboxesParts) {
    this.#parts = parts;
    this.ready = new RunQueue(parts.quantumMs);
  }

  get isBackingOff(): boolean {
    return this.#backOffs.size > 0;
  }

  holds(slot: number, key: string): boolean {
    return this.#find(slot, `k${key}`) !== undefined;
  }

  /** How many events a new one would have to wait for. */
  ahead(task: Task): number {
    if (this.count === 0 || (task.key === undefined && !task.event.tick)) return 0;
    const mailbox = this.#find(task.event.slot, nameOf(task));
    return mailbox ? lengthFor(mailbox, this.#unitsOf(task)) : 0;
  }

  /**
   * A read sees the events that were committed before it, also those that were put off for others' sake. It does not
   * wait for an async handler or a back-off. These are the mailboxes that it must wait for, of one key or the slot.
   */
  before(slot: number, unit?: string, key?: string): Mailbox[] {
    if (this.count === 0) return [];
    const mailboxes = key === undefined ? [...(this.#bySlot.get(slot)?.values() ?? [])] : [this.#find(slot, `k${key}`)];
    return mailboxes.filter((it): it is Mailbox => it !== undefined && hasRunnable(it, unit, it.end));
  }

  /** Hurries what those mailboxes hold now, and calls `go` when it has run. */
  catchUp(mailboxes: readonly Mailbox[], unit: string | undefined, go: () => void): Cancel {
    const reading: Reading = { behind: mailboxes.map((it) => [it, it.end]), unit, go };
    for (const mailbox of mailboxes) this.#hurry(mailbox);
    this.#readings.add(reading);
    this.#parts.wake();
    return () => this.#readings.delete(reading);
  }

  endBatch(): void {
    for (const reading of this.#readings) {
      reading.behind = reading.behind.filter(([mailbox, end]) => hasRunnable(mailbox, reading.unit, end));
      if (reading.behind.length === 0) reading.go();
    }
  }

  /** A task that `isTaken` has had nothing ahead of it, and has started. */
  add(batch: Batch, task: Task, isTaken: boolean): void {
    const mailbox = this.#mailboxOf(task.event.slot, nameOf(task));
    if (!isTaken && task.event.tick?.schedule && this.#replacesTick(batch, mailbox, task)) return;
    const number = mailbox.end++;
    task.queue = this.#append(mailbox, number, task, this.#write(batch, mailbox, number, task));
    if (!isTaken) {
      noteTick(mailbox, number, task);
      if (number > 0 && task.event.tracking !== Tracking.none) this.#hurry(mailbox);
      this.#unblock(mailbox);
    } else {
      invariant(task.queue.length === 1, 'an event that has started has none ahead of it');
      task.queue.state = 'taken';
    }
  }

  /** The next event to run. Its queue waits until it is removed, backs off or is set aside. */
  take(nowMs: number, mayRun: (work: WorkClass) => boolean): Task | undefined {
    for (let queue = this.ready.take(nowMs, mayRun); queue; queue = this.ready.take(nowMs, mayRun)) {
      // One that was hurried is listed twice.
      if (queue.state !== 'ready') continue;
      // A deploy may have given it more units since it became ready.
      queue.state = isFree(queue) ? 'taken' : 'blocked';
      if (queue.state === 'blocked') continue;
      const { mailbox, first } = queue;
      const row = this.#parts.rows.get(mailbox.slot, Table.mail, rowOf(mailbox, first.number))!;
      const task = readMail(mailbox, row, first.suspicion);
      task.queue = queue;
      if (task.event.tick && mailbox.ticks?.get(tickNameOf(task)) === first.number)
        mailbox.ticks.delete(tickNameOf(task));
      return task;
    }
    return undefined;
  }

  /** Stores a taken event anew, with its count of tries. */
  rewrite(batch: Batch, task: Task): void {
    this.#write(batch, task.queue!.mailbox, task.queue!.first.number, task);
  }

  /** Call it when any task has ended. */
  remove(batch: Batch, { queue }: Task): void {
    if (!queue) return;
    invariant(queue.state === 'taken', 'only a taken event ends');
    const { mailbox, first } = queue;
    batch.delete(mailbox.slot, Table.mail, rowOf(mailbox, first.number));
    this.#count(queue.event, first, -1);
    queue.length--;
    queue.state = 'blocked';
    queue.isBrief = false;
    if (first.next) queue.first = first.next;
    else mailbox.queues = mailbox.queues.filter((it) => it !== queue);
    if (mailbox.queues.length === 0) this.#bySlot.get(mailbox.slot)!.delete(mailbox.name);
    else this.#unblock(mailbox);
  }

  backOff(queue: MailQueue, delayMs: number): void {
    const retry = (): void => {
      this.#backOffs.delete(queue);
      this.putBack(queue);
    };
    queue.isBrief = false;
    this.#backOffs.set(queue, this.#parts.clock.after(delayMs, retry, 'back-off'));
  }

  /** Lets a taken event that has not run have another turn. */
  putBack(queue: MailQueue): void {
    if (queue.state === 'gone') return;
    queue.state = 'blocked';
    this.#unblock(queue.mailbox);
    this.#parts.wake();
  }

  /** Leaves a taken event where it is, until `reconsider`. */
  setAside({ queue }: Task): void {
    this.#setAside.push(queue!);
  }

  reconsider(): void {
    for (const queue of this.#setAside.splice(0)) this.putBack(queue);
  }

  /** After a deploy, an event waits for the units that it had and for those that it has now. */
  followCode(): void {
    for (const { queues } of this.#all()) {
      for (const queue of queues) queue.units = [...new Set([...queue.units, ...this.#unitsFor(queue)])];
    }
  }

  /** Takes in all the mail of a slot that has arrived. Any of it may be what ended the slot's last owner. */
  adopt(slot: number, rows: readonly Row[]): void {
    const numbered = rows.map(({ name, value }) => {
      const split = name.lastIndexOf(separator);
      return { mailbox: this.#mailboxOf(slot, name.slice(0, split)), number: Number(name.slice(split + 1)), value };
    });
    for (const { mailbox, number, value } of numbered.sort((a, b) => a.number - b.number)) {
      mailbox.end = number + 1;
      const task = readMail(mailbox, value, Suspicion.crashOrHang);
      const queue = this.#append(mailbox, number, task, value.length);
      const leftMs = task.retryMs - earliestWall(this.#parts.clock);
      if (task.tries === 0) noteTick(mailbox, number, task);
      if (leftMs > 0 && queue.length === 1) {
        queue.state = 'taken';
        this.backOff(queue, leftMs);
      } else this.#unblock(mailbox);
    }
  }

  forget(slots: ReadonlySet<number>): void {
    for (const slot of slots) {
      const mailboxes = [...(this.#bySlot.get(slot)?.values() ?? [])];
      this.#bySlot.delete(slot);
      for (const queue of mailboxes.flatMap(({ queues }) => queues.splice(0))) this.#end(queue);
    }
  }

  /** The key's own mailbox, and those of its runs' attempts. */
  of(slot: number, key: string): Mailbox[] {
    const { rows, routing } = this.#parts;
    return [...(this.#bySlot.get(slot)?.values() ?? [])].filter((mailbox) => {
      const [queue] = mailbox.queues;
      if (!queue || !routing.isAttempt(queue.event)) return mailbox.name === `k${key}`;
      const row = rows.get(slot, Table.mail, rowOf(mailbox, queue.first.number))!;
      return readMail(mailbox, row, Suspicion.none).event.caller?.key === key;
    });
  }

  /** Those of the chosen schedules' keyless ticks. */
  ofSchedules(slot: number, isChosen: (timer: string) => boolean): Mailbox[] {
    return [...(this.#bySlot.get(slot)?.values() ?? [])].filter(
      ({ name }) => name[0] === 's' && isChosen(name.slice(1)),
    );
  }

  /** Stores anew the events to which `change` gives another trace. They keep their places, attempts and back-offs. */
  retrace(batch: Batch, change: (event: Entry) => Entry): void {
    for (const mailbox of this.#all()) {
      for (const queue of mailbox.queues) {
        for (let mail: Mail | undefined = queue.first; mail; mail = mail.next) {
          const row = mail.namesSender && this.#parts.rows.get(mailbox.slot, Table.mail, rowOf(mailbox, mail.number));
          if (!row) continue;
          const task = readMail(mailbox, row, mail.suspicion);
          const event = change(task.event);
          if (event === task.event) continue;
          if (event.tick) mailbox.ticks?.delete(tickNameOf(task));
          task.event = event;
          this.#write(batch, mailbox, mail.number, task);
          batch.splitIfLarge(mailbox.slot);
        }
      }
    }
  }

  /**
   * Takes the chosen queues out of a mailbox, also those whose first event has started. The events that `stay`
   * are stored anew, in their old places, and start over.
   */
  sift(batch: Batch, mailbox: Mailbox, isChosen: (queue: MailQueue) => boolean, stays: (task: Task) => boolean): void {
    const { slot } = mailbox;
    const chosen = mailbox.queues.filter(isChosen);
    mailbox.queues = mailbox.queues.filter((queue) => !chosen.includes(queue));
    for (const queue of chosen) {
      this.#end(queue);
      for (let mail: Mail | undefined = queue.first; mail; mail = mail.next) {
        const name = rowOf(mailbox, mail.number);
        const task = readMail(mailbox, this.#parts.rows.get(slot, Table.mail, name)!, mail.suspicion);
        if (stays(task)) this.#append(mailbox, mail.number, task, this.#write(batch, mailbox, mail.number, task));
        else batch.delete(slot, Table.mail, name);
        batch.splitIfLarge(slot);
      }
    }
    if (mailbox.queues.length === 0) this.#bySlot.get(slot)!.delete(mailbox.name);
    else this.#unblock(mailbox);
  }

  /** The longest ones, as keys and lengths. */
  longest(count: number): [key: string, events: number][] {
    const longest: [string, number][] = [];
    for (const { name, queues } of this.#all()) {
      const length = queues.reduce((sum, queue) => sum + queue.length, 0);
      if (!name.startsWith('k') || length <= (longest[count - 1]?.[1] ?? 0)) continue;
      longest.push([name.slice(1), length]);
      longest.sort((a, b) => b[1] - a[1]).splice(count);
    }
    return longest;
  }

  *#all(): Generator<Mailbox> {
    for (const mailboxes of this.#bySlot.values()) yield* mailboxes.values();
  }

  #find(slot: number, name: string): Mailbox | undefined {
    return this.#bySlot.get(slot)?.get(name);
  }

  #mailboxOf(slot: number, name: string): Mailbox {
    const mailboxes = this.#bySlot.get(slot) ?? new Map<string, Mailbox>();
    const mailbox = mailboxes.get(name) ?? { slot, name, queues: [], end: 0, awaitedEnd: 0 };
    this.#bySlot.set(slot, mailboxes.set(name, mailbox));
    return mailbox;
  }

  #append(mailbox: Mailbox, number: number, task: Task, bytes: number): MailQueue {
    const { name: event, origin, tracking, tick } = task.event;
    const counter = this.#parts.inFlight.of(task.event, event, true);
    const weight = 1 + (bytes >> 10);
    const mail: Mail = {
      origin,
      isAwaited: tracking !== Tracking.none,
      namesSender: tick !== undefined || (tracking !== Tracking.none && task.event.depth > 0),
      number,
      weight,
      counter,
      suspicion: task.suspicion,
      next: undefined,
    };
    this.#count(event, mail, 1);
    const setter = task.timer && unitOfTimer(task.timer);
    const units = this.#unitsOf(task);
    let queue = mailbox.queues.find((it) => it.event === event && it.setter === setter);
    if (!queue) {
      queue = { mailbox, event, setter, units, first: mail, last: mail, length: 0, state: 'blocked', isBrief: false };
      mailbox.queues = [...mailbox.queues, queue];
    } else {
      if (units.length > queue.units.length) queue.units = units;
      queue.last.next = mail;
      queue.last = mail;
    }
    queue.length++;
    return queue;
  }

  #unitsOf({ event, timer, onward }: Task): readonly string[] {
    const setter = timer && unitOfTimer(timer);
    return setter && onward !== undefined ? [setter] : this.#unitsFor({ event: event.name, setter });
  }

  /** A timer for other units is only passed on from here, which touches the state of the unit that set it. */
  #unitsFor({ event, setter }: Pick<MailQueue, 'event' | 'setter'>): readonly string[] {
    const units = this.#parts.routing.routeOf(event)?.steps.map(({ unit }) => unit.name) ?? [];
    return setter && !units.includes(setter) ? [setter] : units;
  }

  #end(queue: MailQueue): void {
    queue.state = 'gone';
    this.#backOffs.get(queue)?.();
    this.#backOffs.delete(queue);
    for (let mail: Mail | undefined = queue.first; mail; mail = mail.next) this.#count(queue.event, mail, -1);
  }

  /** A tick that is still waiting when the next comes is missed, and leaves its place to that one. */
  #replacesTick(batch: Batch, mailbox: Mailbox, task: Task): boolean {
    const number = mailbox.ticks?.get(tickNameOf(task));
    const row =
      number === undefined ? undefined : this.#parts.rows.get(mailbox.slot, Table.mail, rowOf(mailbox, number));
    if (!row) return false;
    const { tick } = task.event;
    const missed = readMail(mailbox, row, Suspicion.none).event.tick!.missed + 1 + tick!.missed;
    task.event = { ...task.event, tick: { ...tick!, missed } };
    this.#write(batch, mailbox, number!, task);
    return true;
  }

  #unblock({ queues }: Mailbox): void {
    for (const queue of queues) {
      if (queue.state !== 'blocked' || !isFree(queue)) continue;
      queue.state = 'ready';
      this.#enqueue(queue);
    }
  }

  #hurry(mailbox: Mailbox): void {
    const unhurried = mailbox.queues.filter((queue) => queue.state === 'ready' && !isAwaited(queue));
    mailbox.awaitedEnd = mailbox.end;
    for (const queue of unhurried) this.#enqueue(queue);
  }

  #enqueue(queue: MailQueue): void {
    this.ready.add({ event: queue.event, origin: queue.first.origin, isAwaited: isAwaited(queue) }, queue);
  }

  #count(event: string, { counter, weight }: Mail, change: number): void {
    this.weights.set(event, (this.weights.get(event) ?? 0) + change * weight);
    this.count += change;
    this.weight += change * weight;
    counter.add(change);
  }

  /** Returns the row's size. */
  #write(batch: Batch, mailbox: Mailbox, number: number, task: Task): number {
    const writer = this.#writer;
    writer.length = 0;
    writeMail(writer, task);
    batch.put(mailbox.slot, Table.mail, rowOf(mailbox, number), writer.buffer, 0, writer.length);
    return writer.length;
  }
}

/** A keyless event waits for no other, so it has a mailbox to itself. Those of one schedule share one. */
function nameOf({ key, event }: Task): string {
  if (key !== undefined) return `k${key}`;
  return event.tick?.schedule ? `s${event.tick.schedule}` : `e${hopIdOf(event)}`;
}

function tickNameOf({ event }: Task): string {
  return event.name + separator + event.tick!.schedule;
}

function noteTick(mailbox: Mailbox, number: number, task: Task): void {
  if (!task.event.tick?.schedule) return;
  mailbox.ticks ??= new Map();
  mailbox.ticks.set(tickNameOf(task), number);
}

function isAwaited({ first, mailbox }: MailQueue): boolean {
  return first.isAwaited || first.number < mailbox.awaitedEnd;
}
