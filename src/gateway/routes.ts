import { createRequire } from 'node:module';
import { SlotmeshError } from '../base/errors.ts';
import { serveFile } from './dashboard/files.ts';
import { dashboardReads } from './dashboard/reads.ts';
import { dashboardRepairs } from './dashboard/repairs.ts';
import { eventsRoute } from './events.ts';
import { answer, answerJson, type Exchange, queryOf, type Visit } from './exchange.ts';
import { openApiOf } from './openapi.ts';
import { preferencesOf } from './prefer.ts';
import { get, json, type Route, type RouteParts } from './route.ts';
import { selectRoute } from './select.ts';
import { topicsPath } from './topics.ts';

const { version } = createRequire(import.meta.url)('../../package.json') as { version: string };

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

export function guardedRoutes(parts: RouteParts): Route[] {
  const { backing, limits, streams } = parts;
  return [
    { method: 'POST', path: '/events/:name', serve: eventsRoute(backing, limits) },
    json('/state/:unit/:key{.+}', (visit, { params }) => stateOf(visit, params.unit!, params.key)),
    // `key` is for those that no URL library leaves alone in a path: the empty one, `.` and `..`.
    json('/state/:unit', (visit, exchange) =>
      queryOf(exchange, 'by') === undefined
        ? stateOf(visit, exchange.params.unit!, queryOf(exchange, 'key'))
        : selectRoute(visit, exchange),
    ),
    { method: 'POST', path: '/cancel/:workflow/:key{.+}', serve: cancel },
    { method: 'POST', path: '/cancel/:workflow', serve: cancel },
    get(topicsPath, (exchange, visit) => streams.serve(exchange, visit)),
    json('/status', ({ client }) => client.status()),
    json('/openapi.json', async ({ client }) => openApiOf(await client.outline(), version)),
    get('/metrics', async (exchange) => {
      const { contentType, text } = await backing.metrics();
      answer(exchange, 200, contentType, text);
    }),
    ...dashboardReads(parts),
    ...dashboardRepairs(parts),
  ];
}

async function stateOf({ client }: Visit, unit: string, key: string | undefined): Promise<unknown> {
  if (key === undefined)
    throw new SlotmeshError('BAD_INPUT', 'name a key or an index: /state/UNIT/KEY, or /state/UNIT?by=INDEX');
  const state = await client.get(unit, key);
  if (state !== undefined) return state;
  throw new SlotmeshError('NOT_FOUND', `unit "${unit}" has no state for the key ${JSON.stringify(key)}`);
}

async function cancel(exchange: Exchange, { client }: Visit): Promise<void> {
  const { workflow, key = queryOf(exchange, 'key') } = exchange.params;
  if (key === undefined) throw new SlotmeshError('BAD_INPUT', "name the run's key: /cancel/WORKFLOW/KEY");
  const timeoutMs = preferencesOf(exchange.incoming.headers.prefer).waitMs;
  answerJson(exchange, 200, { cancelled: await client.cancel(workflow!, key, { timeoutMs }) });
}
