import { SlotmeshError } from '../base/errors.ts';

/** How far a `sendAll` got. Every item that it read is committed, unless it is listed here or `onReject` heard of it. */
export interface SendAllItems {
  /** How many were taken from the source. */
  readonly read: number;
  readonly committed: number;
  /** Indexes, rising. */
  readonly notApplied: readonly number[];
  readonly unknown: readonly number[];
}

/**
 * Why a `sendAll` ended early. Its outcome is that of the whole call: `not-applied` only if no item can have been.
 *
 * @example
 * if (error instanceof SendAllError) console.log(error.items.committed, error.items.notApplied);
 */
export class SendAllError extends SlotmeshError {
  readonly items: SendAllItems;
  override readonly cause: SlotmeshError;

  constructor(cause: SlotmeshError, items: SendAllItems) {
    const { read, committed, unknown } = items;
    const isUntouched = committed + unknown.length === 0;
    const doubt = unknown.length > 0 ? `, and ${unknown.length} more may be` : '';
    const progress = isUntouched ? '' : ` (committed: ${committed} of ${read} read${doubt})`;
    super(cause.code, cause.message + progress, isUntouched ? 'not-applied' : 'unknown');
    this.items = items;
    this.cause = cause;
  }
}

/** What `sendAll` throws. An error of the caller's own stays the same object, so that it can be told from ours. */
export function withItems(thrown: unknown, items: SendAllItems): unknown {
  if (thrown instanceof SlotmeshError) return new SendAllError(thrown, items);
  if (thrown instanceof Error && !('items' in thrown)) Reflect.set(thrown, 'items', items);
  return thrown;
}
