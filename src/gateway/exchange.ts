// Calls are read from Node's request and answered on its response. A `Request` and a `Response` would cost more than the rest.
import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { getQueryParam } from 'hono/utils/url';
import { type ErrorCode, type Outcome, SlotmeshError } from '../base/errors.ts';
import { toJson } from '../base/json.ts';
import type { Client } from '../client/client.ts';
import type { Caller } from './access.ts';
import type { FanOut } from './fan-out/fan-out.ts';

/** One call and its answer. */
export interface Exchange {
  readonly incoming: IncomingMessage;
  readonly outgoing: ServerResponse;
  /** As it was sent: a URL parser would take a key such as `a/../b` apart. */
  readonly path: string;
  /** The parts of the path that its route names, decoded. */
  readonly params: Readonly<Record<string, string>>;
  isStopping(): boolean;
}

export function queryOf({ incoming, path }: Exchange, name: string): string | undefined {
  // It reads escapes as the router does: one that is not UTF-8 stays as it is, and names no other key.
  return getQueryParam(`http://host/${incoming.url!.slice(path.length)}`, name) as string | undefined;
}

export function queryNamesOf({ incoming, path }: Exchange): string[] {
  return [...new URLSearchParams(incoming.url!.slice(path.length)).keys()];
}

/** What a route is given once its caller has been let in. */
export interface Visit {
  readonly client: Client;
  readonly fanOut: FanOut;
  readonly caller: Caller;
  /** Why the caller's credential no longer holds, if it does not. */
  refusal(): SlotmeshError | undefined;
}

const statusByCode: Partial<Record<ErrorCode, number>> = {
  BAD_INPUT: 400,
  INVALID_EVENT: 400,
  INVALID_VALUE: 400,
  UNAUTHORIZED: 401,
  FORBIDDEN: 403,
  NOT_FOUND: 404,
  UNKNOWN_EVENT: 404,
  UNKNOWN_UNIT: 404,
  UNKNOWN_TOPIC: 404,
  UNKNOWN_INDEX: 404,
  STATE_CHANGED: 409,
  CURSOR_EXPIRED: 410,
  TOO_LARGE: 413,
  ID_REUSED: 422,
  ERASED: 410,
  OVERLOADED: 503,
  NOT_READY: 503,
  UNREACHABLE: 503,
  REFUSED: 503,
  CLOSED: 503,
  ABORTED: 503,
  TIMEOUT: 504,
};

const headersByStatus: Record<number, OutgoingHttpHeaders> = {
  401: { 'www-authenticate': 'Bearer realm="slotmesh"' },
  408: { connection: 'close' },
  429: { 'retry-after': '1' },
  503: { 'retry-after': '1' },
};

/** A failure whose status does not follow from its code. */
export class HttpError extends SlotmeshError {
  readonly status: number;

  constructor(status: number, code: ErrorCode, message: string, outcome?: Outcome) {
    super(code, message, outcome);
    this.status = status;
  }
}

/** No answer is cached, taken for another type, or readable as a resource of another origin's page. */
export function writeHead({ outgoing, isStopping }: Exchange, status: number, headers?: OutgoingHttpHeaders): void {
  // The caller opens its next connection elsewhere, instead of finding this one closed under it.
  if (isStopping()) outgoing.shouldKeepAlive = false;
  const common = {
    'cache-control': 'no-store',
    'x-content-type-options': 'nosniff',
    'cross-origin-resource-policy': 'same-origin',
  };
  outgoing.writeHead(status, Object.assign(common, headersByStatus[status], headers));
}

export function answer(exchange: Exchange, status: number, type: string, body: string | Buffer): void {
  writeHead(exchange, status, { 'content-type': type, 'content-length': Buffer.byteLength(body) });
  exchange.outgoing.end(body);
}

export function answerJson(exchange: Exchange, status: number, value: unknown): void {
  answer(exchange, status, 'application/json', `${toJson(value)}\n`);
}

export function answerEmpty(exchange: Exchange, status: number, headers?: OutgoingHttpHeaders): void {
  writeHead(exchange, status, status === 204 ? headers : { ...headers, 'content-length': 0 });
  exchange.outgoing.end();
}

export function statusOf(error: SlotmeshError): number {
  return error instanceof HttpError ? error.status : (statusByCode[error.code] ?? 500);
}

export function answerFailure(exchange: Exchange, error: SlotmeshError, details?: object): void {
  answerJson(exchange, statusOf(error), { ...bodyOf(error), ...details });
}

export function bodyOf({ code, message, outcome }: SlotmeshError): object {
  return { code, message, outcome };
}
