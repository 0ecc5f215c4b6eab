import type { ReadOptions } from './source.ts';

/** Past this, where a stream ended says nothing of where it ends now. Several round trips to a distant server. */
const freshMs = 500;

/**
 * Call it before asking where a stream ends, and call what it returns once all up to there has been yielded. A `yield`
 * may wait out a whole outage of the cluster while the stream grows, so a finding that is no longer fresh is dropped.
 */
export function lookForEnd({ onCaughtUp }: Pick<ReadOptions, 'onCaughtUp'>): () => void {
  const askedMs = performance.now();
  return () => {
    if (performance.now() - askedMs <= freshMs) onCaughtUp?.();
  };
}
