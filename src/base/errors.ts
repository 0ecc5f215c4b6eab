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
  'NOT_FOUND',
  'TOO_LARGE',
  'HANDLER_FAILED',
  'HOP_LIMIT',
  'NO_REPLY',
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
] as const;

export type ErrorCode = (typeof errorCodes)[number];

/** What became of the event's first hop. */
export type Outcome = 'applied' | 'not-applied' | 'unknown';

/**
 * A failure caused by input or by the outside world, never by a bug of ours.
 *
 * @example
 * if (error instanceof SlotmeshError && error.outcome === 'not-applied') await retry();
 */
export class SlotmeshError extends Error {
  override readonly name = 'SlotmeshError';
  readonly code: ErrorCode;
  readonly outcome: Outcome;

  constructor(code: ErrorCode, message: string, outcome: Outcome = 'not-applied') {
    super(message);
    this.code = code;
    this.outcome = outcome;
  }
}

/** An error as plain data, to cross a link or a thread. */
export interface Failure {
  readonly code: ErrorCode;
  readonly message: string;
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
    return thrown instanceof Error ? String(thrown.message) : String(thrown);
  } catch {
    return 'a value that cannot be printed';
  }
}

export function failureOf(thrown: unknown, fallback: ErrorCode): Failure {
  return { code: thrown instanceof SlotmeshError ? thrown.code : fallback, message: messageOf(thrown) };
}
