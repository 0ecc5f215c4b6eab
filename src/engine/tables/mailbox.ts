// The order within one key's waiting events. An event waits for the earlier ones that share a unit with it, and for no
// others: so each unit sees a key's events in order, and customer 42 does not wait for order 42.
import type { Suspicion } from '../../wire/events-frame.ts';
import type { Counter } from '../in-flight.ts';

/** What is in memory of a waiting event. The rest is in its row. */
export interface Mail {
  readonly origin: string;
  readonly isAwaited: boolean;
  /** Whether its trace may name the key that has sent it, which an erasure of that key must look at. */
  readonly namesSender: boolean;
  /** Its place among the key's events, and the end of its row's name. */
  readonly number: number;
  readonly weight: number;
  readonly counter: Counter;
  readonly suspicion: Suspicion;
  next: Mail | undefined;
}

/** One key's waiting events of one kind. They use the same units. */
export interface MailQueue {
  readonly mailbox: Mailbox;
  readonly event: string;
  /** The unit that set the timers which fired them, if timers did. */
  readonly setter: string | undefined;
  units: readonly string[];
  first: Mail;
  last: Mail;
  length: number;
  /** Of its first event. One that is taken is running, backing off or set aside. */
  state: 'blocked' | 'ready' | 'taken' | 'gone';
  /** Whether its first event is running and will end without anything from outside, so that reads wait for it. */
  isBrief: boolean;
}

/** One key's events that are committed and have not run. */
export interface Mailbox {
  readonly slot: number;
  readonly name: string;
  queues: MailQueue[];
  end: number;
  /** A caller or a reader waits for what comes after the events below this number, so these count as awaited too. */
  awaitedEnd: number;
  /** By event and schedule: the number of a tick that has not begun. */
  ticks?: Map<string, number>;
}

export function lengthFor({ queues }: Mailbox, units: readonly string[]): number {
  return queues.reduce((sum, queue) => sum + (overlap(queue.units, units) ? queue.length : 0), 0);
}

export function isFree(queue: MailQueue): boolean {
  return !queue.mailbox.queues.some((other) => blocks(other, queue));
}

/** Whether events below `end`, of this unit or any, wait for nothing but their turn on the thread. */
export function hasRunnable({ queues }: Mailbox, unit: string | undefined, end: number): boolean {
  const stuck = queues.filter(isStuck);
  for (const queue of queues.toSorted((a, b) => a.first.number - b.first.number)) {
    if (isStuck(queue) || queue.first.number >= end) continue;
    if (stuck.some((other) => overlap(other.units, queue.units))) stuck.push(queue);
    else if (unit === undefined || queue.units.includes(unit)) return true;
  }
  return false;
}

function isStuck({ state, isBrief }: MailQueue): boolean {
  return state === 'taken' && !isBrief;
}

function blocks(queue: MailQueue, other: MailQueue): boolean {
  const isAhead = queue.state === 'taken' || queue.first.number < other.first.number;
  return queue !== other && isAhead && overlap(queue.units, other.units);
}

function overlap(units: readonly string[], others: readonly string[]): boolean {
  return units.some((unit) => others.includes(unit));
}
