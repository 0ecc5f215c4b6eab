import { shown } from '../app/name.ts';
import { SlotmeshError } from '../base/errors.ts';

/** `{ tier: 'gold', rack: '1' }`, `'tier=gold,rack=1'` or `['tier=gold', 'rack=1']`. */
export type Labels = Readonly<Record<string, string>> | string | readonly string[];

export interface Offers {
  /** What `find` can look for: `{ tier: 'gold' }`, or as on the command line, `'tier=gold'` or a list of those. */
  readonly label?: Labels | undefined;
  readonly service?: string | readonly string[] | undefined;
  /** The same two, under their names in a record. */
  readonly labels?: Labels | undefined;
  readonly services?: readonly string[] | undefined;
}

export function offersOf(options: Offers): { labels: Record<string, string>; services: string[] } {
  return {
    labels: labelsOf(options.label ?? options.labels ?? {}),
    services: [options.service ?? options.services ?? []].flat(),
  };
}

/** In a text, a comma that no `KEY=` follows is part of the value. */
export function labelsOf(given: Labels): Record<string, string> {
  if (Array.isArray(given)) return Object.fromEntries(given.flatMap((item) => Object.entries(labelsOf(item))));
  const pairs = typeof given === 'string' ? given.split(/,(?=[^,=]+=)/).map(pairOf) : Object.entries(Object(given));
  if (pairs.length === 0 && typeof given !== 'object') throw bad(given);
  for (const [, value] of pairs) if (typeof value !== 'string') throw bad(value);
  return Object.fromEntries(pairs) as Record<string, string>;
}

function pairOf(text: string): [string, string] {
  const at = text.indexOf('=');
  if (at < 1) throw bad(text);
  return [text.slice(0, at).trim(), text.slice(at + 1)];
}

function bad(found: unknown): SlotmeshError {
  return new SlotmeshError('BAD_SETTING', `a label is KEY=VALUE, both of them texts, found ${shown(found)}`);
}
