import type { IncomingHttpHeaders } from 'node:http';
import { SlotmeshError } from '../base/errors.ts';
import type { CallOptions } from '../client/posting.ts';
import { rulesOf, sessionsOf } from '../client/sessions.ts';
import { pageLimits } from '../wire/page-messages.ts';
import { readChunks, readText } from './body.ts';
import { postBulk } from './bulk.ts';
import { answerEmpty, answerJson, type Exchange, queryOf, type Visit } from './exchange.ts';
import { closedToGrants, type GrantVisit } from './grant-calls.ts';
import { preferencesOf } from './prefer.ts';
import type { Route, RouteParts } from './route.ts';
import { sentBytesPerCall } from './subjects.ts';

const bulkType = /^application\/(?:x-)?(?:ndjson|jsonl|jsonlines)\s*(?:;|$)/i;

/** `POST /events/NAME`. */
export function eventsRoute({ backing, limits, catalog }: RouteParts): Route {
  const isBulk = ({ incoming }: Exchange): boolean => bulkType.test(incoming.headers['content-type'] ?? '');
  const grantLimits = { ...limits, bodyBytes: pageLimits.messageBytes };

  async function serve(exchange: Exchange, visit: Visit): Promise<void> {
    const { incoming } = exchange;
    const { event, jsonSchema } = await catalog.find(visit.client, exchange.params.name!);
    const { respondsAsync, waitMs } = preferencesOf(incoming.headers.prefer);
    const options = optionsOf(incoming.headers, waitMs);
    const feed = queryOf(exchange, 'feed');
    if (isBulk(exchange)) {
      const lines = backing.readNdjson(readChunks(incoming, limits), jsonSchema);
      return postBulk(exchange, visit, event, lines, { ...options, feed });
    }
    if (feed !== undefined) {
      throw new SlotmeshError('BAD_INPUT', 'only a bulk body is a feed; send Content-Type: application/x-ndjson');
    }
    const payload = backing.readJson(await readText(incoming, limits), jsonSchema);
    if (!respondsAsync) return answerReply(exchange, visit.client.request(event, payload, options));
    await visit.client.send(event, payload, options);
    answerAccepted(exchange);
  }

  /** The key is checked by the session, which knows it after the event's schema. */
  async function serveGrant(exchange: Exchange, { client, grant, allowance, refusal }: GrantVisit): Promise<void> {
    const { incoming } = exchange;
    const name = exchange.params.name!;
    rulesOf(grant, name);
    if (isBulk(exchange) || queryOf(exchange, 'feed') !== undefined) throw closedToGrants('a bulk body or a feed');
    const { respondsAsync, waitMs } = preferencesOf(incoming.headers.prefer);
    // A stranger does not choose which flows are traced.
    const { id, timeoutMs } = optionsOf(incoming.headers, waitMs && Math.min(waitMs, pageLimits.resendMaxMs));
    const { jsonSchema } = await catalog.find(client, name);
    const text = await readText(incoming, grantLimits);
    allowance.spend(Math.floor(text.length / sentBytesPerCall));
    const ended = refusal();
    if (ended) throw ended;
    const payload = backing.readJson(text, jsonSchema);
    const answer = client[sessionsOf].call(respondsAsync ? 'send' : 'request', grant, name, payload, { id, timeoutMs });
    if (!respondsAsync) return answerReply(exchange, answer);
    allowance.payForBacklog(((await answer) as number | undefined) ?? 0);
    answerAccepted(exchange);
  }

  return { method: 'POST', path: '/events/:name', serve, serveGrant, scope: ({ params }) => ['send', params.name!] };
}

async function answerReply(exchange: Exchange, reply: Promise<unknown>): Promise<void> {
  try {
    answerJson(exchange, 200, await reply);
  } catch (error) {
    if (!(error instanceof SlotmeshError && error.code === 'NO_REPLY')) throw error;
    answerEmpty(exchange, 204);
  }
}

function answerAccepted(exchange: Exchange): void {
  answerEmpty(exchange, 202, { 'preference-applied': 'respond-async' });
}

/** The header is a string in the quotes of RFC 8941, which most callers leave out. */
function idOf(header: string | undefined): string | undefined {
  if (!header?.startsWith('"')) return header;
  const quoted = /^"((?:[^"\\]|\\["\\])*)"$/.exec(header)?.[1];
  if (quoted !== undefined) return quoted.replace(/\\(.)/g, '$1');
  const rule = 'must end with one, and have a backslash before each quote or backslash within';
  throw new SlotmeshError('BAD_INPUT', `an Idempotency-Key that starts with a quote ${rule}`);
}

function optionsOf(headers: IncomingHttpHeaders, timeoutMs: number | undefined): CallOptions {
  return {
    id: idOf(headers['idempotency-key'] as string | undefined),
    traceparent: headers.traceparent as string | undefined,
    timeoutMs,
  };
}
