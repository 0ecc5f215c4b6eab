import { type App, type Route, unknownEvent } from '../app/app.ts';
import { type AnyEvent, keyOf, timeOf } from '../app/event.ts';
import { decode } from '../base/codec.ts';
import { failureOf } from '../base/errors.ts';
import { hashText, slotOf } from '../base/hash.ts';
import { limits } from '../base/limits.ts';
import { ownEvents } from '../wire/entry.ts';
import type { Arrival } from './arrival.ts';

/** Finds the units and the slot for an event. */
export class Routing {
  readonly #slotCount: number;
  readonly #feedRoute: Route;
  #lastKeyless = 0;
  /** Most events are of the same kind as the one before. */
  #last: { readonly app: App; readonly name: string; readonly route: Route } | undefined;

  constructor(slotCount: number, feedRoute: Route) {
    this.#slotCount = slotCount;
    this.#feedRoute = feedRoute;
  }

  /** Keyless events take the slots in turn, which spreads them by capacity. */
  slotFor(key: string | undefined): number {
    if (key !== undefined) return slotOf(key, this.#slotCount);
    this.#lastKeyless = (this.#lastKeyless + 1) % this.#slotCount;
    return this.#lastKeyless;
  }

  /** The slot for an event that a handler sends. Throws if the app could not take it. */
  target(app: App, event: AnyEvent, payload: unknown): number {
    const known = app.routes.get(event?.name)?.event;
    if (!known) throw unknownEvent(app, event?.name);
    timeOf(known, payload);
    return this.slotFor(keyOf(known, payload));
  }

  /** Sets an arrival's route and key, or its failure. The key comes from the payload: a sender may not know it. */
  place(app: App, arrival: Arrival): void {
    if (arrival.failure) return;
    try {
      const route = this.#routeOf(app, arrival.name);
      arrival.payload ??= decode(arrival.source, arrival.start, arrival.end);
      arrival.route = route;
      const key = keyOf(route.event, arrival.payload);
      timeOf(route.event, arrival.payload);
      // A timer takes its turn behind the key that set it, whatever its event's key.
      if (arrival.timer !== undefined) {
        if (key !== arrival.key) arrival.onward = this.slotFor(key);
      } else if (key !== undefined) this.#checkSlot(arrival, key);
    } catch (error) {
      arrival.failure = { ...failureOf(error, 'INVALID_EVENT'), unit: undefined, attempts: 1 };
    }
    // A timer's event starts its flow at depth 1.
    if (arrival.depth >= limits.hops + (arrival.origin === '' ? 1 : 0)) {
      const message = `event "${arrival.name}" is past the limit of ${limits.hops} hops in a flow; does it emit in a circle?`;
      arrival.failure = { code: 'HOP_LIMIT', message, unit: undefined, attempts: 1 };
    }
  }

  #routeOf(app: App, name: string): Route {
    if (this.#last?.name === name && this.#last.app === app) return this.#last.route;
    const route = app.routes.get(name) ?? (name === ownEvents.feed ? this.#feedRoute : undefined);
    if (!route) throw unknownEvent(app, name);
    this.#last = { app, name, route };
    return route;
  }

  #checkSlot(arrival: Arrival, key: string): void {
    const hash = hashText(key);
    arrival.keyHash = hash >>> 12;
    if (hash % this.#slotCount === arrival.slot) arrival.key = key;
    else arrival.onward = hash % this.#slotCount;
  }
}
