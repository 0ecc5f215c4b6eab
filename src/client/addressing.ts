import { type AnyEvent, event, keyOf, timeOf } from '../app/event.ts';
import { SlotmeshError } from '../base/errors.ts';
import { slotOf } from '../base/hash.ts';
import type { EventOutline } from '../wire/calls.ts';

/** The key function of an event whose real one only the nodes have. */
const knownToNodes = (): never => {
  throw new Error('only the nodes know it');
};

/**
 * An event type for a sender that does not have the app. Whatever it cannot check, the node does. A key
 * function, where one is at hand, spares its events a detour on which others could overtake them.
 */
export function eventFrom(
  { name, keyField, isKeyed, hasSchema }: EventOutline,
  keyFunction?: AnyEvent['key'],
): AnyEvent {
  const key = isKeyed && keyField === undefined ? (keyFunction ?? knownToNodes) : keyField;
  const schema = {
    '~standard': { version: 1, vendor: 'slotmesh', validate: (value: unknown) => ({ value }) },
  } as const;
  return event<Record<string, string>>(name, { key: key as never, schema: hasSchema ? (schema as never) : undefined });
}

/** Chooses the slot to which a client sends an event. */
export class Addressing {
  readonly #slotCount: number;
  /** For events whose key only a node can work out. It sends them on, and one slot for all keeps them in order. */
  readonly #detour: number;
  #lastKeyless: number;

  constructor(client: string, slotCount: number) {
    this.#slotCount = slotCount;
    this.#detour = slotOf(client, slotCount);
    this.#lastKeyless = this.#detour;
  }

  slotFor(type: AnyEvent, payload: unknown, id: string | undefined): number {
    if (typeof type?.name !== 'string')
      throw new SlotmeshError('UNKNOWN_EVENT', 'the event must be one made by event()');
    if (type.key === knownToNodes) return this.#detour;
    let key: string | undefined;
    try {
      key = keyOf(type, payload);
      if (!type.schema) timeOf(type, payload);
    } catch (error) {
      // The schema may yet supply the key, or else has a better message.
      if (type.schema) return this.#detour;
      throw error;
    }
    // A keyless event with an idempotency key must meet its earlier self.
    key ??= id;
    if (key !== undefined) return slotOf(key, this.#slotCount);
    this.#lastKeyless = (this.#lastKeyless + 1) % this.#slotCount;
    return this.#lastKeyless;
  }
}
