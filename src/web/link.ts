import { errorFrom, SlotmeshError } from '../base/errors.ts';
import { randomId, shuffled } from '../base/random.ts';
import { type Cancel, every } from '../base/world.ts';
import { type GatewayItem, type PageItem, pageLimits, pageProtocol } from '../wire/page-messages.ts';
import { Patience } from './patience.ts';
import { type TokenSource, Tokens } from './tokens.ts';
import type { WebSocketLike, WebWorld } from './world.ts';

export interface LinkListener {
  /** Whether a silence must be noticed soon. */
  readonly isWaiting: boolean;
  readonly confirmedLeave: number | null;
  /** A new connection, which knows nothing of what the last was asked. */
  onReady(): void;
  onItem(item: GatewayItem): void;
  onLost(cause: SlotmeshError): void;
  /** It tries no more. */
  onEnd(cause: SlotmeshError): void;
}

const beatMs = 500;
/** So many silent beats bring a ping. Proxies close a connection that is idle for 30 s or more. */
const pingBeats = { waiting: 3, idle: 20 };
/** For a connection and its hello, and one more for each try that has failed. */
const helloBeats = { first: 6, max: 20 };
/** For the answer to a ping. It doubles after each miss, since the answer may be behind a large message. */
const answerBeats = { first: 4, max: 120 };
/** The wait before a new connection is random, below a bound that doubles. The second is for an outage of over a minute. */
const retryMs = { first: 100, max: 1500, late: 10_000 };
const lateAfterTries = 80;

/** Keeps one WebSocket open to one of the nodes, with a good token. */
export class Link {
  subject: string | null = null;
  isReady = false;
  /** Why it is not. */
  trouble: SlotmeshError | undefined;

  readonly #world: WebWorld;
  readonly #urls: readonly string[];
  readonly #tokens: Tokens;
  readonly #listener: LinkListener;
  readonly #session: string;
  readonly #patience: Patience;
  readonly #stopBeat: Cancel;
  #socket: WebSocketLike | undefined;
  #url: string | undefined;
  #connections = 0;
  #failures = 0;
  #silentBeats = 0;
  /** The silent beat by which an answer must have come, if it has asked for one. */
  #dueBeat: number | undefined;
  #answerBeats: number = answerBeats.first;
  #isRenewing = false;
  #cancelRetry: Cancel | undefined;
  #isClosed = false;

  constructor(world: WebWorld, urls: readonly string[], token: TokenSource, listener: LinkListener) {
    this.#world = world;
    this.#urls = shuffled(urls, world.random);
    this.#tokens = new Tokens(token, world.clock);
    this.#listener = listener;
    this.#session = randomId(world.random) + randomId(world.random);
    this.#patience = new Patience(new Set(urls).size, this.#tokens.canRenew, world.clock.now());
    this.#stopBeat = every(world.clock, beatMs, () => this.#beat());
    void this.#open();
  }

  /** Takes items as JSON, each of which fits a message. */
  send(items: readonly string[]): void {
    let message = '';
    for (const item of items) {
      // No character takes more than three bytes.
      if (message && 3 * (message.length + item.length + 2) > pageLimits.messageBytes) {
        this.#socket?.send(`${message}]`);
        message = '';
      }
      message += (message ? ',' : '[') + item;
    }
    if (message) this.#socket?.send(`${message}]`);
  }

  close(): void {
    this.#isClosed = true;
    this.#stopBeat();
    this.#cancelRetry?.();
    this.#tokens.close();
    this.#hangUp();
  }

  async #open(): Promise<void> {
    try {
      const token = await this.#tokens.get();
      if (!this.#isClosed) this.#dial(token);
    } catch (error) {
      this.#lose(error instanceof SlotmeshError ? error : new SlotmeshError('BAD_SETTING', String(error)));
    }
  }

