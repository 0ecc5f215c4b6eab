import { ok } from 'node:assert';
import type { SlotmeshError } from '../../../src/base/errors.ts';
import { applyChange, type StateChange } from '../../../src/base/state-change.ts';
import type { FanOut } from '../../../src/gateway/fan-out/fan-out.ts';
import type { Listener, Listening, ListenOptions } from '../../../src/gateway/fan-out/listener.ts';
import type { Publication } from '../../../src/index.ts';

/** Takes as many items as it has room for, and notes any call that it should not have got. */
class Taker<Item> implements Listener<Item> {
  readonly items: Item[] = [];
  readonly faults: string[] = [];
  room = Number.POSITIVE_INFINITY;
  ending: SlotmeshError | 'complete' | 'stopped' | undefined;
  #listening: Listening | undefined;
  #isCalling = false;

  get isReady(): boolean {
    return this.room > 0;
  }

  onItem(item: Item): void {
    this.check(this.room-- > 0);
    this.items.push(item);
  }

  onEnd(error?: SlotmeshError): void {
    this.check(true);
    this.ending = error ?? 'complete';
  }

  makeRoom(room: number): void {
    const wasReady = this.isReady;
    this.room = room;
    if (!wasReady && this.isReady) this.call(() => this.#listening!.resume());
  }

  stop(): void {
    this.ending ??= 'stopped';
    this.#listening!.stop();
  }

  protected listen(start: () => Listening): void {
    this.#listening = this.call(start);
  }

  protected check(isWelcome: boolean): void {
    if (!isWelcome || this.#isCalling || this.ending) this.faults.push(`called after ${this.items.length} items`);
  }

  private call<Result>(run: () => Result): Result {
    this.#isCalling = true;
    const result = run();
    this.#isCalling = false;
    return result;
  }
}

export class Reader extends Taker<Publication<unknown>> {
  readonly options: Partial<ListenOptions>;
  /** Each that `onStart` gave, with the count of items before it. */
  readonly cursors: [cursor: string, after: number][] = [];

  constructor(fanOut: FanOut, options: Partial<ListenOptions> = {}, topic = 'played') {
    super();
    this.options = options;
    const onStart = (cursor: string): void => {
      this.check(true);
      if (this.cursors.push([cursor, this.items.length]) === 1) options.onStart?.(cursor);
    };
    this.listen(() => fanOut.subscribe(topic, { ...options, onStart }, this));
  }

  get values(): unknown[] {
    return this.items.map(({ value }) => value);
  }
}

export class Watcher extends Taker<StateChange> {
  readonly key: string;

  constructor(fanOut: FanOut, key: string, unit = 'room') {
    super();
    this.key = key;
    this.listen(() => fanOut.watch(unit, key, this));
  }

  /** All are made before any is looked at, so a change that altered the state before it would show. */
  get states(): unknown[] {
    ok(this.items.length === 0 || 'state' in this.items[0]!, 'a watcher starts with a whole state');
    let state: unknown;
    return this.items.map((change) => (state = applyChange(state, change)));
  }
}

/** Maps become lists of entries, so that their order is compared too. */
export function ordered(state: unknown): unknown {
  if (state === undefined) return state;
  return Object.entries(state as object).map(([field, value]) => [field, value instanceof Map ? [...value] : value]);
}
