// An entry is one event as it is sent, kept in an outbox or kept in a mailbox: a head, then the payload.
import { eventId, keyedEventId } from '../base/ids.ts';
import type { Reader } from '../base/reader.ts';
import type { Writer } from '../base/writer.ts';

/** Which of a flow's replies its client waits for. */
export const Tracking = { none: 0, first: 1, all: 2 } as const;
export type Tracking = (typeof Tracking)[keyof typeof Tracking];

/** The row that gathers the reports of a flow with an idempotency key. */
export interface Home {
  readonly slot: number;
  readonly name: string;
  /** Whether this event is the one that carried the key. */
  readonly first: boolean;
}

/** What an event carries about its flow. */
export interface Trace {
  readonly tracking: Tracking;
  /** Hops so far: 0 for an event that comes straight from a client. */
  readonly depth: number;
  /** The client that started the flow, or `''` if a timer did. */
  readonly origin: string;
  /** The number under which that client sent the flow's first event. */
  readonly flow: number;
  /** How many times that client had called `settled` by then. */
  readonly era: number;
  /** The caller's idempotency key, until the event has reached its key's slot. */
  readonly once: string | undefined;
  /** Goes with `once`, except in format 1: the `dayOf` the call. */
  readonly day?: number | undefined;
  /** Goes with `day`, from the node that takes the event in: of the payload as the caller sent it. */
  readonly fingerprint?: number | undefined;
  readonly home: Home | undefined;
  /** The `traceparent` of the span that caused it, if its flow is traced. */
  readonly parent?: string | undefined;
  /** The id that its handlers know it by, if that is not its sender's and number's. */
  readonly firstId?: string | undefined;
}

/** How long an idempotency key is kept. */
export const onceKeepMs = 24 * 60 * 60 * 1000;

/** Differs for two calls between which an idempotency key has expired. */
export function dayOf(wallMs: number): number {
  return Math.floor(wallMs / onceKeepMs);
}

/** Events that the cluster sends to itself. No user's event starts with `$`. */
export const ownEvents = {
  /** Stands in for an event that its client gave up on, so that the event cannot turn up after later ones. */
  void: '$void',
  publish: '$publish',
  report: '$report',
  /** A report that takes the place of a failure, whose dead letter is being retried. */
  retried: '$retried',
  /** A batch from a source connector. Unlike the others, it is run by a unit. */
  feed: '$feed',
} as const;

/** Whether no unit takes it. */
export function isOwnEvent(name: string): boolean {
  return name.startsWith('$') && name !== ownEvents.feed;
}

const Flag = { tracking: 3, hop: 4, once: 8, home: 16, parent: 32, firstId: 64, day: 128 } as const;

export function writeHead(writer: Writer, name: string, trace: Trace): void {
  const { depth, once, day, home, parent, firstId } = trace;
  const keyed = once === undefined ? 0 : Flag.once | (day === undefined ? 0 : Flag.day);
  const rare = keyed | (home ? Flag.home : 0) | (parent ? Flag.parent : 0) | (firstId ? Flag.firstId : 0);
  writer.u8(trace.tracking | (depth > 0 ? Flag.hop : 0) | rare);
  writer.text(name);
  writer.uint(trace.era);
  if (depth > 0) {
    writer.uint(depth);
    writer.text(trace.origin);
    writer.uint(trace.flow);
  }
  if (once !== undefined) writer.text(once);
  if (keyed & Flag.day) writer.uint(day!);
  if (keyed & Flag.day && depth > 0) writer.uint(trace.fingerprint!);
  if (home) {
    writer.u16(home.slot);
    writer.text(home.name);
    writer.u8(home.first ? 1 : 0);
  }
  if (parent) writer.text(parent);
  if (firstId) writer.text(firstId);
}

/**
 * An event for a slot. The payload stays encoded, in `source` from `start` to `end`. It is a class because V8 puts
 * literals that outlive a collection straight into the old space, where they keep their frames for long.
 */
export class Entry implements Trace {
  readonly slot: number;
  readonly sender: string;
  readonly number: number;
  readonly tracking: Tracking;
  readonly name: string;
  readonly era: number;
  readonly depth: number;
  readonly origin: string;
  readonly flow: number;
  readonly once: string | undefined;
  readonly day: number | undefined;
  readonly fingerprint: number | undefined;
  readonly home: Home | undefined;
  readonly parent: string | undefined;
  readonly firstId: string | undefined;
  readonly source: Buffer;
  readonly start: number;
  readonly end: number;

  /** Texts that equal those of the `previous` entry are shared with it, not decoded again. */
  constructor(reader: Reader, slot: number, sender: string, number: number, previous?: Entry) {
    const flags = reader.u8();
    const isHop = (flags & Flag.hop) !== 0;
    this.slot = slot;
    this.sender = sender;
    this.number = number;
    this.tracking = Math.min(flags & Flag.tracking, Tracking.all) as Tracking;
    this.name = reader.text(previous?.name);
    this.era = reader.uint();
    this.depth = isHop ? reader.uint() : 0;
    this.origin = isHop ? reader.text(previous?.origin) : sender;
    this.flow = isHop ? reader.uint() : number;
    this.once = flags & Flag.once ? reader.text() : undefined;
    this.day = flags & Flag.day ? reader.uint() : undefined;
    this.fingerprint = flags & Flag.day && isHop ? reader.uint() : undefined;
    this.home = flags & Flag.home ? { slot: reader.u16(), name: reader.text(), first: reader.u8() === 1 } : undefined;
    this.parent = flags & Flag.parent ? reader.text(previous?.parent) : undefined;
    this.firstId = flags & Flag.firstId ? reader.text() : undefined;
    this.source = reader.buffer;
    this.start = reader.skip(reader.uint());
    this.end = reader.at;
  }
}

export function writeEntry(writer: Writer, entry: Entry): void {
  writeHead(writer, entry.name, entry.home ? { ...entry, firstId: firstIdOf(entry) } : entry);
  writer.bytes(entry.source, entry.start, entry.end);
}

/** Names this hop, in reports and dead letters. */
export function hopIdOf({ sender, number }: Entry): string {
  return eventId(sender, number);
}

export function firstIdOf({ home, day, fingerprint, firstId }: Entry): string | undefined {
  return home && day !== undefined ? keyedEventId(home.name, day, fingerprint) : firstId;
}

/** Names the event for its handlers, however often it is passed on or retried. */
export function lastingIdOf(entry: Entry): string {
  return firstIdOf(entry) ?? hopIdOf(entry);
}

/** The `once` of a `sendAll`'s item. */
export function itemOnce(id: string, index: number): string {
  return `${id}/${index}`;
}

/** The `once` of a single call. One that is spelled like an item's ends in a character that no id may hold. */
export function callOnce(id: string): string {
  return /\/\d+$/.test(id) ? `${id}\0` : id;
}

/** Takes off what `callOnce` may have added. */
export function spellingOf(once: string): string {
  return once.endsWith('\0') ? once.slice(0, -1) : once;
}

/** Clients' ids start with `c`, and those of nodes' lives with `n`. */
export function isClient(sender: string): boolean {
  return sender.startsWith('c');
}
