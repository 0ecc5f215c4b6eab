import { type EventType, type Key, numberOf, type Picker, pick, toKey } from '../event.ts';
import { checkNumber } from '../name.ts';
import { noteOptions } from '../options.ts';
import { type Unit, type UnitOptions, unit } from '../unit.ts';

export interface TopKOptions<Payload> extends Pick<UnitOptions<unknown>, 'idleMs'> {
  /** How many items are kept. 10 by default. */
  readonly k?: number;
  readonly item: Picker<Payload, Key>;
  readonly score: Picker<Payload, number>;
}

export interface Ranked {
  item: string;
  score: number;
}

/**
 * A unit that keeps, for each key, the `k` items with the highest scores, best first and ties by name. An item counts
 * with the highest score that it has had, so the result is exact and the same in whatever order the scores come.
 *
 * @example
 * const busiest = topK('busiest', Total, { k: 10, item: 'path', score: 'hits' });
 */
export function topK<Payload>(
  name: string,
  event: EventType<unknown, Payload, unknown>,
  options: TopKOptions<NoInfer<Payload>>,
): Unit<{ top: Ranked[] }> {
  const { k = 10, item, score, idleMs } = options;
  checkNumber(`top-k "${name}": k`, k, 1);
  const made = unit(name, { state: () => ({ top: [] as Ranked[] }), idleMs }).on(event, (payload, ctx) => {
    const { top } = ctx.state;
    const entrant = {
      item: toKey(pick(event.name, item, payload), 'an item'),
      score: numberOf(event, 'score', score, payload),
    };
    if (top.length >= k && byRank(entrant, top.at(-1)!) >= 0) return;
    const known = top.find((ranked) => ranked.item === entrant.item);
    if (known) known.score = Math.max(known.score, entrant.score);
    else top.push(entrant);
    top.sort(byRank).splice(k);
  });
  return noteOptions(made, `top-k "${name}"`, options, { k: true, item: true, score: true, idleMs: true });
}

function byRank(a: Ranked, b: Ranked): number {
  return b.score - a.score || (a.item < b.item ? -1 : a.item > b.item ? 1 : 0);
}
