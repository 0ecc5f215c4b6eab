// An entry is one event as it is sent, kept in an outbox or kept in a mailbox: a head, then the payload.
import type { LatestTick } from '../app/cron.ts';
import type { Caller } from '../app/workflows/host.ts';
import { eventId, keyedEventId, runCallId } from '../base/ids.ts';
import type { Reader } from '../base/reader.ts';
import type { Writer } from '../base/writer.ts';
import { isRepair } from './repair.ts';
import { gatewayEvent, sessionEvent } from './session.ts';

/** Which of a flow's replies its client waits for. */
export const Tracking = { none: 0, first: 1, all: 2 } as const;
export type Tracking = (typeof Tracking)[keyof typeof Tracking];

/** The row that gathers the reports of a flow with an idempotency key. */
export interface IdempotencyRow {
  readonly slot: number;
  readonly name: string;
  /** Whether this event is the one that carried the key. */
  readonly first: boolean;
}

export interface Tick extends LatestTick {
  /** The row of its schedule, once it has left that. A later tick then takes its place while it waits. Else `''`. */
  readonly schedule: string;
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
  readonly barrier: number;
  /** The caller's idempotency key, until the event has reached its key's slot. */
  readonly idempotencyKey: string | undefined;
  /** Goes with `idempotencyKey`, except in format 1: the `dayOf` the call. */
  readonly day?: number | undefined;
  /** Goes with `day`, from the node that takes the event in: of the payload as the caller sent it. */
  readonly fingerprint?: number | undefined;
  readonly idempotencyRow: IdempotencyRow | undefined;
  /** The `traceparent` of the span that caused it, if its flow is traced. */
  readonly parent?: string | undefined;
  /** The id that its handlers know it by, if that is not its sender's and number's. */
  readonly firstId?: string | undefined;
  /** The `feedTag` of the origin's feed, if it came by one. */
  readonly feed?: number | undefined;
  /** In an app with event time: the timekeeper's round in which its flow began. */
  readonly round?: number | undefined;
  /** The unit that is to take it, if the others have or were erased. Several are joined by a zero. */
  readonly only?: string | undefined;
  /** Gets the flow's reports in place of its origin, if a workflow has started it. */
  readonly caller?: Caller | undefined;
  /** If a schedule has sent it. */
  readonly tick?: Tick | undefined;
  /** That of the grant under which its flow began. */
  readonly subject?: string | undefined;
}

/** A feed's number among its client's, from 1, and whether the event is part of a backlog. Number 0 is no feed. */
export const feedTag = (number: number, isBacklog: boolean): number => 2 * number + (isBacklog ? 1 : 0);
export const feedNumberOf = (tag: number): number => Math.floor(tag / 2);
export const isBacklog = (tag: number): boolean => tag % 2 === 1;

/** How long an idempotency key is kept. */
export const idempotencyKeepMs = 24 * 60 * 60 * 1000;

/** Differs for two calls between which an idempotency key has expired. */
export function dayOf(wallMs: number): number {
  return Math.floor(wallMs / idempotencyKeepMs);
}

/** Events that the cluster sends to itself. No user's event starts with `$`. */
export const ownEvents = {
  /** Stands in for an event that its client gave up on, so that the event cannot turn up after later ones. */
  void: '$void',
  publish: '$publish',
  report: '$report',
  /** A report that takes the place of a failure, whose dead letter is being retried. */
  retried: '$retried',
  /** The dead letter of a failure that went to a run, which has no use for it. */
  letter: '$letter',
  /** Asks for the answer that an idempotency key has had, and runs nothing. Its payload is the event's name and key. */
  again: '$again',
  /** Many emitted events in one outbox note. It is never sent. */
  run: '$run',
  /** A batch from a source connector. Unlike the others, it is run by a unit. */
  feed: '$feed',
} as const;

/** Whether no unit takes it. */
export function isOwnEvent(name: string): boolean {
  return name.startsWith('$') && name !== ownEvents.feed && !isOfSessions(name) && !isRepair(name);
}

export function isOfSessions(name: string): boolean {
  return name === sessionEvent || name === gatewayEvent;
}

