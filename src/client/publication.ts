// Apart from the subscription itself, so that a page's compiler need not read the types of the node's protocol.
import type { Key } from '../app/event.ts';
import type { WaitOptions } from './deadline.ts';

export interface SubscribeOptions extends WaitOptions {
  /** Only what this key published. */
  readonly key?: Key | undefined;
  /** `'now'` by default. A cursor goes on after the publication that it came with. */
  readonly from?: 'now' | 'start' | (string & {}) | undefined;
  /** With `false`, ends at what has been published so far. */
  readonly follow?: boolean | undefined;
  /** With `true`, a cursor older than the topic's retention goes on with the oldest publications that are kept. */
  readonly skipExpired?: boolean | undefined;
  /** Called once the starting place is fixed and known to be kept, with a cursor for it. */
  readonly onStart?: ((cursor: string) => void) | undefined;
}

export interface Publication<Value> {
  readonly key: string;
  readonly value: Value;
  readonly cursor: string;
}
