export interface RateLimit {
  /** What a key may spend at once, and what it gets back, evenly, over `perMs`. */
  readonly limit: number;
  readonly perMs: number;
}

/** What a key has used of a limit. It names the limit, so that code with other limits can tell what the debt means. */
export interface Bucket extends RateLimit {
  /** In tokens times `perMs`, and shrinking by `limit` each millisecond: whole numbers, so no rounding. */
  debt: number;
}

/**
 * The bucket of a limit, `elapsedMs` after the key had the `earlier` ones. If the limits have changed, it takes over
 * the tokens used of the one with the nearest period, up to its own size. Nothing says when in that time they
 * changed, so the key gets the faster of the two refills.
 */
export function refilled(earlier: readonly Bucket[], { limit, perMs }: RateLimit, elapsedMs: number): Bucket {
  const source = nearest(earlier, limit, perMs);
  if (!source) return { limit, perMs, debt: 0 };
  const converted = (debt: number): number =>
    source.perMs === perMs ? debt : Math.round((debt / source.perMs) * perMs);
  const byOldRate = converted(source.debt - elapsedMs * source.limit);
  const byNewRate = Math.min(converted(source.debt), limit * perMs) - elapsedMs * limit;
  return { limit, perMs, debt: Math.max(0, Math.min(byOldRate, byNewRate)) };
}

/** How long until the bucket has these tokens: 0 if it has them now, and infinite if they are more than it holds. */
export function waitMs({ limit, perMs, debt }: Bucket, tokens: number): number {
  if (tokens > limit) return Number.POSITIVE_INFINITY;
  return Math.max(0, Math.ceil((debt + (tokens - limit) * perMs) / limit));
}

export function tokensLeft({ limit, perMs, debt }: Bucket): number {
  return Math.max(0, Math.floor(limit - debt / perMs));
}

function nearest(buckets: readonly Bucket[], limit: number, perMs: number): Bucket | undefined {
  const distance = (bucket: Bucket): number => Math.abs(Math.log(bucket.perMs / perMs));
  return (
    buckets.find((bucket) => bucket.perMs === perMs && bucket.limit === limit) ??
    buckets.toSorted((a, b) => distance(a) - distance(b))[0]
  );
}