  #dial(token: string): void {
    const url = this.#urls[this.#connections++ % this.#urls.length]!;
    const socket = this.#world.dial(url);
    const on: WebSocketLike['addEventListener'] = (type, listener) =>
      socket.addEventListener(type, (event) => socket === this.#socket && listener(event));
    // A browser does not say why.
    const why = `no connection to ${url}${this.subject === null ? "; is that a node's --http port?" : ''}`;
    const lose = (): void => this.#lose(new SlotmeshError('UNREACHABLE', why, 'not-applied'));
    [this.#socket, this.#url, this.#silentBeats] = [socket, url, 0];
    this.#dueBeat = Math.min(helloBeats.first + this.#failures, helloBeats.max);
    on('open', () => {
      const { confirmedLeave } = this.#listener;
      this.#say(['hello', pageProtocol, token, this.#session, this.#connections, this.subject, confirmedLeave]);
    });
    on('message', ({ data }) => {
      if (this.isReady) [this.#silentBeats, this.#dueBeat] = [0, undefined];
      const items = itemsIn(data);
      if (!items) this.#lose(new SlotmeshError('UNREACHABLE', `${url} is not a node`, 'not-applied'));
      for (const item of items ?? []) if (socket === this.#socket) this.#take(item);
    });
    on('close', lose);
    on('error', lose);
  }

  #take(item: GatewayItem): void {
    if (item[0] === 'bye') this.#lose(errorFrom(item[1]));
    else if (item[0] === 'ready') {
      this.subject = item[1];
      this.#tokens.accepted(item[2]);
      this.#isRenewing = false;
      this.#patience.onReady();
      if (this.isReady) return;
      [this.isReady, this.trouble, this.#silentBeats, this.#dueBeat] = [true, undefined, 0, undefined];
      this.#listener.onReady();
    } else if (item[0] !== 'pong') this.#listener.onItem(item);
  }

  #beat(): void {
    if (!this.#socket) return;
    const beats = ++this.#silentBeats;
    if (beats >= (this.#dueBeat ?? Number.POSITIVE_INFINITY)) {
      if (this.isReady) this.#answerBeats = Math.min(2 * this.#answerBeats, answerBeats.max);
      this.#lose(new SlotmeshError('UNREACHABLE', 'the node does not answer', 'not-applied'));
    }
    if (!this.isReady) return;
    // Not as soon as it is ready: a node that takes it and drops it at once must not be dialled ever as fast.
    this.#failures = 0;
    if (this.#dueBeat === undefined && beats >= (this.#listener.isWaiting ? pingBeats.waiting : pingBeats.idle)) {
      this.#dueBeat = beats + this.#answerBeats;
      this.#say(['ping']);
      this.#answerBeats = Math.max(answerBeats.first, this.#answerBeats - 1);
    }
    if (this.#tokens.isDue && !this.#isRenewing) void this.#renew(this.#socket);
  }

  async #renew(socket: WebSocketLike | undefined): Promise<void> {
    this.#isRenewing = true;
    const token = await this.#tokens.get().catch(() => undefined);
    if (token && socket === this.#socket) this.#say(['token', token]);
  }

  #say(item: PageItem): void {
    this.send([JSON.stringify(item)]);
  }

  #hangUp(): void {
    const socket = this.#socket;
    [this.#socket, this.isReady] = [undefined, false];
    socket?.close();
  }

  #lose(cause: SlotmeshError): void {
    if (this.#isClosed) return;
    const { clock, random } = this.#world;
    const end = this.#patience.endAfter(cause, this.#socket && this.#url, clock.now());
    this.#hangUp();
    this.trouble = cause;
    if (cause.code === 'UNAUTHORIZED') this.#tokens.refused();
    if (end) {
      this.close();
      this.#listener.onEnd(end);
      return;
    }
    const failures = this.#failures++;
    // Each node is tried once before the waits grow.
    const bound = Math.min(retryMs.first * 2 ** Math.max(0, failures + 1 - this.#urls.length), retryMs.max);
    this.#cancelRetry = clock.after(random() * (failures > lateAfterTries ? retryMs.late : bound), () => this.#open());
    this.#listener.onLost(cause);
  }
}

function itemsIn(message: string): GatewayItem[] | undefined {
  try {
    const items: unknown = JSON.parse(message);
    return Array.isArray(items) && items.every(Array.isArray) ? (items as never) : undefined;
  } catch {
    return undefined;
  }
}
