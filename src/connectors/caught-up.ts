import type { ReadOptions } from './source.ts';

/** Call it before asking where a stream ends, and call what it returns once all up to there has been yielded. */
export function lookForEnd({ onCaughtUp }: Pick<ReadOptions, 'onCaughtUp'>): () => void {
  const askedMs = performance.now();
  return () => onCaughtUp?.(performance.now() - askedMs);
}
