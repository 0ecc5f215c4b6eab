import { decode, encode } from '../base/codec.ts';
import { answerTo, type ErrorEnvelope, errorFrom, SlotmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { tooLarge } from '../base/plain.ts';
import { type Cancel, type Clock, every, type Link, type Log, silentLog } from '../base/world.ts';
import { Kind } from './kinds.ts';

/** The calls that one end of a connection answers, by name. */
// biome-ignore lint/suspicious/noExplicitAny: each call declares its own arguments
export type Methods = Record<string, (args: any, from: Connection<any>) => unknown>;

export type ArgsOf<Call> = Call extends (args: infer Args, ...rest: never[]) => unknown ? Args : never;
export type ResultOf<Call> = Call extends (...args: never[]) => infer Result ? Awaited<Result> : never;

type Call = [id: number, method: string, args: unknown];
type Result = [id: number, failure: ErrorEnvelope | null, value?: unknown];

const beatMs = 1000;
/** Silent beats before a link counts as dead. A handler may keep the other end's thread for a few seconds. */
const silentBeatsMax = 5;
/** Calls that one link may have under way at its other end. */
const callsMax = 100_000;
/** An end that goes on asking while it leaves this much unread is cut off. */
const backlogBytesMax = 4 * limits.frameBytes;

/** A link that also carries calls, and notices when its other end has gone silent. `Remote` is what that end answers. */
export class Connection<Remote = Methods> {
  readonly link: Link;
  methods: Methods = {};
  /** While set, the answer to every call. */
  refusal: SlotmeshError | undefined;
  /** Gets the frames that are not calls. */
  onFrame: (frame: Buffer) => void = (frame) => {
    throw new SlotmeshError('BAD_FRAME', `a frame of kind ${frame[0]} was not expected`);
  };
  /** Why it closed; `undefined` while it is open. */
  cause: SlotmeshError | undefined;
  /** Whether the other end has ever sent anything. */
  heard = false;

  readonly #closeListeners = new Set<() => void>();
  readonly #calls = new Map<number, { resolve(value: unknown): void; reject(error: SlotmeshError): void }>();
  #log: Log;
  #lastCall = 0;
  #serving = 0;
  #silentBeats = 0;
  #stopBeat: Cancel | undefined;

  constructor(link: Link, log: Log = silentLog) {
    this.link = link;
    this.#log = log;
    link.onFrame = (frame) => this.#receive(frame);
    link.onClose = (cause) => this.close(cause);
  }

  /** Counts beats rather than time, so that a pause of our own is not held against the other end. */
  watch(clock: Clock, address: string): void {
    this.#stopBeat = every(clock, beatMs, () => {
      if (this.#silentBeats++ > 0) this.link.send(Buffer.of(Kind.ping));
      if (this.#silentBeats > silentBeatsMax)
        this.close(new SlotmeshError('UNREACHABLE', `${address} does not answer`));
    });
  }

  /** Listeners run within `close`. */
  onClose(listener: () => void): Cancel {
    this.#closeListeners.add(listener);
    return () => void this.#closeListeners.delete(listener);
  }

  call<Name extends keyof Remote & string>(method: Name, args: ArgsOf<Remote[Name]>): Promise<ResultOf<Remote[Name]>> {
    if (this.cause) return Promise.reject(errorFrom(this.cause, 'not-applied'));
    const id = ++this.#lastCall;
    return new Promise((resolve, reject) => {
      this.#send(Kind.call, [id, method, args]);
      this.#calls.set(id, { resolve, reject });
    });
  }

  /** A call whose result nobody waits for. */
  notify<Name extends keyof Remote & string>(method: Name, args: ArgsOf<Remote[Name]>): void {
    this.#send(Kind.call, [0, method, args]);
  }

  close(cause: SlotmeshError = new SlotmeshError('UNREACHABLE', 'the link was closed')): void {
    if (this.cause) return;
    this.cause = cause;
    this.#stopBeat?.();
    this.link.close();
    // Whatever closed the link, the other end may have had these calls.
    const lost = errorFrom(cause, 'unknown');
    for (const { reject } of this.#calls.values()) reject(lost);
    this.#calls.clear();
    for (const listener of this.#closeListeners) listener();
  }

  #send(kind: number, message: Call | Result): void {
    const bytes = encode(message);
    if (bytes.length >= limits.frameBytes) throw tooLarge('the message', limits.frameBytes);
    this.link.send(Buffer.of(kind), bytes);
  }

  #receive(frame: Buffer): void {
    if (this.cause) return;
    if (this.link.backlogBytes > backlogBytesMax) throw new SlotmeshError('OVERLOADED', 'the other end does not read');
    this.heard = true;
    this.#silentBeats = 0;
    const kind = frame[0];
    if (kind === Kind.call) void this.#serve(...this.#open<Call>(frame));
    else if (kind === Kind.result) this.#finish(...this.#open<Result>(frame));
    else if (kind === Kind.ping) this.link.send(Buffer.of(Kind.pong));
    else if (kind !== Kind.pong) this.onFrame(frame);
  }

  #open<Message extends Call | Result>(frame: Buffer): Message {
    const message = decode<Message>(frame, 1);
    const isWhole = Array.isArray(message) && message.length <= 3 && typeof message[0] === 'number';
    if (isWhole && (frame[0] === Kind.result || typeof message[1] === 'string')) return message;
    throw new SlotmeshError('BAD_FRAME', 'a call is malformed');
  }

  async #serve(id: number, method: string, args: unknown): Promise<void> {
    let hasRun = false;
    try {
      if (++this.#serving > callsMax) throw new SlotmeshError('OVERLOADED', 'too many calls are under way');
      if (this.refusal) throw this.refusal;
      if (!Object.hasOwn(this.methods, method)) throw new SlotmeshError('FORBIDDEN', this.#notOffered(method));
      const value = await this.methods[method]!(args, this);
      hasRun = true;
      if (id > 0) this.#send(Kind.result, [id, null, value]);
    } catch (error) {
      const failure = answerTo(method, error, this.#log);
      // Once for each link, or a caller with malformed arguments could fill the log.
      if (failure.code === 'INTERNAL') this.#log = silentLog;
      if (id > 0) this.#send(Kind.result, [id, hasRun ? { ...failure, outcome: 'applied' } : failure]);
    } finally {
      this.#serving--;
    }
  }

  #notOffered(method: string): string {
    return this.link.role === 'token' ? `"${method}" needs the cluster's secret, not a token` : `no call "${method}"`;
  }

  #finish(id: number, failure: ErrorEnvelope | null, value?: unknown): void {
    const call = this.#calls.get(id);
    this.#calls.delete(id);
    if (failure) call?.reject(errorFrom(failure));
    else call?.resolve(value);
  }
}
