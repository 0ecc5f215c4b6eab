// What all HTTP calls with a grant have in common. They count against the same limits as their subject's pages.
import { shown } from '../app/name.ts';
import { SlotmeshError } from '../base/errors.ts';
import { allows, type Grant } from '../wire/grant.ts';
import { type Exchange, HttpError, type Visit } from './exchange.ts';
import type { Route } from './route.ts';
import type { Allowance } from './subjects.ts';
import { toldToSubject } from './told.ts';

export interface GrantVisit extends Visit {
  readonly grant: Grant;
  readonly allowance: Allowance;
}

export async function serveGrantCall(exchange: Exchange, visit: GrantVisit, serve: Route['serveGrant']): Promise<void> {
  const { allowance } = visit;
  if (!serve) throw closedToGrants('this call');
  if (allowance.isFull) throw tooMany('this subject has too many calls under way');
  if (allowance.waitMs > 0) throw tooMany('this subject calls too often');
  allowance.spend(1);
  allowance.inFlight++;
  try {
    await serve(exchange, visit);
  } catch (error) {
    throw error instanceof SlotmeshError && !(error instanceof HttpError) ? toldToSubject(error) : error;
  } finally {
    allowance.inFlight--;
  }
}

/** Runs a stream, which has a socket to itself and so counts as one of the subject's connections. */
export async function asConnection({ allowance }: GrantVisit, stream: () => Promise<void>): Promise<void> {
  try {
    allowance.take('connections');
  } catch (error) {
    throw tooMany((error as SlotmeshError).message);
  }
  try {
    await stream();
  } finally {
    allowance.connections--;
  }
}

/** Why a grant does not allow it, if it does not. That depends on nothing but the grant, so it tells nothing of the app. */
export function readRefusalOf(
  grant: Grant,
  verb: 'read' | 'subscribe',
  name: string,
  key: string | undefined,
): SlotmeshError | undefined {
  if (allows(grant[verb], name, key)) return undefined;
  const what = `${verb === 'read' ? 'reading' : 'subscribing to'} ${shown(name)}`;
  const keys = key === undefined ? 'for all keys' : `for the key ${shown(key)}`;
  return new SlotmeshError('FORBIDDEN', `the grant does not allow ${what} ${keys}`);
}

export function closedToGrants(what: string): SlotmeshError {
  return new SlotmeshError('FORBIDDEN', `a grant does not allow ${what}`);
}

/** Not 503, at which a load balancer would take the node for ill. */
const tooMany = (cause: string): SlotmeshError => new HttpError(429, 'OVERLOADED', cause, 'not-applied');
