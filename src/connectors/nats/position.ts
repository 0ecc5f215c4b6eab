// Where to go on in a stream that may have been made anew, or rolled back, since a position was stored.
import type { StreamInfo } from '@nats-io/jetstream';
import type { SourceRecord } from '../source.ts';
import type { Stream } from './stream.ts';

export interface NatsPosition {
  readonly sequence: number;
  /**
   * When the stream stored that message or, if it was removed unread, the last one that was read. It tells the message
   * from one of the same number in a stream made anew.
   */
  readonly storedMs: number;
  /** When the stream was made. Positions of 0.1.0 lack it, and have a `storedMs` of 0 wherever they had no message. */
  readonly createdMs?: number;
}

/** The position to read on from, with a gap if the stored one belongs to messages that the stream no longer has. */
export async function resume(
  stream: Stream,
  info: StreamInfo,
  after: NatsPosition | undefined,
): Promise<SourceRecord<NatsPosition>> {
  const createdMs = Date.parse(info.created);
  if (!after) return { position: { sequence: Math.max(info.state.first_seq - 1, 0), storedMs: 0, createdMs } };
  const foundMs = await stream.storedMs(after.sequence);
  if (!isRenumbered(info, after, foundMs)) {
    return { position: { sequence: after.sequence, storedMs: foundMs ?? after.storedMs, createdMs } };
  }
  if (mayBeBehind(info, after)) throw new Error(`the stream's leader does not have message ${after.sequence} yet`);
  const sequence = await lastStoredBy(stream, info, after.storedMs);
  return {
    position: { sequence, storedMs: (await stream.storedMs(sequence)) ?? after.storedMs, createdMs },
    gap: 'the stream was made anew or rolled back, perhaps with messages that were never read',
  };
}

/** Whether the position's number now belongs to another message, or to none yet. */
function isRenumbered({ state, created }: StreamInfo, after: NatsPosition, foundMs: number | undefined): boolean {
  if (state.last_seq < after.sequence) return true;
  if (after.storedMs === 0 && after.createdMs === undefined) return false;
  if (foundMs !== undefined) return foundMs !== after.storedMs;
  const createdMs = Date.parse(created);
  if (createdMs === after.createdMs || createdMs <= after.storedMs) return false;
  // A restore or a mirror is younger than its messages, so a late birth alone proves nothing.
  const hasEarlier = state.messages > 0 && state.first_seq <= after.sequence;
  return hasEarlier ? Date.parse(state.first_ts) > after.storedMs : after.createdMs !== undefined;
}

/** A new leader answers before it has applied all that the old one committed, and then looks rolled back. */
function mayBeBehind({ state, config, created }: StreamInfo, { sequence, storedMs }: NatsPosition): boolean {
  const hasNothingNewer = Date.parse(created) <= storedMs && Date.parse(state.last_ts) <= storedMs;
  return config.num_replicas > 1 && state.last_seq < sequence && hasNothingNewer;
}

/** The number of the last message that is old enough to have been read. */
async function lastStoredBy(stream: Stream, { state }: StreamInfo, storedMs: number): Promise<number> {
  let [old, limit] = [Math.max(state.first_seq - 1, 0), state.last_seq];
  while (old < limit) {
    const middle = Math.ceil((old + limit) / 2);
    const message = await stream.firstFrom(middle);
    if (message && message.time.getTime() <= storedMs) old = message.seq;
    else limit = middle - 1;
  }
  return old;
}
