import { SlotmeshError } from '../../base/errors.ts';
import type { Context } from '../context.ts';
import { type EventType, numberOf, type Picker } from '../event.ts';
import { checkNumber } from '../name.ts';
import { noteOptions } from '../options.ts';
import type { FormerlyOption } from '../renames.ts';
import { type Binding, type Handler, type Unit, unit } from '../unit.ts';
import { type Bucket, type RateLimit, refilled, tokensLeft, waitMs } from './token-bucket.ts';

/** One limit, or in `limits` several that must all allow a call. */
export type RateLimiterOptions<Payload> = (
  | (RateLimit & { readonly limits?: undefined })
  | { readonly limits: readonly RateLimit[]; readonly limit?: undefined; readonly perMs?: undefined }
) &
  FormerlyOption & {
    /** What each event spends. 1 by default. */
    readonly cost?: Picker<Payload, number>;
    /** Takes the payload of each event that is allowed. */
    readonly to?: EventType<unknown, Payload>;
  };

export interface Allowance {
  allowed: boolean;
  /** The least that any limit has left. */
  remaining: number;
  /** When the same event would be allowed; 0 if this one was, and `Infinity` if it costs more than a limit. */
  retryAfterMs: number;
}

interface Usage {
  buckets: Bucket[];
  atMs: number;
}

interface Limiter {
  readonly limits: readonly RateLimit[];
  readonly to: EventType | undefined;
  costOf(payload: unknown): number;
}

/** What one limiter would spend on the event at hand. */
interface Claim {
  readonly buckets: readonly Bucket[];
  readonly tokens: number;
  readonly waitMs: number;
  readonly to: EventType | undefined;
}

type LimiterHandler = Handler<unknown, Usage, Allowance>;

const limiterOf = new WeakMap<Binding['handler'], Limiter>();

/**
 * A unit with a token bucket for each key and limit. It replies to each event with its `Allowance`; one that is
 * refused spends nothing. A key whose buckets are full again is forgotten.
 *
 * @example
 * const Call = event<{ user: string }>('call', { key: 'user' }).returns<Allowance>();
 * const quota = rateLimiter('quota', Call, { limits: [{ limit: 3, perMs: 1000 }, { limit: 100, perMs: 3_600_000 }] });
 */
export function rateLimiter<Payload>(
  name: string,
  event: EventType<unknown, Payload, Allowance>,
  options: RateLimiterOptions<NoInfer<Payload>>,
): Unit<Usage> {
  const { cost, to, formerly } = options;
  const what = `rate limiter "${name}"`;
  const limits = checkedLimits(what, options);
  const limiter: Limiter = {
    limits,
    to,
    costOf: (payload) => (cost === undefined ? 1 : numberOf(event, 'cost', cost, payload)),
  };
  const handler = handlersOf([limiter])[0]!;
  limiterOf.set(handler, limiter);
  const made = unit<Usage>(name, {
    state: () => ({ buckets: [], atMs: 0 }),
    idleMs: Math.max(...limits.map(({ perMs }) => perMs)),
    formerly,
    version: 2,
    // Version 1 kept one debt, and not the limit that it was owed to.
    migrate: ({ debt, atMs }: { debt: number; atMs: number }) => ({
      buckets: limits.map((limit) => ({ ...limit, debt })),
      atMs,
    }),
  }).on(event, handler);
  for (const limit of options.limits ?? [])
    noteOptions(made, `a limit of ${what}`, limit, { limit: true, perMs: true });
  return noteOptions(made, what, options, {
    limit: true,
    perMs: true,
    limits: true,
    cost: true,
    to: true,
    formerly: true,
  });
}

/**
 * An event's steps, with its limiters made to decide together. A caller hears only the first reply, which would
 * otherwise allow what a later limiter refuses. They are put side by side, so that no handler can await between them.
 */
