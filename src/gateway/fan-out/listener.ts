import type { SlotmeshError } from '../../base/errors.ts';

/** One who is given items. It is never called from within `subscribe`, `watch`, `resume` or `stop`. */
export interface Listener<Item> {
  /** While false it is given nothing, and nothing is kept for it. It calls `resume` when it turns true. */
  readonly isReady: boolean;
  /** Listeners that are up to date get the same object, so that it can be encoded once. None may change it. */
  onItem(item: Item): void;
  /** With no error, a subscription with `follow: false` has reached its end. It is not called after `stop`. */
  onEnd(error?: SlotmeshError): void;
}

export interface Listening {
  resume(): void;
  stop(): void;
}

export interface ListenOptions {
  readonly key?: string | undefined;
  /** `'now'` by default, `'start'` or a cursor. */
  readonly from?: string | undefined;
  readonly follow?: boolean | undefined;
  readonly skipExpired?: boolean | undefined;
  /** Called with the starting place, and for a `key` again now and then with a later one, while that key is quiet. */
  onStart(cursor: string): void;
}
