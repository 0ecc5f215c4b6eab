import { checkName, checkNumber } from './name.ts';

/** A kept, resumable stream of results, ordered per publishing key. */
export interface Topic<Value = unknown> {
  readonly name: string;
  readonly retainMs: number;
  /** Carries the type. Never set. */
  readonly '~value'?: Value;
}

const dayMs = 24 * 60 * 60 * 1000;

/**
 * Declares a topic. List it in `defineApp({ topics })`. Publications are kept for `retain` ms, a day by default.
 *
 * @example
 * const Alerts = topic<{ silentForMs: number }>('alerts');
 */
export function topic<Value>(name: string, { retain = dayMs }: { readonly retain?: number } = {}): Topic<Value> {
  checkName("a topic's name", name);
  checkNumber(`topic "${name}": retain`, retain, 1);
  return { name, retainMs: retain };
}
