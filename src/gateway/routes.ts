import { createRequire } from 'node:module';
import { SlotmeshError } from '../base/errors.ts';
import type { Access } from './access.ts';
import type { Backing } from './backing.ts';
import { previewLetters, serveFile } from './dashboard.ts';
import { eventsRoute } from './events.ts';
import { answer, answerEmpty, answerJson, type Exchange, queryOf, type Visit } from './exchange.ts';
import { layoutOf } from './layout.ts';
import type { HttpLimits } from './limits.ts';
import { openApiOf } from './openapi.ts';
import { type TopicStreams, topicsPath } from './topics.ts';

const { version } = createRequire(import.meta.url)('../../package.json') as { version: string };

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

export interface OpenRoute extends Omit<Route, 'serve'> {
  serve(exchange: Exchange): unknown;
}

/** What is answered without a token or a session, and also while the node has not joined. */
export function openRoutes({ access, whyNotReady }: RouteParts): OpenRoute[] {
  const get = (path: string, serve: OpenRoute['serve']): OpenRoute => ({ method: 'GET', path, serve });
  const probes = [
    get('/healthz', (exchange) => answerJson(exchange, 200, { alive: true })),
    get('/readyz', (exchange) => {
      const reason = whyNotReady();
      if (reason) throw new SlotmeshError('NOT_READY', reason);
      answerJson(exchange, 200, { ready: true });
    }),
  ];
  return [
    ...probes,
    // HAProxy's check uses this method unless it is told another.
    ...probes.map((probe): OpenRoute => ({ ...probe, method: 'OPTIONS' })),

    // The page is the same for every cluster, and only its script can present a pass.
    get('/', (exchange) => serveFile(exchange, 'index.html')),
    get('/dashboard/files/:name', (exchange) => serveFile(exchange, exchange.params.name!)),
    {
      method: 'POST',
      path: '/login',
      serve: (exchange) => answerJson(exchange, 200, { pass: access.sessionFor(exchange) }),
    },
  ];
}

export function guardedRoutes({ backing, limits, streams }: RouteParts): Route[] {
  const get = (path: string, serve: Route['serve']): Route => ({ method: 'GET', path, serve });
  const json = (path: string, read: (visit: Visit, exchange: Exchange) => unknown): Route =>
    get(path, async (exchange, visit) => answerJson(exchange, 200, await read(visit, exchange)));
  return [
    { method: 'POST', path: '/events/:name', serve: eventsRoute(backing, limits) },
    json('/state/:unit/:key{.+}', (visit, { params }) => stateOf(visit, params.unit!, params.key)),
    // For the keys that no URL library leaves alone in a path: the empty one, `.` and `..`.
    json('/state/:unit', (visit, exchange) => stateOf(visit, exchange.params.unit!, queryOf(exchange, 'key'))),
    get(topicsPath, (exchange, visit) => streams.serve(exchange, visit)),
    json('/status', ({ client }) => client.status()),
    json('/openapi.json', async ({ client }) => openApiOf(await client.outline(), version)),
    get('/metrics', async (exchange) => {
      const { contentType, text } = await backing.metrics();
      answer(exchange, 200, contentType, text);
    }),

    json('/dashboard/app', ({ client }) => client.outline()),
    json('/dashboard/where', ({ client }, exchange) => client.where(queryOf(exchange, 'key') ?? '')),
    json('/dashboard/dead-letters', ({ client }) => previewLetters(client)),
    get('/dashboard/layout', (exchange) => {
      const topology = backing.topology();
      if (queryOf(exchange, 'known') === String(topology.epoch)) answerEmpty(exchange, 204);
      else answerJson(exchange, 200, layoutOf(backing.id, topology, backing.history()));
    }),
  ];
}

async function stateOf({ client }: Visit, unit: string, key: string | undefined): Promise<unknown> {
  if (key === undefined) throw new SlotmeshError('BAD_INPUT', 'name a key: /state/UNIT/KEY');
  const state = await client.get(unit, key);
  if (state !== undefined) return state;
  throw new SlotmeshError('NOT_FOUND', `unit "${unit}" has no state for the key ${JSON.stringify(key)}`);
}
