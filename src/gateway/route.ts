import type { Verb } from '../wire/scopes.ts';
import type { Access } from './access.ts';
import type { Backing } from './backing.ts';
import type { Catalog } from './catalog.ts';
import { answerJson, type Exchange, type Visit } from './exchange.ts';
import type { GrantVisit } from './grant-calls.ts';
import type { HttpLimits } from './limits.ts';
import type { TopicStreams } from './topics.ts';

export interface RouteParts {
  readonly backing: Backing;
  readonly limits: HttpLimits;
  readonly access: Access;
  readonly catalog: Catalog;
  readonly streams: TopicStreams;
  whyNotReady(): string | undefined;
}

export interface Route {
  readonly method: 'GET' | 'POST' | 'OPTIONS';
  readonly path: string;
  serve(exchange: Exchange, visit: Visit): unknown;
  /** What a token's scopes must name; nothing if `serve` keeps within them. A route without it is closed to such a token. */
  readonly scope?: (exchange: Exchange) => readonly [verb: Verb, name: string] | undefined;
  /** In place of `serve`, for the bearer of a grant. A route without it is closed to one. */
  readonly serveGrant?: (exchange: Exchange, visit: GrantVisit) => Promise<void>;
}

export const get = (path: string, serve: Route['serve']): Route => ({ method: 'GET', path, serve });

export const json = (path: string, read: (visit: Visit, exchange: Exchange) => unknown): Route =>
  get(path, async (exchange, visit) => answerJson(exchange, 200, await read(visit, exchange)));
