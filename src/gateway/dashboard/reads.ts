import { letterFields } from '../../wire/letter-filter.ts';
import { answerEmpty, answerJson, queryOf } from '../exchange.ts';
import { get, json, type Route, type RouteParts } from '../route.ts';
import { viewKey, viewTimers } from './key.ts';
import { layoutOf, versionOf } from './layout.ts';
import { newestLetters } from './letters.ts';
import { browse, summariseState } from './rows.ts';
import { summariseRun, viewRun } from './runs.ts';

/** Outlasts a failover, and ends well before the page gives up, so that the page hears the cause. */
const wait = { timeoutMs: 3000 };

/** What the page reads besides `/status`. */
export function dashboardReads({ backing, access }: RouteParts): Route[] {
  return [
    json('/dashboard/session', (_, exchange) => ({ admin: access.holderOf(exchange)?.admin })),
    json('/dashboard/app', ({ client }) => client.outline(wait)),
    json('/dashboard/key', ({ client }, exchange) => viewKey(client, queryOf(exchange, 'key') ?? '', wait)),
    json('/dashboard/timers', ({ client }, exchange) => viewTimers(client, queryOf(exchange, 'key') ?? '', wait)),
    json('/dashboard/rows', ({ client }, exchange) => browse(client, exchange, summariseState, wait)),
    json('/dashboard/runs', ({ client }, exchange) => browse(client, exchange, summariseRun, wait)),
    json('/dashboard/run', async ({ client }, exchange) => ({ run: await viewRun(client, exchange, wait) })),
    json('/dashboard/dead-letters', ({ client }, exchange) => {
      const filter = Object.fromEntries(letterFields.map((name) => [name, queryOf(exchange, name)]));
      return newestLetters(client, filter, wait);
    }),
    json('/dashboard/directory', () => backing.directory()),
    get('/dashboard/layout', (exchange) => {
      const topology = backing.topology();
      if (queryOf(exchange, 'known') === versionOf(topology)) answerEmpty(exchange, 204);
      else answerJson(exchange, 200, layoutOf(backing.id, topology, backing.history()));
    }),
  ];
}
