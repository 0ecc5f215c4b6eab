import type { Access } from './access.ts';
import type { Backing } from './backing.ts';
import { answerJson, type Exchange, type Visit } from './exchange.ts';
import type { HttpLimits } from './limits.ts';
import type { TopicStreams } from './topics.ts';

export interface RouteParts {
  readonly backing: Backing;
  readonly limits: HttpLimits;
  readonly access: Access;
  readonly streams: TopicStreams;
  whyNotReady(): string | undefined;
}

export interface Route {
  readonly method: 'GET' | 'POST' | 'OPTIONS';
  readonly path: string;
  serve(exchange: Exchange, visit: Visit): unknown;
}

export const get = (path: string, serve: Route['serve']): Route => ({ method: 'GET', path, serve });

export const json = (path: string, read: (visit: Visit, exchange: Exchange) => unknown): Route =>
  get(path, async (exchange, visit) => answerJson(exchange, 200, await read(visit, exchange)));
