import { errorFrom, SlotmeshError } from '../base/errors.ts';
import { Reader } from '../base/reader.ts';
import { sleep } from '../base/world.ts';
import type { Connection } from '../wire/connection.ts';
import { type Coverage, type IndexRow, mergePages } from '../wire/index-calls.ts';
import type { Deadline } from './deadline.ts';
import {
  type CountOptions,
  checkQuery,
  countOptions,
  cursorOf,
  entryOfCursor,
  pagingOf,
  rangeAfter,
  rangeOf,
  type SelectOptions,
  selectOptions,
} from './index-query.ts';
import { isPassing, type Peers, type Remote } from './peers.ts';

const retryFirstMs = 5;
const retryMaxMs = 100;
/** An owner is asked for its slots' share of a page, with this much to spare. Where that is too few, it is asked again. */
const spareShare = 1.25;
const spareRows = 32;

/** One page of a unit's keys, in the order of an index. */
export interface Selected<State> {
  readonly rows: { key: string; state: State }[];
  /** For `after`. The last page has none. */
  readonly cursor?: string;
}

export async function select<State>(peers: Peers, unit: string, options: SelectOptions): Promise<Selected<State>> {
  checkQuery(options, selectOptions);
  const { isDescending, limit } = pagingOf(options);
  const bounds = rangeOf(options);
  const start = options.after === undefined ? bounds : rangeAfter(bounds, entryOfCursor(unit, options), isDescending);
  const query = { unit, index: options.by, isDescending };

  const found = await peers.within(options, async (deadline) => {
    // By key, since one that is written between two rounds may come up in both.
    const rows = new Map<string, IndexRow>();
    // One row more than the page tells whether it is the last.
    for (let range = start, switches: number | undefined; rows.size <= limit; ) {
      const wanted = limit + 1 - rows.size;
      const pages = await askOwners(peers, deadline, (owner, slots) => {
        const share = Math.ceil((spareShare * wanted * slots.length) / peers.addressBySlot.length) + spareRows;
        return owner.call('select', { ...query, ...range, slots, limit: Math.min(wanted, share) });
      });
      const hasSwitched = switches !== undefined && switches !== pages[0]!.switches;
      switches = pages[0]!.switches;
      if (hasSwitched) {
        rows.clear();
        range = start;
        continue;
      }
      const page = mergePages(pages, isDescending, wanted);
      for (const row of page.rows) if (!rows.has(row[1])) rows.set(row[1], row);
      if (!page.isCut) break;
      range = rangeAfter(range, page.rows.at(-1)![0], isDescending);
    }
    return [...rows.values()];
  });

  const rows = found.slice(0, limit).map(([, key, state]) => {
    if (!Buffer.isBuffer(state)) throw errorFrom(state, 'not-applied');
    return { key, state: new Reader(state).value<State>() };
  });
  return found.length > limit ? { rows, cursor: cursorOf(unit, options, found[limit - 1]![0]) } : { rows };
}

export async function count(peers: Peers, unit: string, options: CountOptions): Promise<number> {
  checkQuery(options, countOptions);
  const query = { unit, index: options.by, ...rangeOf(options) };
  const answers = await peers.within(options, (deadline) =>
    askOwners(peers, deadline, (owner, slots) => owner.call('count', { ...query, slots })),
  );
  return answers.reduce((sum, answer) => sum + answer.count, 0);
}

/** Answers of one version of the code that cover each slot once. It takes one call to each owner, unless slots move. */
async function askOwners<Answer extends Coverage>(
  peers: Peers,
  deadline: Deadline,
  ask: (owner: Connection<Remote>, slots: number[]) => Promise<Answer>,
): Promise<Answer[]> {
  const allSlots = peers.addressBySlot.map((_, slot) => slot);
  let answers: Answer[] = [];

  /** Returns the slots that are still to be asked for. */
  async function askOne(address: string, slots: number[]): Promise<readonly number[]> {
    try {
      if (!address) throw new SlotmeshError('REFUSED', `slot ${slots[0]} has no live owner`);
      const hasMoved = (): boolean => slots.every((slot) => peers.addressBySlot[slot] !== address);
      const answer = await peers.until(hasMoved, ask(peers.to(address), slots));
      const { length } = answer.missing;
      if (length < slots.length) answers.push(answer);
      if (length > 0)
        deadline.trouble = `the index of ${length} slots at ${address} is being built, or they are moving`;
      return answer.missing;
    } catch (error) {
      if (!isPassing(error, ['REFUSED'])) throw error;
      deadline.trouble = (error as SlotmeshError).message;
      return slots;
    }
  }

  for (let left = allSlots, delayMs = retryFirstMs; ; delayMs = Math.min(2 * delayMs, retryMaxMs)) {
    const asked = [...byOwner(peers, left)].map(([address, slots]) => askOne(address, slots));
    const missing = (await deadline.race(Promise.all(asked))).flat();
    if (answers.some(({ switches }) => switches !== answers[0]!.switches)) {
      deadline.trouble = 'the nodes are switching to other code';
      [answers, left] = [[], allSlots];
    } else {
      if (missing.length === 0) return answers;
      if (missing.length < left.length) deadline.renew();
      left = missing;
    }
    await deadline.race(sleep(peers.world.clock, delayMs));
  }
}

function byOwner(peers: Peers, slots: readonly number[]): Map<string, number[]> {
  const byAddress = new Map<string, number[]>();
  for (const slot of slots) {
    const address = peers.addressBySlot[slot]!;
    if (!byAddress.get(address)?.push(slot)) byAddress.set(address, [slot]);
  }
  return byAddress;
}
