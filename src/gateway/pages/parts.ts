import type { SlotmeshError } from '../../base/errors.ts';
import type { Clock, Log } from '../../base/world.ts';
import type { Client } from '../../client/client.ts';
import type { Grant } from '../../wire/grant.ts';
import type { FanOut } from '../fan-out/fan-out.ts';
import type { Allowance, Subjects } from '../subjects.ts';
import type { GatewayLease } from './lease.ts';
import type { Flusher } from './outlet.ts';

/** Who is let in. */
export interface Grants {
  verifyGrant(token: string, wallMs: number): Grant | Promise<Grant>;
  refusalOf(grant: Grant, wallMs: number): SlotmeshError | undefined;
}

/** What all the pages of a gateway share. */
export interface PageParts {
  readonly clock: Clock;
  readonly log: Log;
  readonly grants: Grants;
  readonly subjects: Subjects;
  readonly client: Client;
  readonly fanOut: FanOut;
  readonly lease: GatewayLease;
  readonly flusher: Flusher;
}

/** A page that has been let in, as its calls and streams see it. */
export interface Admitted {
  readonly parts: PageParts;
  readonly grant: Grant;
  readonly allowance: Allowance;
  /** Whether it can take more of a stream. */
  readonly isReady: boolean;
  /** Takes an item as JSON. */
  tell(item: string): void;
  /** Ends a call or a stream, with its packed value if it has one. */
  done(id: number, value?: string): void;
  /** The same with an error. One that says only that this node cannot serve it sends the page to another. */
  fail(id: number, error: unknown, isOfSession?: boolean): void;
  /** Ends it here, and has the page ask for it anew. */
  again(id: number): void;
}
