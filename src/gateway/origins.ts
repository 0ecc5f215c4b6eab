import type { IncomingMessage } from 'node:http';
import { shown } from '../app/name.ts';
import { SlotmeshError } from '../base/errors.ts';
import { answerEmpty, type Exchange } from './exchange.ts';

/** An origin as a browser sends it, from one as people type it. */
export function originOf(given: string): string {
  const isWhole = typeof given === 'string' && /^[a-z][\w+.-]*:\/\/[^\s/?#@*]+\/?$/i.test(given.trim());
  if (isWhole && URL.canParse(given)) {
    const { protocol, host } = new URL(given);
    return `${protocol}//${host}`;
  }
  const rule = 'an origin is a scheme, a host and perhaps a port, such as https://app.example.com, with no path or *';
  throw new SlotmeshError('BAD_SETTING', `--http-origin: ${rule}; found ${shown(given)}`);
}

/** The header of the dashboard's pass is not among them, and there are no cookies to allow. */
const preflightHeaders = {
  'access-control-allow-methods': 'GET, POST',
  'access-control-allow-headers': 'authorization, content-type, idempotency-key, last-event-id, prefer',
  'access-control-max-age': '7200',
};

/** A call with no `Origin` is not a page's. */
export function originRefusalOf(
  { headers: { origin } }: IncomingMessage,
  origins: readonly string[],
): SlotmeshError | undefined {
  if (origin === undefined || origins.includes(origin)) return undefined;
  return new SlotmeshError('FORBIDDEN', `pages of the origin ${shown(origin)} may not connect; see --http-origin`);
}

/** Lets a listed origin's page read the answer. Returns whether the call was its preflight, which is then answered. */
export function shareWithOrigin(exchange: Exchange, origins: readonly string[]): boolean {
  const { incoming, outgoing } = exchange;
  const { origin, 'access-control-request-method': asked } = incoming.headers;
  if (origin === undefined || !origins.includes(origin)) return false;
  outgoing.setHeader('access-control-allow-origin', origin);
  outgoing.setHeader('access-control-expose-headers', 'preference-applied, retry-after');
  outgoing.setHeader('vary', 'origin');
  if (incoming.method !== 'OPTIONS' || asked === undefined) return false;
  answerEmpty(exchange, 204, preflightHeaders);
  return true;
}
