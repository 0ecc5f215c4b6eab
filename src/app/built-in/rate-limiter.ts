import { type EventType, numberOf, type Picker } from '../event.ts';
import { checkNumber } from '../name.ts';
import { noteOptions } from '../options.ts';
import { type Unit, unit } from '../unit.ts';

export interface RateLimiterOptions<Payload> {
  /** What a key may spend at once, and what it gets back, evenly, over `perMs`. */
  readonly limit: number;
  readonly perMs: number;
  /** What each event spends. 1 by default. */
  readonly cost?: Picker<Payload, number>;
  /** Takes the payload of each event that is allowed. */
  readonly to?: EventType<unknown, Payload>;
}

export interface Allowance {
  allowed: boolean;
  remaining: number;
  /** When the same event would be allowed; 0 if this one was. */
  retryAfterMs: number;
}

/**
 * A unit with a token bucket for each key. It replies to each event with its `Allowance`; one that is refused spends
 * nothing. A key whose bucket is full again is forgotten.
 *
 * @example
 * const Call = event<{ user: string }>('call', { key: 'user' }).returns<Allowance>();
 * const quota = rateLimiter('quota', Call, { limit: 100, perMs: 60_000 });
 */
export function rateLimiter<Payload>(
  name: string,
  event: EventType<unknown, Payload, Allowance>,
  options: RateLimiterOptions<NoInfer<Payload>>,
): Unit<{ debt: number; atMs: number }> {
  const { limit, perMs, cost, to } = options;
  checkNumber(`rate limiter "${name}": limit`, limit ?? null, 1);
  checkNumber(`rate limiter "${name}": perMs`, perMs ?? null, 1);
  // The debt is in tokens times `perMs`, and shrinks by `limit` each millisecond: whole numbers, so no rounding.
  const made = unit(name, { state: () => ({ debt: 0, atMs: 0 }), idleMs: perMs }).on(event, (payload, ctx) => {
    const { state, now } = ctx;
    const tokens = cost === undefined ? 1 : numberOf(event, 'cost', cost, payload);
    if (tokens < 0 || tokens > limit) throw new RangeError(`a cost must be from 0 to ${limit}, found ${tokens}`);
    state.debt = Math.max(0, state.debt - Math.max(0, now - state.atMs) * limit);
    state.atMs = now;
    const excess = state.debt + (tokens - limit) * perMs;
    const allowed = excess <= 0;
    if (allowed) state.debt += tokens * perMs;
    if (allowed && to) ctx.emit(to, payload);
    const remaining = Math.max(0, Math.floor(limit - state.debt / perMs));
    ctx.reply({ allowed, remaining, retryAfterMs: allowed ? 0 : Math.ceil(excess / limit) });
  });
  return noteOptions(made, `rate limiter "${name}"`, options, { limit: true, perMs: true, cost: true, to: true });
}
