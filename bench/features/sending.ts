// Where a case's events meet an interface.
import type { Addition } from '../harness/contender.ts';
import { manyAtOnce, type Send, streamed } from '../harness/driver.ts';
import type { StreamOptions } from '../interfaces/interface.ts';
import type { Stage } from './stage.ts';

export interface Events {
  /** The stage's next addition, by default. */
  readonly next?: () => Addition;
  /** For single calls that are too big for the interface's own number. */
  readonly inFlightMax?: number;
  /** Each call, or each stream, gets a new idempotency key. */
  readonly hasIds?: boolean;
  readonly hasReply?: boolean;
  readonly format?: StreamOptions['format'];
  /** Part of the message with which some are meant to fail. */
  readonly failure?: string;
}

/** Creates every key, and gives the way to send more: as a stream if the interface has one, else in a closed loop. */
export async function sending(stage: Stage, events: Events = {}): Promise<Send> {
  const { site, through, Add, load } = stage;
  const { next = () => load.next(), inFlightMax = through.inFlight, hasIds, hasReply = true, format, failure } = events;
  let ids = 0;
  const nextId = (): string | undefined => (hasIds ? `order-${ids++}` : undefined);
  const excuse = (error: Error): void => {
    if (!error.message.includes(failure!)) throw error;
  };
  const excused = (call: Promise<unknown>): Promise<unknown> => (failure ? call.catch(excuse) : call);

  await excused(stage.fill(next));
  if (through.sendAll)
    return streamed((all) => excused(through.sendAll!(site, Add, all, { id: nextId(), format })), next);
  const call = hasReply ? through.request! : through.send!;
  const loop = manyAtOnce(Math.min(through.inFlight, inFlightMax), () => excused(call(site, Add, next(), nextId())));
  if (hasReply) return loop;
  // Only a reply shows that an event has run.
  return (seconds) => loop(seconds).finally(() => site.mesh.drained());
}
