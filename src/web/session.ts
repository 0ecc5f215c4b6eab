import { errorFrom, type Outcome, SlotmeshError } from '../base/errors.ts';
import { tooLarge } from '../base/plain.ts';
import type { Cancel } from '../base/world.ts';
import { aborted, closed, Deadline, timeoutOf, type WaitOptions } from '../client/deadline.ts';
import { type GatewayItem, pageLimits, unpack } from '../wire/page-messages.ts';
import { Link, type LinkListener } from './link.ts';
import type { Stream } from './streams.ts';
import type { TokenSource } from './tokens.ts';
import type { WebWorld } from './world.ts';

export type ConnectionState = 'connected' | 'reconnecting' | 'closed';

/** Past either, a call is refused rather than queued. */
const queuedCallsMax = 10_000;
const queuedLengthMax = 16 * 1024 * 1024;
/** For an item's kind and numbers. */
const itemHeadBytes = 100;

interface Call {
  readonly kind: 'send' | 'request' | 'onLeave' | 'cancelLeave' | 'close' | 'get';
  /** Its own fields, as JSON. */
  readonly fields: string;
  readonly untilMs: number;
  readonly startWallMs: number;
  /** On how many connections it has left, and whether on this one. */
  sends: number;
  isSent: boolean;
  resolve(value: unknown): void;
  reject(error: SlotmeshError): void;
}

interface Open {
  readonly stream: Stream<unknown>;
  readonly options: WaitOptions;
  isSent: boolean;
  stopListening: Cancel;
  stopTimer?: Cancel | undefined;
}

/** All that a page has asked for and not had its answer to. Each connection is asked for it again, in the same order. */
export class Session implements LinkListener {
  state: ConnectionState = 'reconnecting';
  readonly watchers = new Set<(state: ConnectionState, cause: SlotmeshError | undefined) => void>();
  /** By id: the leaves that are registered, each with what hears that it has been sent. */
  readonly leaves = new Map<number, (() => void) | undefined>();
  confirmedLeave: number | null = null;
  readonly link: Link;
  lastId = 0;
  /** Whether the nodes keep anything for it. */
  hasSent = false;
  /** Why it takes no more calls. */
  refusal: SlotmeshError | undefined;

  readonly #clock: WebWorld['clock'];
  readonly #calls = new Map<number, Call>();
  readonly #streams = new Map<number, Open>();
  /** The ids that this connection has yet to get, from `#next` on. */
  #unsent: number[] = [];
  #next = 0;
  #controls: string[] = [];
  /** By id: the calls that this connection must be asked for again, in flight still, and the lengths of their answers. */
  readonly #putOff = new Map<number, { readonly length: number; isAsked: boolean }>();
  /** The subscription that later ones wait for. */
  #holding: Stream<unknown>[] = [];
  #inFlight = 0;
  #queuedLength = 0;
  #isFlushDue = false;

  constructor(world: WebWorld, urls: readonly string[], token: TokenSource) {
    this.#clock = world.clock;
    this.link = new Link(world, urls, token, this);
  }

  get isWaiting(): boolean {
    return this.#calls.size > 0 || this.leaves.size > 0;
  }

