import type { Key } from '../app/event.ts';
import { copyValue } from '../base/codec.ts';
import { applyChange } from '../base/state-change.ts';
import type { WaitOptions } from './deadline.ts';
import type { Following } from './following.ts';
import { stream } from './stream.ts';

/** Short, since an answer is also what tells a watcher that the cluster is within reach. */
const waitMs = 2000;

export function watchState<State>(
  following: Following,
  unit: string,
  key: Key,
  options: WaitOptions | undefined,
): AsyncIterableIterator<State> {
  return stream(options?.signal, true, async function* (signal) {
    const ask = following.watcher(unit, key);
    let state: unknown;
    for (let known = ''; ; ) {
      const watch = { stamp: known, waitMs, wantsWhole: known === '' };
      const { stamp, change, isBase } = await ask(watch, { ...options, signal });
      known = stamp;
      if (!change) continue;
      state = applyChange(state, change);
      // The caller may change what it is given.
      yield (isBase ? copyValue(state) : state) as State;
    }
  });
}