const Flag = { tracking: 3, hop: 4, idempotencyKey: 8, idempotencyRow: 16, parent: 32, firstId: 64, day: 128 } as const;
/** In place of the tracking, this says that a second byte follows the name, with the tracking and these flags. */
const moreFlags = 3;
const More = { feed: 4, round: 8, only: 16, caller: 32, tick: 64, subject: 128 } as const;
const rareFlags = Flag.idempotencyKey | Flag.idempotencyRow | Flag.parent | Flag.firstId | Flag.day;
const rareMore = More.only | More.caller | More.tick | More.subject;

export function writeHead(writer: Writer, name: string, trace: Trace): void {
  const { depth, idempotencyKey, day, idempotencyRow, parent, firstId, feed, round, only, caller, tick } = trace;
  const keyed = idempotencyKey === undefined ? 0 : Flag.idempotencyKey | (day === undefined ? 0 : Flag.day);
  const rare =
    keyed | (idempotencyRow ? Flag.idempotencyRow : 0) | (parent ? Flag.parent : 0) | (firstId ? Flag.firstId : 0);
  const more =
    (feed ? More.feed : 0) |
    (round === undefined ? 0 : More.round) |
    (only === undefined ? 0 : More.only) |
    (caller ? More.caller : 0) |
    (tick ? More.tick : 0) |
    (trace.subject === undefined ? 0 : More.subject);
  writer.u8((more ? moreFlags : trace.tracking) | (depth > 0 ? Flag.hop : 0) | rare);
  writer.text(name);
  if (more) {
    writer.u8(trace.tracking | more);
    if (feed) writer.uint(feed);
    if (round !== undefined) writer.f64(round);
    if (only !== undefined) writer.text(only);
    if (caller) writeCaller(writer, caller);
    if (tick) writeTick(writer, tick);
    if (trace.subject !== undefined) writer.text(trace.subject);
  }
  writer.uint(trace.barrier);
  if (depth > 0) {
    writer.uint(depth);
    writer.text(trace.origin);
    writer.uint(trace.flow);
  }
  if (idempotencyKey !== undefined) writer.text(idempotencyKey);
  if (keyed & Flag.day) writer.uint(day!);
  if (keyed & Flag.day && depth > 0) writer.uint(trace.fingerprint!);
  if (idempotencyRow) {
    writer.u16(idempotencyRow.slot);
    writer.text(idempotencyRow.name);
    writer.u8(idempotencyRow.first ? 1 : 0);
  }
  if (parent) writer.text(parent);
  if (firstId) writer.text(firstId);
}

function writeCaller(writer: Writer, { slot, event, key, run, index }: Caller): void {
  writer.u16(slot);
  writer.text(event);
  writer.text(key);
  writer.text(run);
  writer.uint(index);
}

function readCaller(reader: Reader, previous: Caller | undefined): Caller {
  const [slot, event] = [reader.u16(), reader.text(previous?.event)];
  return { slot, event, key: reader.text(), run: reader.text(), index: reader.uint() };
}

function writeTick(writer: Writer, { dueMs, missed, schedule }: Tick): void {
  writer.f64(dueMs);
  writer.uint(missed);
  writer.text(schedule);
}

function readTick(reader: Reader): Tick {
  return { dueMs: reader.f64(), missed: reader.uint(), schedule: reader.text() };
}