  /** Its id is `lastId` once this returns. */
  call<Result>(kind: Call['kind'], fields: string, options: WaitOptions | undefined): Promise<Result> {
    if (this.refusal) throw errorFrom(this.refusal, 'not-applied');
    if (this.#calls.size >= queuedCallsMax || this.#queuedLength > queuedLengthMax)
      throw new SlotmeshError('OVERLOADED', `too many calls are waiting: the limit is ${queuedCallsMax}, or 16 MiB`);
    requireFit(fields);
    const timeoutMs = Math.min(timeoutOf(options), pageLimits.resendMaxMs);
    const deadline = new Deadline(this.#clock, { timeoutMs, signal: options?.signal });
    if (deadline.reason) throw deadline.reason;
    const id = ++this.lastId;
    const [untilMs, startWallMs] = [this.#clock.now() + timeoutMs, this.#clock.wall()];
    return new Promise<Result>((resolve, reject) => {
      const ending =
        <Value>(end: (value: Value) => void) =>
        (value: Value): void => {
          this.#forget(id);
          deadline.end();
          end(value);
        };
      this.#calls.set(id, {
        kind,
        fields,
        untilMs,
        startWallMs,
        sends: 0,
        isSent: false,
        resolve: ending(resolve as Call['resolve']),
        reject: ending(reject),
      });
      deadline.onEnd((reason) => this.#giveUp(id, reason));
      this.#queuedLength += fields.length;
      this.#enqueue(id);
    });
  }

  open<Opened extends Stream<unknown>>(stream: Opened, options: WaitOptions = {}): Opened {
    const { signal } = options;
    const id = ++this.lastId;
    const abort = (): void => this.#endStream(id, aborted(), true);
    stream.host = {
      control: (kind) => void (this.#streams.get(id)?.isSent && this.#control(kind, id)),
      leave: () => this.#endStream(id, undefined, true),
    };
    try {
      if (this.refusal || signal?.aborted) throw this.refusal ?? aborted();
      timeoutOf(options);
      requireFit(stream.opening(id));
    } catch (error) {
      stream.end(error);
      return stream;
    }
    signal?.addEventListener('abort', abort);
    const open = { stream, options, isSent: false, stopListening: () => signal?.removeEventListener('abort', abort) };
    this.#streams.set(id, open);
    if (!this.link.isReady) this.#startTimer(id, open);
    this.#enqueue(id);
    return stream;
  }

  /** Resolves once no call that changes something is left, or that time is up. */
  drain(timeoutMs: number): Promise<void> {
    return new Promise((resolve) => {
      const stopWaiting = this.#clock.after(timeoutMs, resolve);
      this.#onProgress = () => {
        if ([...this.#calls.values()].some(({ kind }) => kind !== 'get')) return;
        stopWaiting();
        resolve();
      };
      this.#onProgress();
    });
  }

  endStreams(error?: SlotmeshError): void {
    for (const id of this.#streams.keys()) this.#endStream(id, error, !error);
  }

  onReady(): void {
    for (const open of this.#streams.values()) stopTimer(open);
    // The clock of a laptop's timers stands still while it sleeps, and the nodes may have forgotten these since.
    for (const [id, { startWallMs }] of this.#calls) {
      if (this.#clock.wall() - startWallMs > 1.5 * pageLimits.resendMaxMs)
        this.#giveUp(id, new SlotmeshError('TIMEOUT', 'the call is too old to be sent again safely'));
    }
    [this.#unsent, this.#next] = [[...this.#streams.keys(), ...this.#calls.keys()], 0];
    this.#flushSoon();
    this.#become('connected');
  }

  onItem(item: GatewayItem): void {
    const id = item[1] as number;
    const [call, open] = [this.#calls.get(id), this.#streams.get(id)];
    if (open && (item[0] === 'item' || item[0] === 'cursor')) stopTimer(open);
    if (item[0] === 'left') this.#left(id);
    else if (item[0] === 'again') this.#askAgain(id, item[2]);
    else if (item[0] === 'done') {
      if (call?.kind === 'onLeave') this.#confirm(id);
      call?.resolve(item[2] === undefined ? undefined : unpack(item[2]));
      if (open) this.#endStream(id, undefined, false);
    } else if (item[0] === 'fail') {
      // What this connection says of a call is not the whole story if an earlier one has had it too.
      const isDoubted = call && call.sends > 1 && item[2].outcome === 'not-applied' && !item[3];
      call?.reject(errorFrom(item[2], isDoubted ? 'unknown' : item[2].outcome));
      if (open) this.#endStream(id, errorFrom(item[2]), false);
    } else if (item[0] === 'item') open?.stream.onItem(unpack(item[2]));
    else if (item[0] === 'cursor') {
      try {
        open?.stream.onCursor(item[2]);
      } catch (error) {
        this.#endStream(id, error, true);
      }
      this.#flushSoon();
    }
  }

  onLost(cause: SlotmeshError): void {
    [this.#inFlight, this.#unsent, this.#next, this.#controls, this.#holding] = [0, [], 0, [], []];
    this.#putOff.clear();
    for (const call of this.#calls.values()) call.isSent = false;
    for (const [id, open] of this.#streams) {
      open.isSent = false;
      this.#startTimer(id, open);
    }
    this.#become('reconnecting', cause);
  }

  onEnd(cause: SlotmeshError): void {
    this.refusal = cause;
    for (const id of this.#calls.keys()) this.#giveUp(id, cause);
    this.endStreams(cause);
    this.#become('closed', cause.code === 'CLOSED' ? undefined : cause);
  }

  close(): void {
    this.link.close();
    this.onEnd(closed());
  }

  #onProgress: () => void = () => {};

  #become(state: ConnectionState, cause?: SlotmeshError): void {
    if (state === this.state) return;
    this.state = state;
    // Each by itself, so that one which throws stops nothing here.
    for (const watcher of this.watchers) this.#clock.soon(() => watcher(state, cause));
  }

  #askAgain(id: number, length: number): void {
    const open = this.#streams.get(id);
    if (open) {
      this.#startTimer(id, open);
      this.#controls.push(...openingOf(id, open.stream));
    } else if (this.#calls.has(id)) this.#putOff.set(id, { length, isAsked: false });
    this.#flushSoon();
  }

  #confirm(id: number): void {
    this.confirmedLeave = Math.max(this.confirmedLeave ?? 0, id);
  }

  #left(through: number): void {
    for (const [id, onSent] of this.leaves) {
      if (id > through || this.#calls.has(id)) continue;
      this.leaves.delete(id);
      if (onSent) this.#clock.soon(onSent);
    }
  }

  #giveUp(id: number, { code, message }: SlotmeshError): void {
    const call = this.#calls.get(id);
    if (!call) return;
    const outcome: Outcome = call.sends > 0 && call.kind !== 'get' ? 'unknown' : 'not-applied';
    const trouble = code === 'TIMEOUT' && this.link.trouble ? `: ${this.link.trouble.message}` : '';
    if (call.isSent) this.#control('stop', id);
    call.reject(new SlotmeshError(code, message + trouble, outcome));
  }

  #forget(id: number): void {
    const { isSent, fields } = this.#calls.get(id)!;
    this.#calls.delete(id);
    this.#queuedLength -= fields.length;
    if (isSent) this.#inFlight--;
    if (this.#putOff.delete(id) || this.#next < this.#unsent.length) this.#flushSoon();
    this.#onProgress();
  }

  #startTimer(id: number, open: Open): void {
    const { timeoutMs } = open.options;
    if (timeoutMs === undefined) return;
    const late = (): SlotmeshError => new SlotmeshError('TIMEOUT', `no node has answered in ${timeoutMs} ms`);
    open.stopTimer ??= this.#clock.after(timeoutMs, () => this.#endStream(id, late(), false));
  }

  #endStream(id: number, error: unknown, isLeft: boolean): void {
    const open = this.#streams.get(id);
    if (!open) return;
    this.#streams.delete(id);
    open.stopListening();
    stopTimer(open);
    open.stream.holdsCalls = false;
    open.stream.end(error, isLeft);
    if (open.isSent && isLeft) this.#control('stop', id);
    this.#flushSoon();
  }

  #enqueue(id: number): void {
    if (!this.link.isReady) return;
    this.#unsent.push(id);
    this.#flushSoon();
  }

  #control(kind: 'pause' | 'resume' | 'stop', id: number): void {
    this.#controls.push(`["${kind}",${id}]`);
    this.#flushSoon();
  }

  #flushSoon(): void {
    if (this.#isFlushDue) return;
    this.#isFlushDue = true;
    this.#clock.soon(() => {
      this.#isFlushDue = false;
      if (this.link.isReady) this.link.send([...this.#controls.splice(0), ...this.#takeUnsent()]);
    });
  }

  *#takeUnsent(): Generator<string> {
    const [lowWatermark] = this.#calls.keys();
    const nowMs = this.#clock.now();
    const itemOf = (id: number, call: Call): string => {
      call.sends++;
      const timeoutMs = Math.max(0, Math.ceil(call.untilMs - nowMs));
      return `["${call.kind}",${id}${call.kind === 'get' ? '' : `,${lowWatermark},${timeoutMs}`}${call.fields}]`;
    };
    // Only so many at a time that their answers will have room.
    let room = pageLimits.backlogBytes / 2;
    for (const [id, putOff] of this.#putOff) {
      if (!putOff.isAsked) yield itemOf(id, this.#calls.get(id)!);
      putOff.isAsked = true;
      room -= putOff.length;
      if (room < 0) break;
    }
    this.#holding = this.#holding.filter(({ holdsCalls }) => holdsCalls);
    for (; this.#next < this.#unsent.length; this.#next++) {
      const id = this.#unsent[this.#next]!;
      const [call, open] = [this.#calls.get(id), this.#streams.get(id)];
      if (open) {
        open.isSent = true;
        if (open.stream.holdsCalls) this.#holding.push(open.stream);
        yield* openingOf(id, open.stream);
      } else if (call) {
        if (this.#inFlight >= pageLimits.callsInFlight || this.#holding.length > 0) break;
        this.#inFlight++;
        this.hasSent ||= call.kind !== 'get';
        call.isSent = true;
        yield itemOf(id, call);
      }
    }
    if (2 * this.#next >= this.#unsent.length) [this.#unsent, this.#next] = [this.#unsent.slice(this.#next), 0];
  }
}

function openingOf(id: number, stream: Stream<unknown>): string[] {
  return stream.isPaused ? [stream.opening(id), `["pause",${id}]`] : [stream.opening(id)];
}

function stopTimer(open: Open): void {
  open.stopTimer?.();
  open.stopTimer = undefined;
}

function requireFit(fields: string): void {
  const bytesMax = pageLimits.messageBytes - itemHeadBytes;
  if (3 * fields.length > bytesMax && new TextEncoder().encode(fields).length > bytesMax)
    throw tooLarge('the call, as JSON,', pageLimits.messageBytes);
}
