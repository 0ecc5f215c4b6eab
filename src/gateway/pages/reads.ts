import { type Key, toKey } from '../../app/event.ts';
import { SlotmeshError } from '../../base/errors.ts';
import { type PageItem, pack } from '../../wire/page-messages.ts';
import type { Listener, Listening } from '../fan-out/listener.ts';
import { readRefusalOf } from '../grant-calls.ts';
import { readBytesPerCall } from '../subjects.ts';
import { Pace } from './pace.ts';
import type { Admitted } from './parts.ts';
import { readValue } from './reader.ts';

export type ReadItem = Extract<PageItem, readonly ['get' | 'watch' | 'subscribe', ...unknown[]]>;

/** Starting a stream costs about as much as this many calls. */
const streamCalls = 4;

/** Each item is packed once, for all the pages that get it. Those that give its stream the same id share all its text. */
const packedItems = new WeakMap<object, { readonly packed: string; id?: number; text: string }>();

function textOf(id: number, item: object): string {
  let known = packedItems.get(item);
  if (!known) {
    known = { packed: pack(item), text: '' };
    packedItems.set(item, known);
  }
  if (known.id !== id) [known.id, known.text] = [id, `["item",${id},${known.packed}]`];
  return known.text;
}

interface Target {
  readonly verb: 'read' | 'subscribe';
  readonly name: string;
  readonly key: string | undefined;
}

class PageStream implements Listener<object> {
  listening!: Listening;
  isPaused = false;
  readonly target: Target;
  readonly #page: Admitted;
  readonly #pace: Pace;
  readonly #id: number;
  /** A watch starts with a state that is read for it alone. What follows is shared. */
  #isUnpaid: boolean;
  readonly onEnd: (error?: SlotmeshError) => void;

  constructor(page: Admitted, pace: Pace, id: number, target: Target, onEnd: PageStream['onEnd']) {
    this.#page = page;
    this.#pace = pace;
    this.#id = id;
    this.#isUnpaid = target.verb === 'read';
    this.target = target;
    this.onEnd = onEnd;
  }

  get isReady(): boolean {
    return !this.isPaused && !this.#pace.isWaiting && this.#page.isReady;
  }

  onItem(item: object): void {
    const text = textOf(this.#id, item);
    if (this.#isUnpaid) this.#page.allowance.spend(Math.floor(text.length / readBytesPerCall));
    else this.#pace.count(text);
    this.#isUnpaid = false;
    this.#page.tell(text);
  }
}

/** One connection's gets, watches and subscriptions. */
export class PageReads {
  /** The gets that have no answer yet. */
  gets = 0;
  readonly #page: Admitted;
  readonly #streams = new Map<number, PageStream>();
  readonly #pace: Pace;

  constructor(page: Admitted) {
    this.#page = page;
    this.#pace = new Pace(page, () => this.resume());
  }

  has(id: number): boolean {
    return this.#streams.has(id);
  }

  take(item: ReadItem): void {
    const [kind, id, name] = item;
    const given = readValue(item[3]) as Key | undefined;
    const key = kind === 'subscribe' && given === undefined ? undefined : toKey(given);
    const target: Target = { verb: kind === 'subscribe' ? kind : 'read', name, key };
    const refusal = this.#refusalOf(target);
    if (refusal) throw refusal;
    if (kind === 'get') this.#get(id, name, key!);
    else this.#open(item, target);
  }

  #open(item: ReadItem, target: Target): void {
    const [page, id, { name, key }] = [this.#page, item[1], target];
    page.allowance.take('streams');
    page.allowance.spend(streamCalls);
    const stream = new PageStream(page, this.#pace, id, target, (error) => this.#end(id, error));
    const { fanOut } = page.parts;
    if (item[0] === 'subscribe') {
      const [, , , , from, follow, skipExpired] = item;
      // A later one is only to keep up with the topic's retention, so a page that does not read can do without.
      let isFirst = true;
      const onStart = (cursor: string): void => {
        if (isFirst || page.isReady) page.tell(`["cursor",${id},"${cursor}"]`);
        isFirst = false;
      };
      stream.listening = fanOut.subscribe(name, { key, from, follow, skipExpired, onStart }, stream);
    } else stream.listening = fanOut.watch(name, key!, stream);
    this.#streams.set(id, stream);
  }

  pause(id: number, isPaused: boolean): void {
    const stream = this.#streams.get(id);
    if (!stream) return;
    stream.isPaused = isPaused;
    if (stream.isReady) stream.listening.resume();
  }

  /** The page can take more again. */
  resume(): void {
    for (const stream of this.#streams.values()) if (stream.isReady) stream.listening.resume();
  }

  /** Ends the streams that a new grant does not allow. */
  review(): void {
    for (const [id, { target }] of this.#streams) {
      const refusal = this.#refusalOf(target);
      if (refusal) this.#end(id, refusal);
    }
  }

  stop(id: number): void {
    this.#streams.get(id)?.listening.stop();
    if (this.#streams.delete(id)) this.#page.allowance.streams--;
  }

  close(): void {
    this.#pace.close();
    for (const id of this.#streams.keys()) this.stop(id);
  }

  #end(id: number, error: SlotmeshError | undefined): void {
    this.stop(id);
    if (error) this.#fail(id, error);
    else this.#page.done(id);
  }

  /** How long to wait for the cluster is for the page to say. */
  #fail(id: number, error: unknown): void {
    if (error instanceof SlotmeshError && error.code === 'TIMEOUT') this.#page.again(id);
    else this.#page.fail(id, error);
  }

  #get(id: number, unit: string, key: string): void {
    const page = this.#page;
    const end = (): void => {
      this.gets--;
      page.allowance.inFlight--;
    };
    this.gets++;
    page.allowance.inFlight++;
    page.parts.client
      .get(unit, key)
      .finally(end)
      .then((state) => page.done(id, pack(state)))
      .catch((error: unknown) => this.#fail(id, error));
  }

  #refusalOf({ verb, name, key }: Target): SlotmeshError | undefined {
    return readRefusalOf(this.#page.grant, verb, name, key);
  }
}
