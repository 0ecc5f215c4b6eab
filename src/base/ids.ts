// The ids of senders and events, and the `ctx.id` that is made of them. Outside services keep those, so an event that
// is stored must show the same one under every later version.
import { createHash } from 'node:crypto';
import { hashText } from './hash.ts';

/** What format 1 has stored: senders with hex digits only. */
const formatOne = /^t?[cn][\da-f]/;

/** A client's id starts with `c`, and that of a node's incarnation with `n`. The next character is from `g` to `v`. */
export function senderId(kind: 'c' | 'n', hex: string): string {
  return kind + (16 + Number.parseInt(hex[0]!, 16)).toString(32) + hex.slice(1);
}

/**
 * The id of a client that has only a token. Ids show in events and in `status`, but a claim only to nodes, so no other
 * client can take the id. Digits of base 36 make 81 bits of a sender's usual length.
 */
export function claimedId(claim: string): string {
  const hex = digest(`client ${claim}`);
  return senderId(
    'c',
    hex[0] +
      BigInt(`0x${hex.slice(1)}`)
        .toString(36)
        .padStart(15, '0')
        .slice(-15),
  );
}

/** A sender that a restored cluster has never heard of, and whose events keep their ids. */
export function restoredSender(sender: string, snapshot: string): string {
  return `n${snapshot}_${original(sender)}`;
}

export function eventId(sender: string, number: number): string {
  return `${original(sender)}.${number}`;
}

/**
 * The id of an event that has taken an idempotency key. If a crash undoes its run and ends its client, the call that
 * repeats it must show the same one. A key is kept for a day, so one that is used anew comes with another `day`.
 */
export function keyedEventId(row: string, day: number, fingerprint: number | undefined): string {
  return `i${digest(`${day} ${fingerprint} ${row}`)}`;
}

// A restored cluster does again what its timers, schedules and runs did after the snapshot. So their events' ids are
// derived from their causes, and not from their senders: an outside service must see the ids that it saw the first time.

/** `schedule` is the id of its first setting. */
export function tickId(schedule: string, dueMs: number): string {
  return `s${digest(`${schedule} ${dueMs}`)}`;
}

/** The id of a failed run's start, as a dead letter. The run that its retry starts has the same ids as this one. */
export function restartId(run: string): string {
  return `r${firstRunOf(run)}`;
}

export function restartedRun(event: string): string | undefined {
  return event[0] === 'r' ? event.slice(1) : undefined;
}

/** The id of a run that takes a failed one's place. It must not be given the late answers of that one. */
export function laterRunId(first: string, unique: string): string {
  return `${first}~${unique}`;
}

export function firstRunOf(run: string): string {
  return run.includes('~') ? run.slice(0, run.indexOf('~')) : run;
}

/** With the name, since a restore may take the run back to before a race that then ends otherwise. */
export function stepId(run: string, step: number, name: string): string {
  return `w${digest(`${firstRunOf(run)} ${step} ${name}`)}`;
}

export function runCallId(run: string, step: number): string {
  return `d${firstRunOf(run)}.${step}`;
}

/** For the events that a turn emits in a row, from its `place`th output. Each adds its own place to it. */
export function derivedId(cause: string, place: number): string {
  return `d${digest(`${cause} ${place}`)}`;
}

/** Whether an id, or that of a sender, is a timer's, a tick's or derived. */
export function isRepeatable(id: string): boolean {
  return id[0] === 't' || id[0] === 's' || id[0] === 'd';
}

/** Stands for a subject in the topology, which no erasure reaches. */
export function subjectIdOf(subject: string): string {
  return digest(subject).slice(0, 20);
}

function digest(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 32);
}

/** The id of one unit's work on an event. Under format 1 all units showed the event's own. */
export function unitCallId(event: string, unit: string, name: string, key: string | undefined): string {
  // Work that is done again may go otherwise, and must not take the id of another key's event.
  const own = event[0] === 'd' ? `d${digest(`${event} ${name} ${key}`)}` : event;
  return formatOne.test(event) ? event : `${own}-${hashText(unit).toString(36)}`;
}

/** The id of one handler's call for a window. Under format 1 a gap window's events all showed that of its close. */
export function windowCallId(unitCall: string, start: number, keptEvent: number | undefined): string {
  return keptEvent === undefined || formatOne.test(unitCall)
    ? `${unitCall}@${start}`
    : `${unitCall}@${start}-${keptEvent}`;
}

function original(sender: string): string {
  return sender.slice(sender.indexOf('_') + 1);
}
