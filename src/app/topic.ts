import { checkFormerly, checkName, checkNumber } from './name.ts';
import { noteOptions } from './options.ts';
import type { FormerlyOption, Renamable } from './renames.ts';

/** A kept, resumable stream of results, ordered per publishing key. */
export interface Topic<Value = unknown> extends Renamable {
  readonly retainMs: number;
  /** Carries the type. Never set. */
  readonly '~value'?: Value;
}

export interface TopicOptions extends FormerlyOption {
  /** How long publications are kept. A day by default. */
  readonly retain?: number;
}

const dayMs = 24 * 60 * 60 * 1000;

/**
 * Declares a topic. List it in `defineApp({ topics })`. Publications are kept for `retain` ms, a day by default.
 *
 * @example
 * const Alerts = topic<{ silentForMs: number }>('alerts');
 */
export function topic<Value>(name: string, options: TopicOptions = {}): Topic<Value> {
  const { retain = dayMs, formerly } = options;
  checkName("a topic's name", name);
  checkFormerly(`topic "${name}"`, name, formerly);
  checkNumber(`topic "${name}": retain`, retain, 1);
  return noteOptions({ name, formerly, retainMs: retain }, `topic "${name}"`, options, {
    retain: true,
    formerly: true,
  });
}
