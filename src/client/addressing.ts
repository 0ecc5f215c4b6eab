import { type AnyEvent, event, keyOf, timeOf } from '../app/event.ts';
import { SlotmeshError } from '../base/errors.ts';
import { slotOf } from '../base/hash.ts';
import type { EventOutline, Routes } from '../wire/calls.ts';

/** In place of a slot: only a node can tell. */
export const askNode = -1;
/** In place of a slot: `slotAfterSchema` may tell. */
export const runSchema = -2;

/** The key function of an event whose key only the nodes can work out. */
const knownToNodes = (): never => {
  throw new Error('only the nodes know it');
};

/** An event as the cluster had it at this count of deploys and rollbacks. */
type OutlinedEvent = AnyEvent & { readonly switches?: number };

/**
 * An event type for a sender that does not import the app. Whatever it cannot check, the node does. The app's `own`
 * event, where that is at hand, spares asking a node for keys that take a function or a schema.
 */
export function eventFrom(
  { name, keyField, isKeyed, hasSchema }: EventOutline,
  switches: number,
  own?: AnyEvent,
): OutlinedEvent {
  const takesCode = isKeyed && (hasSchema || keyField === undefined);
  const type = (takesCode && own) || event<never>(name, { key: (takesCode ? knownToNodes : keyField) as never });
  return { ...type, switches };
}

/** Works out the slot of an event's key, which is the key of its schema's output. Order rests on getting it right. */
export class Addressing {
  readonly #peers: { readonly routes: Routes };
  readonly #slotCount: number;
  #lastKeyless: number;
  /** The types whose slots are left to the nodes. */
  #distrusted: WeakSet<AnyEvent> | undefined;
  /** The names of those that will be, at their next use. */
  readonly #misdirected = new Set<string>();

  constructor(peers: { readonly id: string; readonly routes: Routes }) {
    this.#peers = peers;
    this.#slotCount = peers.routes.owners.length;
    this.#lastKeyless = slotOf(peers.id, this.#slotCount);
  }

  /** A slot, `askNode` or `runSchema`. */
  slotFor(type: OutlinedEvent, payload: unknown, id: string | undefined): number {
    if (typeof type?.name !== 'string')
      throw new SlotmeshError('UNKNOWN_EVENT', 'the event must be one made by event(), or by client.event(name)');
    if (type.key === knownToNodes || (this.#distrusted && this.#isDistrusted(type))) return askNode;
    if (type.switches !== undefined && type.switches < this.#peers.routes.switches) return askNode;
    if (type.schema && type.key !== undefined) return runSchema;
    // A keyless event with an idempotency key must meet its earlier self.
    const key = keyOf(type, payload) ?? id;
    if (!type.schema) timeOf(type, payload);
    if (key !== undefined) return slotOf(key, this.#slotCount);
    this.#lastKeyless = (this.#lastKeyless + 1) % this.#slotCount;
    return this.#lastKeyless;
  }

  /** A slot or `askNode`. It refuses nothing, since a schema may need what only the nodes have. */
  slotAfterSchema(type: AnyEvent, input: unknown): number {
    try {
      const result = type.schema!['~standard'].validate(input);
      if ('then' in result) {
        // An async schema reaches outside, which is the nodes' business.
        result.then(undefined, () => {});
        this.#distrusted ??= new WeakSet();
        this.#distrusted.add(type);
      } else if (!result.issues) return slotOf(keyOf(type, result.value)!, this.#slotCount);
    } catch {
      // The node will name the cause.
    }
    return askNode;
  }

  /** A node has found another key in an event of this name than the client did. */
  misdirected(name: string): void {
    this.#distrusted ??= new WeakSet();
    this.#misdirected.add(name);
  }

  #isDistrusted(type: AnyEvent): boolean {
    if (this.#misdirected.delete(type.name)) this.#distrusted!.add(type);
    return this.#distrusted!.has(type);
  }
}
