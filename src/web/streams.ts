// A page's subscriptions and watches. Each holds its own place, so a new connection goes on from there.
import type { SlotmeshError } from '../base/errors.ts';
import { applyChange, type StateChange } from '../base/state-change.ts';
import type { Publication, SubscribeOptions } from '../client/publication.ts';
import { pack } from '../wire/page-messages.ts';

/** A browser reads its socket whatever the page does. So past this many unread items, the node is asked to wait. */
const unreadMax = 1000;

export interface StreamHost {
  control(kind: 'pause' | 'resume'): void;
  /** The reader has left the loop. */
  leave(): void;
}

export abstract class Stream<Item> implements AsyncIterableIterator<Item> {
  host!: StreamHost;
  isPaused = false;
  /** Whether later calls must wait, so that what they cause comes after its `now`. */
  holdsCalls = false;
  protected unread: Item[] = [];
  #end: { readonly error: unknown } | undefined;
  readonly #waiters: (() => void)[] = [];

  /** What starts it on a connection, as JSON. */
  abstract opening(id: number): string;
  abstract onItem(value: unknown): void;
  onCursor(_cursor: string): void {}

  /** What has come so far is still given, unless it is `dropped`. */
  end(error?: SlotmeshError | unknown, isDropped = false): void {
    if (isDropped) this.unread = [];
    this.#end ??= { error };
    this.wake();
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  async next(): Promise<IteratorResult<Item, undefined>> {
    while (this.unread.length === 0 && !this.#end) await new Promise<void>((resolve) => this.#waiters.push(resolve));
    if (this.unread.length > 0) return { done: false, value: this.take() };
    const { error } = this.#end!;
    this.#end = { error: undefined };
    if (error) throw error;
    return { done: true, value: undefined };
  }

  async return(): Promise<IteratorResult<Item, undefined>> {
    if (!this.#end) this.host.leave();
    this.#end = undefined;
    this.end(undefined, true);
    return { done: true, value: undefined };
  }

  protected take(): Item {
    return this.unread.shift()!;
  }

  protected wake(): void {
    while (this.#waiters.length > 0) this.#waiters.shift()!();
  }
}

export class Subscription<Value> extends Stream<Publication<Value>> {
  readonly #head: string;
  readonly #tail: string;
  #onStart: SubscribeOptions['onStart'];
  /** After the last publication that has come, read or not. */
  #from: string;

  constructor(topic: string, { key, from = 'now', follow = true, skipExpired, onStart }: SubscribeOptions) {
    super();
    this.#head = `${JSON.stringify(topic)},${pack(key)}`;
    this.#tail = `${Boolean(follow)},${Boolean(skipExpired)}`;
    this.#onStart = onStart;
    this.#from = String(from);
    this.holdsCalls = from === 'now';
  }

  opening(id: number): string {
    return `["subscribe",${id},${this.#head},${JSON.stringify(this.#from)},${this.#tail}]`;
  }

  override onCursor(cursor: string): void {
    const onStart = this.#onStart;
    [this.#from, this.holdsCalls, this.#onStart] = [cursor, false, undefined];
    onStart?.(cursor);
  }

  onItem(value: unknown): void {
    const publication = value as Publication<Value>;
    this.#from = publication.cursor;
    if (this.unread.push(publication) >= unreadMax) this.#pause(true);
    this.wake();
  }

  protected override take(): Publication<Value> {
    if (this.unread.length <= unreadMax / 2) this.#pause(false);
    return super.take();
  }

  #pause(isPaused: boolean): void {
    if (isPaused === this.isPaused) return;
    this.isPaused = isPaused;
    this.host.control(isPaused ? 'pause' : 'resume');
  }
}

export class Watch<State> extends Stream<State> {
  readonly #target: string;
  #state: unknown;
  #hasState = false;
  /** A new connection starts with the whole state, which may be no news. */
  #isResumed = false;

  constructor(unit: string, key: unknown) {
    super();
    this.#target = `${JSON.stringify(unit)},${pack(key)}`;
  }

  opening(id: number): string {
    this.#isResumed = this.#hasState;
    return `["watch",${id},${this.#target}]`;
  }

  onItem(change: unknown): void {
    const [before, isResumed] = [this.#state, this.#isResumed];
    this.#state = applyChange(before, change as StateChange);
    [this.#hasState, this.#isResumed] = [true, false];
    if (isResumed && pack(before) === pack(this.#state)) return;
    this.unread = [this.#state as State];
    this.wake();
  }

  /** A copy, since the next change is applied to this one. */
  protected override take(): State {
    return structuredClone(super.take());
  }
}
