import { SlotmeshError } from '../../base/errors.ts';
import { limits } from '../../base/limits.ts';
import { Reader } from '../../base/reader.ts';
import { traceparentOf } from '../../base/tracer.ts';
import type { Link } from '../../base/world.ts';
import { Entry, isCallersKey, isClient, isOfSessions, ownEvents } from '../../wire/entry.ts';
import { type EventsHead, frameEventsMax, readEventsHead } from '../../wire/events-frame.ts';
import { isRepair, payloadBytesMax } from '../../wire/repair.ts';

/** One frame of events, as it was sent. */
export interface RequestBatch {
  readonly head: EventsHead;
  readonly events: readonly Entry[];
  readonly bytes: number;
  readonly isFromClient: boolean;
}

/** Throws `BAD_FRAME` for whatever a client or node would not send. */
export function readRequestBatch(frame: Buffer, link: Link, slotCount: number): RequestBatch {
  const reader = new Reader(frame);
  const head = readEventsHead(reader);
  const isFromClient = isClient(head.sender);
  check(isFromClient || link.role === 'secret', 'only a node may send as one');
  const events: Entry[] = [];
  let previous: Entry | undefined;
  while (!reader.done) {
    const slot = reader.u16();
    const step = reader.uint();
    previous = new Entry(reader, slot, head.sender, (previous?.number ?? 0) + step, previous);
    check(slot < slotCount && step > 0 && events.length < frameEventsMax, 'an event is out of range');
    if (isFromClient) checkClientEvent(previous);
    events.push(previous);
  }
  check(Number.isSafeInteger(previous?.number ?? 0), "an event's number is too large");
  return { head, events, bytes: frame.length, isFromClient };
}

function checkClientEvent({
  caller,
  tick,
  depth,
  firstId,
  idempotencyRow,
  name,
  only,
  round,
  idempotencyKey,
  origin,
  parent,
  sender,
  start,
  end,
  subject,
}: Entry): void {
  check(subject === undefined && caller === undefined && tick === undefined, 'a client named a subject, run or tick');
  check(
    depth === 0 && origin === sender && !idempotencyRow && round === undefined && only === undefined,
    'a client sent a hop',
  );
  check(firstId === undefined || /^(.*)\.\d{1,16}$/.exec(firstId)?.[1] === sender, "a client used another's id");
  check(
    !name.startsWith('$') || name === ownEvents.void || name === ownEvents.feed || isOfSessions(name) || isRepair(name),
    'a client sent an event of the cluster',
  );
  check(
    end - start <= payloadBytesMax(name) && (idempotencyKey?.length ?? 0) <= 2 * limits.nameBytes,
    'an event is too large',
  );
  check(idempotencyKey === undefined || isCallersKey(idempotencyKey), "a client used a session's idempotency key");
  check(parent === undefined || traceparentOf(parent) !== undefined, 'a traceparent is malformed');
}

function check(holds: boolean, fault: string): void {
  if (!holds) throw new SlotmeshError('BAD_FRAME', fault);
}
