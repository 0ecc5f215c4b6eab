import { SlotmeshError } from '../base/errors.ts';
import { toJson } from '../base/json.ts';
import type { Publication } from '../client/publication.ts';
import type { Keyring } from '../wire/keyring.ts';
import { bodyOf, type Exchange, queryOf, statusOf, type Visit, writeHead } from './exchange.ts';
import type { Listener, Listening } from './fan-out/listener.ts';
import type { HttpLimits } from './limits.ts';
import { toldToSubject } from './told.ts';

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

/** Each publication is encoded once, for all the streams that get it. */
const messages = new WeakMap<Publication<unknown>, Buffer>();

function messageOf(publication: Publication<unknown>): Buffer {
  let message = messages.get(publication);
  if (!message) {
    message = Buffer.from(`id: ${publication.cursor}\ndata: ${toJson(publication)}\n\n`);
    messages.set(publication, message);
  }
  return message;
}

/** One reader's stream. While its socket is full it is given nothing: the topic itself is the buffer. */
class TopicStream implements Listener<Publication<unknown>> {
  /** With the error, if there was one. */
  readonly ended: Promise<SlotmeshError | undefined>;
  readonly #exchange: Exchange;
  readonly #visit: Visit;
  readonly #limits: HttpLimits;
  readonly #listening: Listening;
  #end!: (error: SlotmeshError | undefined) => void;
  #stall: NodeJS.Timeout | undefined;

  constructor(exchange: Exchange, visit: Visit, limits: HttpLimits) {
    const key = queryOf(exchange, 'key');
    const from = lastIdOf(exchange) || queryOf(exchange, 'from') || 'now';
    const onStart = (cursor: string): void => this.#tell(cursor);
    this.#visit = visit;
    this.#exchange = exchange;
    this.#limits = limits;
    this.ended = new Promise((resolve) => {
      this.#end = resolve;
    });
    this.#listening = visit.fanOut.subscribe(exchange.params.name!, { key, from, onStart }, this);
    exchange.outgoing.on('close', () => this.onEnd());
  }

  get isReady(): boolean {
    return this.#stall === undefined;
  }

  onItem(publication: Publication<unknown>): void {
    this.#write(messageOf(publication));
  }

  onEnd(error?: SlotmeshError): void {
    clearTimeout(this.#stall);
    this.#listening.stop();
    this.#end(error);
  }

  review(): void {
    const refusal = this.#visit.refusal();
    if (refusal) this.onEnd(refusal);
  }

  beat(): void {
    if (this.#exchange.outgoing.headersSent && this.isReady) this.#write(':\n\n');
  }

  /** With this id, a reader who is cut off before the next publication misses none. */
  #tell(cursor: string): void {
    const exchange = this.#exchange;
    const isFirst = !exchange.outgoing.headersSent;
    if (isFirst) writeHead(exchange, 200, streamHeaders);
    if (exchange.incoming.method === 'HEAD') this.onEnd();
    else this.#write(isFirst ? opening(cursor) : `id: ${cursor}\n\n`);
  }

  #write(message: string | Buffer): void {
    const { outgoing } = this.#exchange;
    if (outgoing.write(message)) return;
    this.#stall = setTimeout(() => this.onEnd(), this.#limits.stalledMs);
    outgoing.once('drain', () => {
      clearTimeout(this.#stall);
      this.#stall = undefined;
      this.#listening.resume();
    });
  }
}

/** `GET /topics/NAME`, as server-sent events. */
export class TopicStreams {
  readonly #limits: HttpLimits;
  readonly #keys: Keyring;
  readonly #open = new Set<TopicStream>();
  #isClosed = false;

  constructor(limits: HttpLimits, keys: Keyring) {
    this.#keys = keys;
    this.#limits = limits;
  }

  get count(): number {
    return this.#open.size;
  }

  /** Ends the streams whose credentials no longer hold. */
  review(): void {
    for (const stream of this.#open) stream.review();
  }

  /** Readers go on by themselves at another node. */
  close(): void {
    this.#isClosed = true;
    for (const stream of this.#open) stream.onEnd();
  }

  async serve(exchange: Exchange, visit: Visit): Promise<void> {
    const { outgoing } = exchange;
    if (this.#isClosed) throw stopping();
    if (this.#open.size >= this.#limits.streams) {
      throw new SlotmeshError('OVERLOADED', `this node has ${this.#open.size} streams open; use another`);
    }
    const stream = new TopicStream(exchange, visit, this.#limits);
    const heartbeat = setInterval(() => stream.beat(), this.#limits.heartbeatMs);
    const { untilMs, grant } = visit.caller;
    const unwatch = untilMs === undefined ? undefined : this.#keys.atExpiry(untilMs, () => stream.review());
    this.#open.add(stream);
    // The keys may have changed since the caller was let in.
    stream.review();
    const error = await stream.ended;
    this.#open.delete(stream);
    clearInterval(heartbeat);
    unwatch?.();
    if (!outgoing.headersSent) throw error ?? stopping();
    if (error) outgoing.write(errorEvent(grant ? toldToSubject(error) : error));
    // A reader who takes nothing would hold the socket for ever.
    if (outgoing.writableNeedDrain) outgoing.destroy();
    else outgoing.end();
  }
}

const stopping = (): SlotmeshError => new SlotmeshError('CLOSED', 'this node is stopping; use another');
