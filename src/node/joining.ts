import { type Failure, SlotmeshError } from '../base/errors.ts';
import type { Host } from './host.ts';

/** Resolves once the host has an incarnation, and what that has begun is `ready`. Rejects if its node closes, or the signal aborts, before that. */
export function whenJoined(
  host: Host,
  closed: Promise<Failure | undefined>,
  signal?: AbortSignal,
  ready?: () => Promise<void> | undefined,
): Promise<void> {
  return new Promise((resolve, reject) => {
    const check = (): void => {
      if (!host.incarnation) return;
      host.watchers.delete(check);
      void Promise.resolve(ready?.()).then(resolve);
    };
    host.watchers.add(check);
    check();
    const abort = (): void => reject(new SlotmeshError('ABORTED', 'the node was aborted before it had joined'));
    signal?.addEventListener('abort', abort, { once: true });
    if (signal?.aborted) abort();
    void closed.then((failure) => {
      reject(new SlotmeshError(failure?.code ?? 'CLOSED', failure?.message ?? 'the node closed before it had joined'));
    });
  });
}
