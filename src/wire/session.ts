// What a gateway sends for those who hold a grant. `docs/architecture.md` says why their calls take this extra hop.
import type { Failure } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import type { Rule } from './grant.ts';

export const sessionEvent = '$session';
export const gatewayEvent = '$gateway';

/** Twice as long as a page may send a call again. */
export const sessionKeepMs = 2 * 3_600_000;
/** A gateway that has not renewed its lease for so long is taken to have lost its pages. */
export const gatewayLeaseMs = 3000;
/** How long a page has to connect again before it counts as gone. Several of its tries fit. */
export const graceMs = 4000;
/** The events that one session may have waiting for its end. */
export const leavesMax = 16;

/** For a call that comes again. Its outcome is unknown. */
export const answerLost: Failure = { code: 'NO_REPLY', message: "the call's answer is no longer kept" };

/** An event as the holder of a grant has sent it. */
export interface Attempted {
  readonly event: string;
  readonly payload: unknown;
  /** Those of the grant's rules that name the event. */
  readonly rules: readonly Rule[];
}

/** Calls in a row that differ only in their payloads. Their session takes them in one turn, and each has a flow of its own. */
export interface Calls extends Omit<Attempted, 'payload'> {
  readonly kind: 'send' | 'request';
  /** That of the first. A call over HTTP has none, and leaves no state. */
  readonly number: number | null;
  /** From `subjectKey` or `passingKey`. A page's calls may give just the `keepMs`, and their session makes the keys. */
  readonly idempotencyKey: string | number;
  readonly payloads: readonly unknown[];
}

/** Whatever their schema makes of so many payloads, one turn may send them all on. */
export const callsMax: number = limits.emitBytes / limits.eventBytes - 1;

/** What else a page asks for. Each has a number as a call has, and all take effect once and in their order. */
export type Numbered =
  | ({ readonly kind: 'onLeave' } & Attempted)
  | { readonly kind: 'cancelLeave'; readonly leave: number }
  | { readonly kind: 'close' };

export interface Sent {
  /** The key of the session's state. */
  readonly session: string;
  readonly subject: string;
  /** Counts the page's connections. */
  readonly connection: number;
  /** The id of the gateway's lease. */
  readonly gateway: string;
  /** The page has finished with every number below this. */
  readonly lowWatermark: number;
}

export type Step = Sent & Numbered & { readonly number: number };

export type SessionMessage =
  | Step
  /** `confirmed` is the highest number of a leave that the page knows to be registered. */
  | (Sent & { readonly kind: 'attach'; readonly confirmed: number })
  /** From the gateway, with the connection that it has lost; or from its lease, without. */
  | { readonly kind: 'detach'; readonly session: string; readonly gateway: string; readonly connection?: number }
  | { readonly kind: 'gone'; readonly session: string };

/** The gateway's client awaits the first call's reports under the number `flow`, and the others' under the next numbers. */
export type SentCalls = Sent & Calls & { readonly flow: number };

/** Calls as they travel. With the names of its fields one would be twice as long, and far slower to read and write. */
export type PackedCalls = readonly [
  session: string,
  isRequest: boolean,
  number: number | null,
  flow: number,
  lowWatermark: number,
  connection: number,
  gateway: string,
  subject: string,
  idempotencyKey: string | number,
  event: string,
  rules: readonly PackedRule[],
  ...payloads: unknown[],
];

/** A key, a prefix, or all keys. */
type PackedRule = string | readonly [keyPrefix: string] | null;

const packRule = ({ key, keyPrefix }: Rule): PackedRule => key ?? (keyPrefix === undefined ? null : [keyPrefix]);

export function packCalls(sent: Sent, calls: Calls, flow: number): PackedCalls {
  const { session, lowWatermark, connection, gateway, subject } = sent;
  const { kind, number, idempotencyKey, event, rules, payloads } = calls;
  const [asks, keys] = [kind === 'request', rules.map(packRule)];
  return [
    session,
    asks,
    number,
    flow,
    lowWatermark,
    connection,
    gateway,
    subject,
    idempotencyKey,
    event,
    keys,
    ...payloads,
  ];
}

export function unpackMessage(message: SessionMessage | PackedCalls): SessionMessage | SentCalls {
  if ('kind' in message) return message;
  const [
    session,
    asks,
    number,
    flow,
    lowWatermark,
    connection,
    gateway,
    subject,
    idempotencyKey,
    event,
    keys,
    ...payloads
  ] = message;
  const kind = asks ? 'request' : 'send';
  const rules = keys.map((it) =>
    typeof it === 'string' ? { name: event, key: it } : { name: event, keyPrefix: it?.[0] },
  );
  return {
    kind,
    session,
    number,
    flow,
    lowWatermark,
    connection,
    gateway,
    subject,
    idempotencyKey,
    event,
    rules,
    payloads,
  };
}

export function sessionOf(message: SessionMessage | PackedCalls): string {
  return 'kind' in message ? message.session : message[0];
}

/** The reply to all but calls. */
export interface SessionReply {
  /** The leaves with numbers up to this have been sent. */
  readonly sentThrough: number;
  readonly failure?: Failure | undefined;
}

export type GatewayMessage = { readonly gateway: string } & (
  | { readonly kind: 'renew' | 'expire' }
  | { readonly kind: 'add' | 'remove'; readonly session: string }
);

// These idempotency keys end in a character that no id may hold, and unlike those of `callKey`, not in an index.

/** For an `id` that a caller has chosen. */
export function subjectKey(id: string, subjectDigest: string): string {
  return `${id}@${subjectDigest}\0`;
}

/** For a call without one. Its reply is kept only for as long as it may be asked for again. */
export function passingKey(unique: string, keepMs: number): string {
  return `${unique}#${Math.ceil(keepMs)}\0`;
}

/** Nothing unless it is a `passingKey`. */
export function keepMsOf(idempotencyKey: string): number | undefined {
  const digits = idempotencyKey.endsWith('\0') ? /#(\d+)\0$/.exec(idempotencyKey)?.[1] : undefined;
  return digits === undefined ? undefined : Number(digits);
}

/** The id as its caller has given it. */
export function givenId(idempotencyKey: string): string {
  return idempotencyKey.replace(/(?:@[\w-]+)?\0$/, '');
}
