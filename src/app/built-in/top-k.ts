import { SlotmeshError } from '../../base/errors.ts';
import { type BigList, list } from '../big-list.ts';
import { type BigMap, map } from '../big-map.ts';
import { type EventType, type Key, numberOf, type Picker, pick, toKey } from '../event.ts';
import { checkNumber, shown } from '../name.ts';
import { noteOptions } from '../options.ts';
import { type Unit, type UnitOptions, unit } from '../unit.ts';
import { byRank, type Ranked, RankedHeap } from './ranked-heap.ts';

export interface TopKOptions<Payload> extends Pick<UnitOptions<unknown>, 'idleMs' | 'formerly'> {
  /** How many items are shown. 10 by default. */
  readonly k?: number;
  readonly item: Picker<Payload, Key>;
  readonly score: Picker<Payload, number>;
  /** Which of an item's scores counts. `'highest'` by default; with `'latest'` a score can fall. */
  readonly keep?: 'highest' | 'latest';
  /** Whether the event takes its item out, in which case it needs no score. */
  readonly remove?: Picker<Payload, boolean | undefined>;
}

interface Board {
  top: Ranked[];
  /** The items below the top, kept only if one of them may have to move up without a new score. */
  rest?: BigList<Ranked>;
  places?: BigMap<number>;
}

/**
 * A unit that keeps, for each key, the `k` items with the highest scores, best first and ties by name. The result is
 * exact. With `remove` or `keep: 'latest'`, that takes storing every item's score.
 *
 * @example
 * const busiest = topK('busiest', Total, { k: 10, item: 'path', score: 'hits' });
 * const ladder = topK('ladder', Rated, { item: 'player', score: 'rating', keep: 'latest', remove: 'hasLeft' });
 */
export function topK<Payload>(
  name: string,
  event: EventType<unknown, Payload, unknown>,
  options: TopKOptions<NoInfer<Payload>>,
): Unit<{ top: Ranked[] }> {
  const { k = 10, item, score, keep = 'highest', remove, idleMs, formerly } = options;
  checkNumber(`top-k "${name}": k`, k, 1);
  if (keep !== 'highest' && keep !== 'latest') {
    throw new SlotmeshError('BAD_APP', `top-k "${name}": keep must be "highest" or "latest", found ${shown(keep)}`);
  }
  const keepsRest = keep === 'latest' || remove !== undefined;
  const made = unit<Board>(name, { state: () => ({ top: [] }), idleMs, formerly }).on(event, (payload, { state }) => {
    const { top } = state;
    const rest = restOf(state, keepsRest);
    const named = toKey(pick(event.name, item, payload), 'an item');
    const place = top.findIndex((ranked) => ranked.item === named);
    if (remove !== undefined && isRemoval(pick(event.name, remove, payload))) {
      if (place >= 0) top.splice(place, 1);
      else rest?.delete(named);
    } else {
      const entrant = { item: named, score: numberOf(event, 'score', score, payload) };
      const known = top[place] ?? rest?.get(named);
      if (known && keep === 'highest') entrant.score = Math.max(known.score, entrant.score);
      if (place >= 0) top[place] = entrant;
      else if (rest) rest.set(entrant);
      else top.push(entrant);
    }
    rank(top, rest, Math.floor(k));
  });
  noteOptions(made, `top-k "${name}"`, options, {
    k: true,
    item: true,
    score: true,
    keep: true,
    remove: true,
    idleMs: true,
    formerly: true,
  });
  return Object.assign(made, { view: ({ rest: _rest, places: _places, ...shownPart }: Board) => shownPart });
}

/** A deploy may change the options. Scores that code has stopped keeping up to date must not count again later. */
function restOf(board: Board, keepsRest: boolean): RankedHeap | undefined {
  if (keepsRest) {
    board.rest ??= list();
    board.places ??= map();
    return new RankedHeap(board.rest, board.places);
  }
  delete board.rest;
  delete board.places;
  return undefined;
}

/** Leaves the best `k` of both in `top`, in order. */
function rank(top: Ranked[], rest: RankedHeap | undefined, k: number): void {
  for (;;) {
    for (const dropped of top.sort(byRank).splice(k)) rest?.set(dropped);
    const best = rest?.best;
    if (!best || (top.length === k && byRank(best, top.at(-1)!) > 0)) return;
    rest!.delete(best.item);
    top.push(best);
  }
}

/** The text "false" would otherwise remove an item. */
function isRemoval(picked: unknown): boolean {
  if (typeof picked === 'boolean' || picked === undefined || picked === null) return picked === true;
  throw new TypeError(`remove must be true, false or absent, found ${shown(picked)}`);
}
