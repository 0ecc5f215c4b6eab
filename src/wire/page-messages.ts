// What a page and a gateway say over their WebSocket. A message is a JSON array of items. Browsers load this file.
import { stringify, unflatten } from 'devalue';
import type { ErrorEnvelope } from '../base/errors.ts';
import { hasFields } from '../base/plain.ts';

/** Pages outlive deploys, so a change that old ones would misread needs a new number. */
export const pageProtocol = 1;
export const pagePath = '/connect';

export const pageLimits = {
  /** One message from a page, and so one payload. Ten thousand pages may each be in the middle of one. */
  messageBytes: 256 * 1024,
  /** Calls of one connection that have no answer yet. The page holds later ones back. */
  callsInFlight: 1000,
  /** A connection that has yet to take this much is given no more answers. */
  backlogBytes: 4 * 1024 * 1024,
  /** How long a page goes on sending a call again. */
  resendMaxMs: 3_600_000,
} as const;

/** A user's value within an item, as `pack` has written it. */
export type Packed = { readonly json: unknown } | number | unknown[];

/** `id` counts a page's calls and streams. Those that change something are taken once, and in its order. */
export type PageItem =
  /** `confirmedLeave` is `null` for a page that has never had a leave, and `subject` on its first connection. */
  | readonly [
      kind: 'hello',
      protocol: number,
      token: string,
      session: string,
      connection: number,
      subject: string | null,
      confirmedLeave: number | null,
    ]
  | readonly [kind: 'token', token: string]
  | readonly [kind: 'ping']
  | readonly [
      kind: 'send' | 'request' | 'onLeave',
      id: number,
      lowWatermark: number,
      timeoutMs: number,
      event: string,
      payload: Packed,
      idempotencyKey: string | null,
    ]
  | readonly [kind: 'cancelLeave', id: number, lowWatermark: number, timeoutMs: number, leave: number]
  | readonly [kind: 'close', id: number, lowWatermark: number, timeoutMs: number]
  | readonly [kind: 'get' | 'watch', id: number, unit: string, key: Packed]
  | readonly [kind: 'subscribe', id: number, topic: string, key: Packed, from: string, follow: boolean, skip: boolean]
  | readonly [kind: 'pause' | 'resume' | 'stop', id: number];

export type GatewayItem =
  /** Answers `hello` and `token`, with the time that the token has left. */
  | readonly [kind: 'ready', subject: string, lifeMs: number]
  | readonly [kind: 'pong']
  /** The last item of a connection. */
  | readonly [kind: 'bye', cause: ErrorEnvelope]
  /** The leaves with ids up to this have been sent. */
  | readonly [kind: 'left', through: number]
  | readonly [kind: 'done', id: number, value?: Packed]
  /** Only an error that `isOfSession` speaks for the call's earlier connections too. */
  | readonly [kind: 'fail', id: number, error: ErrorEnvelope, isOfSession: boolean]
  /** The page must ask again: the cluster gave a read no answer in time, or one of this `length` had no room. */
  | readonly [kind: 'again', id: number, length: number]
  /** Where a subscription stands, at its start and now and then after. */
  | readonly [kind: 'cursor', id: number, cursor: string]
  /** A publication, or a change of a state. */
  | readonly [kind: 'item', id: number, value: Packed];

/** A view would be written with all of its buffer, and a Buffer's holds other people's bytes. */
const reducers = {
  Bytes: (value: unknown): Uint8Array | false =>
    value instanceof Uint8Array &&
    (value.constructor !== Uint8Array || value.length !== value.buffer.byteLength) &&
    new Uint8Array(value),
};
export const revivers = { Bytes: (bytes: Uint8Array): Uint8Array => bytes };

/** JSON that keeps what plain JSON would lose: Maps, Sets, Dates, BigInts, bytes and `undefined`. */
export function pack(value: unknown): string {
  return isJson(value, 0) ? `{"json":${JSON.stringify(value)}}` : stringify(value, reducers);
}

export function unpack<Value>(packed: Packed, by: Record<string, (value: never) => unknown> = revivers): Value {
  return typeof packed === 'number' || Array.isArray(packed) ? unflatten(packed, by as never) : (packed.json as Value);
}

/** Ends the look at a value that refers to itself. */
const jsonDepthMax = 16;

/** Whether JSON would lose nothing of it. Most values are such, and the runtime reads and writes those far quicker. */
function isJson(value: unknown, depth: number): boolean {
  if (typeof value === 'number') return Number.isFinite(value) && !Object.is(value, -0);
  if (typeof value !== 'object') return typeof value === 'string' || typeof value === 'boolean';
  if (value === null) return true;
  if (depth === jsonDepthMax) return false;
  if (Array.isArray(value)) {
    for (const item of value) if (!isJson(item, depth + 1)) return false;
    return true;
  }
  if (!hasFields(value)) return false;
  for (const field in value) if (!isJson(value[field], depth + 1)) return false;
  return true;
}
