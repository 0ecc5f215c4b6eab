import { unknownName } from '../app/app.ts';
import type { AnyEvent } from '../app/event.ts';
import type { Scopes } from '../base/world.ts';
import { eventFrom } from '../client/addressing.ts';
import type { Client } from '../client/client.ts';
import type { AppOutline, EventOutline } from '../wire/calls.ts';
import { isInScopeByOutline, outOfScope, type Verb } from '../wire/scopes.ts';
import type { Backing } from './backing.ts';

/** After a deploy, a node is asked for each event's slot for this long at most. */
const freshMs = 2000;

export interface Listing {
  readonly event: AnyEvent;
  readonly jsonSchema: object | undefined;
}

/** The running app's events, remembered so that a call need not ask for them. The gateway's own node may have no app. */
export class Catalog {
  readonly #backing: Pick<Backing, 'event'>;
  #listings = new Map<string, Listing>();
  #outline: AppOutline | undefined;
  #staleAtMs = 0;
  #refreshing: Promise<void> | undefined;

  constructor(backing: Pick<Backing, 'event'>) {
    this.#backing = backing;
  }

  /** A name that is not known is asked for afresh, since the app may just have been deployed. */
  find(client: Client, name: string): Listing | Promise<Listing> {
    const listing = this.#listings.get(name);
    if (!listing) return this.#refresh(client).then(() => this.#require(name));
    if (!this.#refreshing && performance.now() > this.#staleAtMs) this.#refresh(client).catch(() => {});
    return listing;
  }

  /** Throws unless the scopes have this name, or another that the same part of the app has had. */
  async requireScope(client: Client, scopes: Scopes, verb: Verb, name: string): Promise<void> {
    if (scopes[verb].includes(name)) return;
    if (!this.#outline || performance.now() > this.#staleAtMs) await this.#refresh(client);
    if (!isInScopeByOutline(scopes, this.#outline!, verb, name)) throw outOfScope(verb, name);
  }

  #require(name: string): Listing {
    const listing = this.#listings.get(name);
    if (!listing) throw unknownName('event', name, this.#listings.keys());
    return listing;
  }

  #refresh(client: Client): Promise<void> {
    this.#refreshing ??= client
      .outline()
      .then((app) => {
        const { events, switches } = app;
        this.#outline = app;
        const listingOf = (outline: EventOutline): Listing => ({
          event: eventFrom(outline, switches, this.#backing.event(outline.name)),
          jsonSchema: outline.jsonSchema,
        });
        this.#listings = new Map(
          events.flatMap((outline) =>
            [outline.name, ...(outline.aliases ?? [])].map((name) => [name, listingOf(outline)] as const),
          ),
        );
      })
      .finally(() => {
        this.#refreshing = undefined;
        this.#staleAtMs = performance.now() + freshMs;
      });
    return this.#refreshing;
  }
}
