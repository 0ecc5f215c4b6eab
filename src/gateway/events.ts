import type { IncomingHttpHeaders } from 'node:http';
import { SlotmeshError } from '../base/errors.ts';
import type { CallOptions } from '../client/posting.ts';
import type { Backing } from './backing.ts';
import { readChunks, readText } from './body.ts';
import { postBulk } from './bulk.ts';
import { Catalog } from './catalog.ts';
import { answerEmpty, answerJson, type Exchange, queryOf, type Visit } from './exchange.ts';
import type { HttpLimits } from './limits.ts';
import { preferencesOf } from './prefer.ts';

const bulkType = /^application\/(?:x-)?(?:ndjson|jsonl|jsonlines)\s*(?:;|$)/i;

/** `POST /events/NAME`. */
export function eventsRoute(backing: Backing, limits: HttpLimits): (exchange: Exchange, visit: Visit) => Promise<void> {
  const catalog = new Catalog(backing);
  return async (exchange, visit) => {
    const { incoming } = exchange;
    const { headers } = incoming;
    const { event, jsonSchema } = await catalog.find(visit.client, exchange.params.name!);
    const { respondsAsync, waitMs } = preferencesOf(headers.prefer);
    const options = optionsOf(headers, waitMs);
    const feed = queryOf(exchange, 'feed');
    if (bulkType.test(headers['content-type'] ?? '')) {
      const lines = backing.readNdjson(readChunks(incoming, limits), jsonSchema);
      return postBulk(exchange, visit, event, lines, { ...options, feed });
    }
    if (feed !== undefined) {
      throw new SlotmeshError('BAD_INPUT', 'only a bulk body is a feed; send Content-Type: application/x-ndjson');
    }
    const payload = backing.readJson(await readText(incoming, limits), jsonSchema);
    if (respondsAsync) {
      await visit.client.send(event, payload, options);
      return answerEmpty(exchange, 202, { 'preference-applied': 'respond-async' });
    }
    try {
      answerJson(exchange, 200, await visit.client.request(event, payload, options));
    } catch (error) {
      if (!(error instanceof SlotmeshError && error.code === 'NO_REPLY')) throw error;
      answerEmpty(exchange, 204);
    }
  };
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
