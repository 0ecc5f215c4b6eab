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
}

/** The `storedMs` that 0.1.0 gave every position that was not at a message. */
const unknownMs = 0;
/** The `storedMs` of a source that has read nothing: it is before any message. */
const earliestMs = 1;

/** The position to read on from, with a gap if the stored one belongs to messages that the stream no longer has. */
export async function resume(
  stream: Stream,
  info: StreamInfo,
  after: NatsPosition | undefined,
): Promise<SourceRecord<NatsPosition>> {
  const beforeFirst = Math.max(info.state.first_seq - 1, 0);
  if (!after) return { position: { sequence: beforeFirst, storedMs: earliestMs } };
  const foundMs = await stream.storedMs(after.sequence);
  if (!isRenumbered(info, after, foundMs)) {
    const storedMs = foundMs ?? (after.sequence <= beforeFirst ? Math.max(after.storedMs, earliestMs) : after.storedMs);
    return { position: { sequence: after.sequence, storedMs } };
  }
  if (mayBeBehind(info, after)) throw new Error(`the stream's leader does not have message ${after.sequence} yet`);
  const sequence = await lastStoredBy(stream, info, after.storedMs);
  return {
    position: { sequence, storedMs: (await stream.storedMs(sequence)) ?? Math.max(after.storedMs, earliestMs) },
    gap: 'the stream was made anew or rolled back, perhaps with messages that were never read',
  };
}

/**
 * Whether the position's number now belongs to another message, or to none yet. The stream's `created` alone cannot
 * tell: a restart moves it to the time of the stream's last update.
 */
function isRenumbered({ state, created }: StreamInfo, after: NatsPosition, foundMs: number | undefined): boolean {
  if (state.last_seq < after.sequence) return true;
  if (after.storedMs === unknownMs) return false;
  if (foundMs !== undefined) return foundMs !== after.storedMs;
  const hasEarlier = state.messages > 0 && state.first_seq <= after.sequence;
  return hasEarlier && Math.min(Date.parse(state.first_ts), Date.parse(created)) > after.storedMs;
}

/** A new leader answers before it has applied all that the old one committed, and then looks rolled back. */
function mayBeBehind({ state, config, created }: StreamInfo, { sequence, storedMs }: NatsPosition): boolean {
  const hasNothingNewer = Date.parse(state.last_seq > 0 ? state.last_ts : created) <= storedMs;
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