export function withLimitersJoined<Step extends Pick<Binding, 'handler'>>(steps: readonly Step[]): readonly Step[] {
  const limiting = steps.filter(({ handler }) => limiterOf.has(handler));
  if (limiting.length < 2) return steps;
  const handlers = handlersOf(limiting.map(({ handler }) => limiterOf.get(handler)!));
  const joined = limiting.map((step, index) => ({ ...step, handler: handlers[index]! }));
  return steps.filter((step) => !limiting.includes(step)).toSpliced(steps.indexOf(limiting[0]!), 0, ...joined);
}

/** Handlers to be run one straight after another. Each claims from its own state, and the last settles all claims. */
function handlersOf(limiters: readonly Limiter[]): LimiterHandler[] {
  const feedApart = new Set(limiters.flatMap(({ to }) => to ?? [])).size > 1;
  const claims: Claim[] = [];
  return limiters.map((limiter, index) => (payload, ctx) => {
    claims[index] = claim(limiter, payload, ctx);
    if (index === limiters.length - 1) settle(claims, feedApart, payload, ctx);
  });
}

function claim({ limits, to, costOf }: Limiter, payload: unknown, { state, now }: Context<Usage, Allowance>): Claim {
  const tokens = costOf(payload);
  if (tokens < 0) throw new RangeError(`a cost must be 0 or more, found ${tokens}`);
  const elapsedMs = Math.max(0, now - state.atMs);
  const buckets = limits.map((limit) => refilled(state.buckets, limit, elapsedMs));
  state.buckets = buckets;
  state.atMs = now;
  return { buckets, tokens, to, waitMs: Math.max(...buckets.map((bucket) => waitMs(bucket, tokens))) };
}

/** Limiters that `feedApart` pass payloads on as different events, and each is the only gate of its own. */
function settle(claims: readonly Claim[], feedApart: boolean, payload: unknown, ctx: Context<Usage, Allowance>): void {
  const allowed = claims.every(({ waitMs }) => waitMs === 0);
  const outlets = new Set<EventType>();
  let [remaining, retryAfterMs] = [Number.POSITIVE_INFINITY, 0];
  for (const claim of claims) {
    const { buckets, tokens, to } = claim;
    const spends = feedApart && to ? claim.waitMs === 0 : allowed;
    if (spends && to) outlets.add(to);
    for (const bucket of buckets) {
      if (spends) bucket.debt += tokens * bucket.perMs;
      remaining = Math.min(remaining, tokensLeft(bucket));
      if (!allowed) retryAfterMs = Math.max(retryAfterMs, waitMs(bucket, tokens));
    }
  }
  for (const to of outlets) ctx.emit(to, payload);
  ctx.reply({ allowed, remaining, retryAfterMs });
}

function checkedLimits(what: string, options: Partial<RateLimit> & { limits?: readonly RateLimit[] }): RateLimit[] {
  const { limits } = options;
  if (limits === undefined) return [checkedLimit(`${what}: `, options)];
  const refusal = (cause: string): SlotmeshError => new SlotmeshError('BAD_APP', `${what}: ${cause}`);
  if (options.limit !== undefined || options.perMs !== undefined) {
    throw refusal('it has both limits and a limit or perMs of its own; move those into limits');
  }
  if (!Array.isArray(limits) || limits.length === 0) {
    throw refusal('limits must be a list of one or more { limit, perMs }');
  }
  return limits.map((given, index) => {
    const checked = checkedLimit(`${what}: limits[${index}].`, given ?? {});
    if (Number.isFinite(checked.limit * checked.perMs)) return checked;
    throw refusal(`limits[${index}] must be finite; leave out a limit that does not apply`);
  });
}

function checkedLimit(prefix: string, { limit, perMs }: Partial<RateLimit>): RateLimit {
  checkNumber(`${prefix}limit`, limit ?? null, 1);
  checkNumber(`${prefix}perMs`, perMs ?? null, 1);
  return { limit: limit!, perMs: perMs! };
}
