import { once } from 'node:events';
import { SlotmeshError } from '../base/errors.ts';
import { toJson } from '../base/json.ts';
import { bodyOf, type Exchange, queryOf, statusOf, type Visit, writeHead } from './exchange.ts';
import type { HttpLimits } from './limits.ts';

export const topicsPath = '/topics/:name';

const streamHeaders = { 'content-type': 'text/event-stream', 'x-accel-buffering': 'no', connection: 'close' };

/** Tells a reader how soon to come back, and from where. */
const opening = (cursor: string): string => `retry: 1000\nid: ${cursor}\n\n`;
const errorEvent = (error: SlotmeshError): string => `event: error\ndata: ${toJson(bodyOf(error))}\n\n`;
const lastIdOf = ({ incoming }: Exchange): string => String(incoming.headers['last-event-id'] ?? '');

/**
 * An `EventSource` gives up for good at any status but 200, and comes back when a stream ends. So a failure that may
 * pass is told to it as a stream of one error. Returns whether it was.
 */
export function askBack(exchange: Exchange, error: SlotmeshError): boolean {
  if (statusOf(error) < 500 || !/\btext\/event-stream\b/i.test(exchange.incoming.headers.accept ?? '')) return false;
  writeHead(exchange, 200, streamHeaders);
  // Its own id again, since a reader may forget that in a stream that has none.
  exchange.outgoing.end(opening(lastIdOf(exchange)) + errorEvent(error));
  return true;
}

/** `GET /topics/NAME`, as server-sent events. */
export class TopicStreams {
  readonly #limits: HttpLimits;
  readonly #open = new Map<AbortController, Visit>();
  #isClosed = false;

  constructor(limits: HttpLimits) {
    this.#limits = limits;
  }

  get count(): number {
    return this.#open.size;
  }

  /** Ends the streams whose credentials no longer hold. */
  review(): void {
    for (const [ending, visit] of this.#open) {
      if (!visit.isAllowed())
        ending.abort(new SlotmeshError('UNAUTHORIZED', 'the token or session has been withdrawn'));
    }
  }

  /** Readers go on by themselves at another node. */
  close(): void {
    this.#isClosed = true;
    for (const ending of this.#open.keys()) ending.abort();
  }

  async serve(exchange: Exchange, visit: Visit): Promise<void> {
    const { outgoing } = exchange;
    if (this.#isClosed) throw new SlotmeshError('CLOSED', 'this node is stopping; use another');
    if (this.#open.size >= this.#limits.streams) {
      throw new SlotmeshError('OVERLOADED', `this node has ${this.#open.size} streams open; use another`);
    }
    const ending = new AbortController();
    this.#open.set(ending, visit);
    outgoing.once('close', () => ending.abort());
    const heartbeat = setInterval(() => {
      if (!visit.isAllowed()) this.review();
      else if (outgoing.headersSent && !outgoing.writableNeedDrain) outgoing.write(':\n\n');
    }, this.#limits.heartbeatMs);
    try {
      await this.#pump(exchange, visit, ending);
    } catch (thrown) {
      const error = ending.signal.reason instanceof SlotmeshError ? ending.signal.reason : thrown;
      if (!outgoing.headersSent) throw error;
      if (error instanceof SlotmeshError && error.code !== 'ABORTED') outgoing.write(errorEvent(error));
    } finally {
      clearInterval(heartbeat);
      this.#open.delete(ending);
    }
    // A reader who takes nothing would hold the socket for ever.
    if (outgoing.writableNeedDrain) outgoing.destroy();
    else outgoing.end();
  }

  async #pump(exchange: Exchange, { client }: Visit, ending: AbortController): Promise<void> {
    const { incoming, outgoing, params } = exchange;
    const { signal } = ending;
    const publications = client.subscribe(params.name!, {
      signal,
      key: queryOf(exchange, 'key'),
      from: lastIdOf(exchange) || queryOf(exchange, 'from') || 'now',
      // With this id, a reader who is cut off before the first publication misses none.
      onStart: (cursor) => {
        writeHead(exchange, 200, streamHeaders);
        if (incoming.method === 'HEAD') ending.abort();
        else outgoing.write(opening(cursor));
      },
    });
    for await (const publication of publications) {
      if (outgoing.write(`id: ${publication.cursor}\ndata: ${toJson(publication)}\n\n`)) continue;
      // Nothing more is fetched meanwhile: the topic itself is the buffer.
      const timer = setTimeout(() => ending.abort(), this.#limits.stalledMs);
      await once(outgoing, 'drain', { signal }).finally(() => clearTimeout(timer));
    }
  }
}