function readIdempotencyRow(reader: Reader): IdempotencyRow {
  return { slot: reader.u16(), name: reader.text(), first: reader.u8() === 1 };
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
  readonly barrier: number;
  readonly depth: number;
  readonly origin: string;
  readonly flow: number;
  readonly feed: number | undefined;
  /** A client's event gets it from the node that takes it in. */
  round: number | undefined;
  readonly source: Buffer;
  readonly start: number;
  readonly end: number;

  // An entry has all of these fields or none. So most entries are half the size, and V8 meets only two shapes.
  declare readonly only: string | undefined;
  declare readonly caller: Caller | undefined;
  declare readonly tick: Tick | undefined;
  declare readonly subject: string | undefined;
  declare readonly idempotencyKey: string | undefined;
  declare readonly day: number | undefined;
  declare readonly fingerprint: number | undefined;
  declare readonly idempotencyRow: IdempotencyRow | undefined;
  declare readonly parent: string | undefined;
  declare readonly firstId: string | undefined;

  /** Texts that equal those of the `previous` entry are shared with it, not decoded again. */
  constructor(reader: Reader, slot: number, sender: string, number: number, previous?: Entry) {
    const flags = reader.u8();
    const isHop = (flags & Flag.hop) !== 0;
    this.slot = slot;
    this.sender = sender;
    this.number = number;
    this.name = reader.text(previous?.name);
    const more = (flags & Flag.tracking) === moreFlags ? reader.u8() : flags & Flag.tracking;
    this.tracking = Math.min(more & Flag.tracking, Tracking.all) as Tracking;
    this.feed = more & More.feed ? reader.uint() : undefined;
    this.round = more & More.round ? reader.f64() : undefined;
    const isRare = ((flags & rareFlags) | (more & rareMore)) !== 0;
    if (isRare) {
      this.only = more & More.only ? reader.text() : undefined;
      this.caller = more & More.caller ? readCaller(reader, previous?.caller) : undefined;
      this.tick = more & More.tick ? readTick(reader) : undefined;
      this.subject = more & More.subject ? reader.text(previous?.subject) : undefined;
    }
    this.barrier = reader.uint();
    this.depth = isHop ? reader.uint() : 0;
    this.origin = isHop ? reader.text(previous?.origin) : sender;
    this.flow = isHop ? reader.uint() : number;
    if (isRare) {
      this.idempotencyKey = flags & Flag.idempotencyKey ? reader.text() : undefined;
      this.day = flags & Flag.day ? reader.uint() : undefined;
      this.fingerprint = flags & Flag.day && isHop ? reader.uint() : undefined;
      this.idempotencyRow = flags & Flag.idempotencyRow ? readIdempotencyRow(reader) : undefined;
      this.parent = flags & Flag.parent ? reader.text(previous?.parent) : undefined;
      this.firstId = flags & Flag.firstId ? reader.text() : undefined;
    }
    this.source = reader.buffer;
    this.start = reader.skip(reader.uint());
    this.end = reader.at;
  }
}

export function writeEntry(writer: Writer, entry: Entry): void {
  writeHead(writer, entry.name, entry.idempotencyRow ? { ...entry, firstId: firstIdOf(entry) } : entry);
  writer.bytes(entry.source, entry.start, entry.end);
}

/** Names this hop, in reports and dead letters. */
export function hopIdOf({ sender, number }: Entry): string {
  return eventId(sender, number);
}

export function firstIdOf({ idempotencyRow, day, fingerprint, firstId, caller, depth }: Entry): string | undefined {
  if (caller && depth === 1) return runCallId(caller.run, caller.index);
  return idempotencyRow && day !== undefined ? keyedEventId(idempotencyRow.name, day, fingerprint) : firstId;
}

/** Names the event for its handlers, however often it is passed on or retried. */
export function lastingIdOf(entry: Entry): string {
  return firstIdOf(entry) ?? hopIdOf(entry);
}

/** The `idempotencyKey` of a `sendAll`'s item. */
export function itemKey(id: string, index: number): string {
  return `${id}/${index}`;
}

/** The `idempotencyKey` of a single call. One that is spelled like an item's ends in a character that no id may hold. */
export function callKey(id: string): string {
  return /\/\d+$/.test(id) ? `${id}\0` : id;
}

/** Takes off what `callKey` may have added. */
export function spellingOf(idempotencyKey: string): string {
  return idempotencyKey.endsWith('\0') ? idempotencyKey.slice(0, -1) : idempotencyKey;
}

/** Whether `itemKey` or `callKey` could have made it. */
export function isCallersKey(idempotencyKey: string): boolean {
  return !idempotencyKey.endsWith('\0') || callKey(spellingOf(idempotencyKey)) === idempotencyKey;
}

/** Clients' ids start with `c`, and those of nodes' incarnations with `n`. */
export function isClient(sender: string): boolean {
  return sender.startsWith('c');
}
