import { SlotmeshError } from '../../base/errors.ts';
import type { Random } from '../../base/random.ts';
import { type Cancel, every } from '../../base/world.ts';
import type { Client } from '../../client/client.ts';
import { sessionsOf } from '../../client/sessions.ts';
import { GatewayLease, renewMs } from './lease.ts';
import { Flusher, type PageSocket } from './outlet.ts';
import { beatMs, byeItem, notReady, Page, type Roster } from './page.ts';
import type { PageParts } from './parts.ts';

export interface PagesOptions extends Omit<PageParts, 'lease' | 'flusher'> {
  readonly leaseClient: Client;
  readonly random: Random;
  readonly countMax: number;
  /** Whether the node has lost touch with its cluster. */
  isCutOff(): boolean;
}

/** The keeper's failover takes every node's lease away for less than this. */
const cutOffBeatsMax = 2;

/** The pages that are connected to one gateway. */
export class Pages implements Roster {
  readonly #options: PagesOptions;
  readonly #parts: PageParts;
  readonly #pages = new Set<Page>();
  readonly #bySession = new Map<string, Page>();
  readonly #stops: Cancel[];
  #cutOffBeats = 0;
  #isClosed = false;

  constructor(options: PagesOptions) {
    const { clock, client, leaseClient, random } = options;
    const lease = new GatewayLease(client[sessionsOf], leaseClient[sessionsOf], random);
    this.#options = options;
    this.#parts = { ...options, lease, flusher: new Flusher(clock) };
    this.#stops = [every(clock, beatMs, () => this.#beat()), every(clock, renewMs, () => lease.renew())];
  }

  /** That of the calls under grants. */
  get client(): Client {
    return this.#options.client;
  }

  get count(): number {
    return this.#pages.size;
  }

  /** Nothing if the page has been sent to another node. */
  accept(socket: PageSocket): Page | undefined {
    if (this.#isClosed || this.#cutOffBeats > cutOffBeatsMax) return turnAway(socket, notReady());
    if (this.count >= this.#options.countMax)
      return turnAway(socket, new SlotmeshError('OVERLOADED', `this node has ${this.count} pages; use another`));
    const page = new Page(this.#parts, this, socket);
    this.#pages.add(page);
    return page;
  }

  /** Ends the connections whose grants have ended. */
  review(): void {
    const wallMs = this.#parts.clock.wall();
    for (const page of this.#pages) page.review(wallMs);
  }

  enter(page: Page, session: string): void {
    this.#bySession.get(session)?.end(notReady());
    this.#bySession.set(session, page);
  }

  leave(page: Page, session: string | undefined): void {
    this.#pages.delete(page);
    if (session !== undefined && this.#bySession.get(session) === page) this.#bySession.delete(session);
  }

  /** The pages go on by themselves at another node. */
  close(): void {
    this.#isClosed = true;
    for (const stop of this.#stops) stop();
    this.#endAll();
  }

  #beat(): void {
    this.#cutOffBeats = this.#options.isCutOff() ? this.#cutOffBeats + 1 : 0;
    if (this.#cutOffBeats > cutOffBeatsMax) this.#endAll();
    const wallMs = this.#parts.clock.wall();
    for (const page of this.#pages) {
      if (page.isAdmitted && page.grant.untilMs <= wallMs) page.review(wallMs);
      else page.beat();
    }
  }

  #endAll(): void {
    for (const page of this.#pages) page.end(notReady());
  }
}

/** A browser hides the status of an upgrade that fails, so the cause goes in a message. */
export function turnAway(socket: PageSocket, cause: SlotmeshError): undefined {
  socket.send(`[${byeItem(cause)}]`);
  socket.close();
}
