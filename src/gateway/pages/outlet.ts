import type { Clock } from '../../base/world.ts';

/** A page's WebSocket, as the gateway needs it. */
export interface PageSocket {
  /** Sent, and not yet taken by the network. */
  readonly backlogBytes: number;
  /** While true, `Page.onDrain` will be called. */
  readonly needsDrain: boolean;
  send(message: string): void;
  /** A browser answers it even for a page whose timers it has stopped. */
  ping(): void;
  pause(): void;
  resume(): void;
  /** After what has been sent. */
  close(): void;
  destroy(): void;
}

/** About what a socket takes at once. Streams give a page no more until it has left. */
const queuedLengthMax = 32 * 1024;
/** Writing to ten thousand sockets takes a tenth of a second, in which the node must go on with its other work. */
const flushSliceMs = 4;
const writesPerLook = 32;

/** Gathers a page's items into one message, since a write costs more than many items. */
export class Outlet {
  readonly #socket: PageSocket;
  readonly #flusher: Flusher;
  readonly #onFlushed: () => void;
  /** Joined only as they leave: until then many pages share each publication's text. */
  #queued: string[] = [];
  #queuedLength = 0;

  constructor(socket: PageSocket, flusher: Flusher, onFlushed: () => void) {
    this.#socket = socket;
    this.#flusher = flusher;
    this.#onFlushed = onFlushed;
  }

  get isReady(): boolean {
    return this.#queuedLength < queuedLengthMax && !this.#socket.needsDrain;
  }

  get backlogBytes(): number {
    return this.#queuedLength + this.#socket.backlogBytes;
  }

  /** Takes an item as JSON. */
  add(item: string): void {
    if (this.#queued.push(item) === 1) this.#flusher.add(this);
    this.#queuedLength += item.length + 1;
  }

  flush(): void {
    if (this.#queued.length === 0) return;
    this.#socket.send(`[${this.#queued.join(',')}]`);
    this.#queued = [];
    this.#queuedLength = 0;
    this.#onFlushed();
  }
}

/** Writes the outlets in turn. The busier the node, the more each has gathered by its turn. */
export class Flusher {
  readonly #clock: Clock;
  #waiting: Outlet[] = [];
  #isDue = false;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  add(outlet: Outlet): void {
    this.#waiting.push(outlet);
    this.#flushSoon();
  }

  #flushSoon(): void {
    if (this.#isDue || this.#waiting.length === 0) return;
    this.#isDue = true;
    this.#clock.soon(() => {
      const [count, endMs] = [this.#waiting.length, this.#clock.now() + flushSliceMs];
      let flushed = 0;
      while (flushed < count) {
        this.#waiting[flushed++]!.flush();
        if (flushed % writesPerLook === 0 && this.#clock.now() > endMs) break;
      }
      this.#waiting = this.#waiting.slice(flushed);
      this.#isDue = false;
      this.#flushSoon();
    });
  }
}
