import { decode, encode } from '../base/codec.ts';
import { type Failure, failureOf, NoContact, SlotmeshError } from '../base/errors.ts';
import type { Link } from '../base/world.ts';
import { tickMs } from '../leases/periods.ts';
import type { Call, Message, Replies } from './messages.ts';

/** Its result, awaited, is the reply. */
export type Handler = (message: Message, line: Line) => unknown;

/** Positive numbers a call, its negative the reply, and 0 a message that needs none. */
type Envelope = readonly [number: number, body: unknown];

/** A handshake takes several round trips, and on a busy machine some time. */
const connectMs = 600;

/** A call to a node that is alive but does not answer, as with a disk that hangs. */
const callMs = 10_000;

/** Far above the longest gap between renewals. */
const idleMs = 30_000;

/** Calls and replies on one link. Its time is counted in ticks, so a pause of this node is not the other's silence. */
export class Line {
  isOpen = true;
  /** Why the other end will never talk to this node, as for its secret or its protocol version. */
  refusal: Failure | undefined;
  /** Whether the other end or its machine has closed or refused it. */
  isBroken = false;
  hasHeard = false;
  /** Called once it is. */
  onBroken: (() => void) | undefined;
  readonly #link: Link;
  readonly #handler: Handler;
  readonly #calls = new Map<number, { readonly settle: (reply: unknown) => void; readonly sentMs: number }>();
  #lastNumber = 0;
  #ageMs = 0;
  #heardMs = 0;
  #unansweredMs = -connectMs;

  constructor(link: Link, handler: Handler) {
    this.#link = link;
    this.#handler = handler;
    link.onFrame = (frame) => this.#receive(frame);
    link.onClose = (cause) => {
      if (cause?.code === 'UNAUTHORIZED' || cause?.code === 'REFUSED') this.refusal = failureOf(cause, cause.code);
      this.isBroken = this.isOpen && !this.refusal && !(cause instanceof NoContact);
      this.close();
      if (this.isBroken) this.onBroken?.();
    };
  }

  get backlogBytes(): number {
    return this.#link.backlogBytes;
  }

  call<Sent extends Call>(message: Sent): Promise<Replies[Sent['kind']] | undefined> {
    if (!this.isOpen) return Promise.resolve(undefined);
    return new Promise((settle) => {
      this.#calls.set(++this.#lastNumber, { settle: settle as (reply: unknown) => void, sentMs: this.#ageMs });
      this.#send([this.#lastNumber, message]);
    });
  }

  tell(message: Message): void {
    this.#send([0, message]);
  }

  tick(silenceMs: number): void {
    this.#ageMs += tickMs;
    const [oldest] = this.#calls.values();
    if (oldest) this.#unansweredMs += tickMs;
    const isStuck = oldest !== undefined && this.#ageMs - oldest.sentMs > callMs;
    if (isStuck || this.#unansweredMs > silenceMs || this.#ageMs - this.#heardMs > idleMs) this.close();
    // Tells a node that waits for its disk from one that is gone.
    else if (this.#unansweredMs === silenceMs / 2) void this.call({ kind: 'ping' });
  }

  close(): void {
    this.isOpen = false;
    this.#link.close();
    for (const { settle } of this.#calls.values()) settle(undefined);
    this.#calls.clear();
  }

  #send(envelope: Envelope): void {
    if (this.isOpen) this.#link.send(encode(envelope));
  }

  #receive(frame: Buffer): void {
    const envelope = decode<Envelope>(frame);
    const [number, body] = Array.isArray(envelope) ? envelope : [];
    if (typeof number !== 'number' || (number >= 0 && !body)) throw new SlotmeshError('BAD_FRAME', 'not a message');
    this.hasHeard = true;
    this.#heardMs = this.#ageMs;
    this.#unansweredMs = 0;
    if (number < 0) {
      this.#calls.get(-number)?.settle(body);
      this.#calls.delete(-number);
      return;
    }
    const reply = this.#handler(body as Message, this);
    if (number === 0) return;
    if (reply instanceof Promise) void reply.then((value) => this.#send([-number, value]));
    else this.#send([-number, reply]);
  }
}
