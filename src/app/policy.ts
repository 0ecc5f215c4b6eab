import { type ErrorCode, SlotmeshError } from '../base/errors.ts';
import { checkNumber, shown } from './name.ts';
import { type KnownOptions, refuseUnknown } from './options.ts';

export interface Backoff {
  /** The pause after the first failed attempt. It doubles with each. 100 ms by default. */
  readonly firstMs?: number;
  /** The longest pause. 30 s by default, or `firstMs` if that is more. */
  readonly maxMs?: number;
}

/** Options of a unit, of one of its handlers, or of a workflow's step. */
export interface PolicyOptions {
  /** Tries, with back-off, before the event has failed for good. 1 by default. */
  readonly attempts?: number;
  readonly backoff?: Backoff;
  /** How long an async handler may take. 30 s by default. */
  readonly timeoutMs?: number;
  /** The most async handlers at work in the whole cluster. No limit by default. */
  readonly concurrency?: number;
}

export const policyOptions: KnownOptions<PolicyOptions> = {
  attempts: true,
  backoff: true,
  timeoutMs: true,
  concurrency: true,
};

/** A number of permits that handlers share throughout the cluster. */
export interface ConcurrencyLimit {
  readonly name: string;
  readonly permits: number;
  /** Whether it is a unit's, and so also that of handlers which are not async. */
  readonly isInherited: boolean;
}

/** How a handler is run, and run again. */
export interface Policy {
  readonly attempts: number;
  readonly firstMs: number;
  readonly maxMs: number;
  readonly timeoutMs: number;
  readonly limit: ConcurrencyLimit | undefined;
}

export const defaultPolicy: Policy = { attempts: 1, firstMs: 100, maxMs: 30_000, timeoutMs: 30_000, limit: undefined };

/** What the options change of `base`. `what` names their owner: in messages, and as that of their limit. */
export function policyOf(what: string, options: PolicyOptions, base: Policy, code: ErrorCode = 'BAD_APP'): Policy {
  const { attempts = base.attempts, backoff = {}, timeoutMs = base.timeoutMs, concurrency } = options;
  if (typeof backoff !== 'object' || !backoff)
    throw new SlotmeshError(code, `${what}: backoff takes { firstMs, maxMs }`);
  refuseUnknown(`${what}: backoff`, backoff, { firstMs: true, maxMs: true }, code);
  const { firstMs = base.firstMs, maxMs = Math.max(base.maxMs, firstMs) } = backoff;
  for (const [option, value] of Object.entries({ attempts, timeoutMs, concurrency, 'backoff.firstMs': firstMs })) {
    checkNumber(`${what}: ${option}`, value, 1, code);
  }
  checkNumber(`${what}: backoff.maxMs`, maxMs, backoff.firstMs ?? 1, code);
  if (!Number.isFinite(maxMs))
    throw new SlotmeshError(code, `${what}: a back-off must be finite, found ${shown(maxMs)}`);
  const own = Number.isFinite(concurrency)
    ? { name: what, permits: Math.floor(concurrency!), isInherited: false }
    : undefined;
  const inherited = base.limit && { ...base.limit, isInherited: true };
  return { attempts, firstMs, maxMs, timeoutMs, limit: concurrency === undefined ? inherited : own };
}

/** The pause after so many failed attempts. */
export function backOffMs({ firstMs, maxMs }: Pick<Policy, 'firstMs' | 'maxMs'>, tries: number): number {
  return Math.min(firstMs * 2 ** (tries - 1), maxMs);
}
