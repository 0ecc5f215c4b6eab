import { readFileSync } from 'node:fs';
import { SlotmeshError } from '../base/errors.ts';
import { packageFile } from '../base/installation.ts';
import { toJson } from '../base/json.ts';
import { cancelScopeOf, outlineWithin } from '../wire/scopes.ts';
import { serveFile } from './dashboard/files.ts';
import { dashboardReads } from './dashboard/reads.ts';
import { dashboardRepairs } from './dashboard/repairs.ts';
import { eventsRoute } from './events.ts';
import { answer, answerJson, type Exchange, queryOf, type Visit } from './exchange.ts';
import { asConnection, closedToGrants, type GrantVisit, readRefusalOf } from './grant-calls.ts';
import { openApiOf } from './openapi.ts';
import { preferencesOf } from './prefer.ts';
import { get, json, type Route, type RouteParts } from './route.ts';
import { selectRoute } from './select.ts';
import { readBytesPerCall } from './subjects.ts';
import { topicsPath } from './topics.ts';

const { version } = JSON.parse(readFileSync(packageFile('package.json'), 'utf8')) as { version: string };

export interface OpenRoute extends Pick<Route, 'method' | 'path'> {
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
  const { backing, streams } = parts;
  const state = (path: string): Route => ({
    ...json(path, (visit, exchange) => (isSelect(exchange) ? selectRoute(visit, exchange) : stateOf(visit, exchange))),
    scope: ({ params }) => ['read', params.unit!],
    serveGrant: grantedState,
  });
  const cancelling = (path: string): Route => ({
    method: 'POST',
    path,
    serve: cancel,
    scope: ({ params }) => ['send', cancelScopeOf(params.workflow!)],
  });
  return [
    eventsRoute(parts),
    state('/state/:unit/:key{.+}'),
    state('/state/:unit'),
    cancelling('/cancel/:workflow/:key{.+}'),
    cancelling('/cancel/:workflow'),
    {
      ...get(topicsPath, (exchange, visit) => streams.serve(exchange, visit)),
      scope: ({ params }) => ['subscribe', params.name!],
      async serveGrant(exchange, visit) {
        const refusal = readRefusalOf(visit.grant, 'subscribe', exchange.params.name!, queryOf(exchange, 'key'));
        if (refusal) throw refusal;
        await asConnection(visit, () => streams.serve(exchange, visit));
      },
    },
    json('/status', ({ client }) => client.status()),
    {
      ...json('/openapi.json', async ({ client, caller: { scopes } }) => {
        const outline = await client.outline();
        return openApiOf(scopes ? outlineWithin(scopes, outline) : outline, version);
      }),
      scope: () => undefined,
    },
    get('/metrics', async (exchange) => {
      const { contentType, text } = await backing.metrics();
      answer(exchange, 200, contentType, text);
    }),
    ...dashboardReads(parts),
    ...dashboardRepairs(parts),
  ];
}

/** The parameter is for the keys that no URL library leaves alone in a path: the empty one, `.` and `..`. */
const keyOf = (exchange: Exchange): string | undefined => exchange.params.key ?? queryOf(exchange, 'key');

const isSelect = (exchange: Exchange): boolean =>
  exchange.params.key === undefined && queryOf(exchange, 'by') !== undefined;

async function grantedState(exchange: Exchange, visit: GrantVisit): Promise<void> {
  if (isSelect(exchange)) throw closedToGrants('a query of an index');
  const refusal = readRefusalOf(visit.grant, 'read', exchange.params.unit!, keyOf(exchange));
  if (refusal) throw refusal;
  const text = `${toJson(await stateOf(visit, exchange))}\n`;
  visit.allowance.spend(Math.floor(text.length / readBytesPerCall));
  answer(exchange, 200, 'application/json', text);
}

async function stateOf({ client }: Visit, exchange: Exchange): Promise<unknown> {
  const [unit, key] = [exchange.params.unit!, keyOf(exchange)];
  if (key === undefined)
    throw new SlotmeshError('BAD_INPUT', 'name a key or an index: /state/UNIT/KEY, or /state/UNIT?by=INDEX');
  const state = await client.get(unit, key);
  if (state !== undefined) return state;
  throw new SlotmeshError('NOT_FOUND', `unit "${unit}" has no state for the key ${JSON.stringify(key)}`);
}

async function cancel(exchange: Exchange, { client }: Visit): Promise<void> {
  const [workflow, key] = [exchange.params.workflow, keyOf(exchange)];
  if (key === undefined) throw new SlotmeshError('BAD_INPUT', "name the run's key: /cancel/WORKFLOW/KEY");
  const timeoutMs = preferencesOf(exchange.incoming.headers.prefer).waitMs;
  answerJson(exchange, 200, { cancelled: await client.cancel(workflow!, key, { timeoutMs }) });
}
