import type { Log } from './world.ts';

/** Every way in which a call can fail. */
export const errorCodes = [
  'BAD_APP',
  'BAD_INPUT',
  'BAD_SETTING',
  'INVALID_EVENT',
  'INVALID_VALUE',
  'UNKNOWN_EVENT',
  'UNKNOWN_UNIT',
  'UNKNOWN_TOPIC',
  'UNKNOWN_INDEX',
  'NOT_FOUND',
  'TOO_LARGE',
  'ID_REUSED',
  'STATE_CHANGED',
  'HANDLER_FAILED',
  'HOP_LIMIT',
  'NO_REPLY',
  'ERASED',
  'CURSOR_EXPIRED',
  'TIMEOUT',
  'ABORTED',
  'OVERLOADED',
  'CLOSED',
  'UNREACHABLE',
  'NOT_READY',
  'UNAUTHORIZED',
  'FORBIDDEN',
  'REFUSED',
  'BAD_FRAME',
  'PORT_IN_USE',
  'DATA_LOCKED',
  'DATA_DAMAGED',
  'DATA_TOO_NEW',
  'DISK_FAILED',
  'INTERNAL',
] as const;

export type ErrorCode = (typeof errorCodes)[number];

/** What became of the call, or of its event's first hop. Only `unknown` may be said without certainty. */
export type Outcome = 'applied' | 'not-applied' | 'unknown';

/** The codes of a check that comes before any effect. Any other code leaves the outcome open. */
const refusalCodes: ReadonlySet<ErrorCode> = new Set([
  'BAD_APP',
  'BAD_INPUT',
  'BAD_SETTING',
  'INVALID_EVENT',
  'INVALID_VALUE',
  'UNKNOWN_EVENT',
  'UNKNOWN_UNIT',
  'UNKNOWN_TOPIC',
  'UNKNOWN_INDEX',
  'NOT_FOUND',
  'TOO_LARGE',
  'ID_REUSED',
  'STATE_CHANGED',
  'CURSOR_EXPIRED',
  'OVERLOADED',
  'NOT_READY',
  'UNAUTHORIZED',
  'FORBIDDEN',
  'REFUSED',
]);

/**
 * A failure caused by input or by the outside world. Only `INTERNAL` tells of a bug of ours, on the node that was asked.
 *
 * @example
 * if (error instanceof SlotmeshError && error.outcome === 'not-applied') await retry();
 */
export class SlotmeshError extends Error {
  override readonly name = 'SlotmeshError';
  readonly code: ErrorCode;
  readonly outcome: Outcome;

  constructor(code: ErrorCode, message: string, outcome: Outcome = refusalCodes.has(code) ? 'not-applied' : 'unknown') {
    super(message);
    this.code = code;
    this.outcome = outcome;
  }
}

/** A dial that tells nothing of the process at its address, as when the name does not resolve or there is no route. */
export class NoContact extends SlotmeshError {}

/** The cause of an error, as plain data. */
export interface Failure {
  readonly code: ErrorCode;
  readonly message: string;
}

/** How a failed call is answered: on a data connection, on a membership line and between threads. */
export interface ErrorEnvelope extends Failure {
  readonly outcome: Outcome;
}

/**
 * Thrown by a handler or a step for which another attempt would change nothing.
 *
 * @example
 * if (!plan) throw new PermanentError('no such plan');
 */
export class PermanentError extends Error {
  override name = 'PermanentError';
}

/** A broken invariant: the node stops rather than act on a state that should not exist. */
export class Bug extends Error {
  override readonly name = 'Bug';
}

export function invariant(holds: unknown, claim: string): asserts holds {
  if (!holds) throw new Bug(`invariant broken: ${claim}`);
}

/** The text of whatever was thrown. */
export function messageOf(thrown: unknown): string {
  try {
    if (thrown instanceof Error) return String(thrown.message);
    const isBare = thrown?.toString === Object.prototype.toString;
    return isBare ? JSON.stringify(thrown) : String(thrown);
  } catch {
    return 'a value that cannot be printed';
  }
}

export function failureOf(thrown: unknown, fallback: ErrorCode): Failure {
  return { code: thrown instanceof SlotmeshError ? thrown.code : fallback, message: messageOf(thrown) };
}

export function envelopeOf({ code, message, outcome }: SlotmeshError): ErrorEnvelope {
  return { code, message, outcome };
}

/** The error in an envelope. With `outcome`, the same error from a layer that knows more of the call's history. */
export function errorFrom(envelope: Failure & Partial<ErrorEnvelope>, outcome = envelope.outcome): SlotmeshError {
  return new SlotmeshError(envelope.code, envelope.message, outcome ?? 'unknown');
}

/** The answer to a call that threw. A `Bug` is thrown on. Any other surprise fails that call alone, and is logged. */
export function answerTo(call: string, thrown: unknown, log: Log): ErrorEnvelope {
  if (thrown instanceof SlotmeshError) return envelopeOf(thrown);
  if (thrown instanceof Bug) throw thrown;
  const cause = `"${call}" failed: ${messageOf(thrown)}`;
  log.error({ stack: (thrown as Error | undefined)?.stack }, `the call ${cause}`);
  return { code: 'INTERNAL', message: `on the node, ${cause}; its log has more`, outcome: 'unknown' };
}
