// The slot table and the load table. Every step is pure and seeded, so all nodes compute the same tables.
import { invariant } from '../base/errors.ts';
import { type Random, seededRandom, shuffled } from '../base/random.ts';
import { byId, Ranking } from './ranking.ts';

export interface Holder {
  readonly id: string;
  /** Its rate of handling events, relative to the others'. At 0 it has a row and holds no slots. */
  readonly capacity: number;
}

export interface LoadRow extends Holder {
  /** `slots × capacity / total capacity`, not rounded. */
  readonly share: number;
  /** In shuffled order. They are given away from the end. */
  readonly slots: readonly number[];
}

export interface Plan {
  /** The slot table: by slot, the holder's id, or `''` while nobody has any capacity. */
  readonly owners: readonly string[];
  /** The load table: furthest from its share first. */
  readonly rows: readonly LoadRow[];
}

type Holding = Omit<LoadRow, 'share'>;

/** Shares are fractions, and a difference this small is their rounding error: no reason to move a slot. */
const slack = 1e-9;

/** The first tables. Holders are served in falling order of capacity from the shuffled slots. */
export function found(slotCount: number, holders: readonly Holder[], seed: number): Plan {
  const empty = holders.map((holder) => ({ ...holder, slots: [] }));
  const rows = withShares(slotCount, empty).sort((a, b) => b.capacity - a.capacity);
  const spare = rows.reduce((left, row) => left - Math.floor(row.share), slotCount);
  const byFraction = rows.filter((row) => row.capacity > 0).sort((a, b) => (b.share % 1) - (a.share % 1));
  const roundedUp = new Set(byFraction.slice(0, spare));
  const deck = shuffled(Array(slotCount).keys(), seededRandom(seed));
  let drawn = 0;
  const served = rows.map((row) => {
    const start = drawn;
    drawn += Math.floor(row.share) + (roundedUp.has(row) ? 1 : 0);
    return { ...row, slots: deck.slice(start, drawn) };
  });
  return planFromRows(slotCount, served);
}

/** The newcomer takes each slot from whoever is then furthest above its share. For a known id this is `resize`. */
export function join(plan: Plan, holder: Holder, seed: number): Plan {
  return resize(plan, holder.id, holder.capacity, seed);
}

/** Each of the leavers' slots goes to whoever is then furthest below its share. Unknown ids are passed over. */
export function leave(plan: Plan, ids: Iterable<string>, seed: number): Plan {
  const leaving = new Set(ids);
  const leavers = plan.rows.filter((row) => leaving.has(row.id));
  if (leavers.length === 0) return plan;
  const staying = plan.rows.filter((row) => !leaving.has(row.id));
  const hands = handsOf(plan, staying, seed);
  const takers = ranked(hands, (hand) => hand.surplus);
  for (const slot of leavers.flatMap((row) => row.slots)) give(slot, takers);
  return planOf(plan, hands);
}

/** Moves only the difference, and only to or from this holder. For an unknown id this is `join`. */
export function resize(plan: Plan, id: string, capacity: number, seed: number): Plan {
  const before = plan.rows.find((row) => row.id === id);
  if (before?.capacity === capacity) return plan;
  const rows = [...plan.rows.filter((row) => row !== before), { id, capacity, slots: before?.slots ?? [] }];
  if (plan.owners[0] === '') return found(plan.owners.length, rows, seed);

  const hands = handsOf(plan, rows, seed);
  const own = hands.find((hand) => hand.id === id)!;
  const others = hands.filter((hand) => hand !== own);
  if (capacity > (before?.capacity ?? 0)) {
    const givers = ranked(others, (hand) => -hand.surplus);
    for (let giver = givers.first; giver && evensOut(giver, own); giver = givers.first) {
      own.add(giver.draw());
      givers.update(giver);
    }
  } else {
    const takers = ranked(others, (hand) => hand.surplus);
    while (own.slots.length > 0 && (capacity === 0 || (takers.first && evensOut(own, takers.first)))) {
      give(own.draw(), takers);
    }
  }
  return planOf(plan, hands);
}

/** Exchanges the owners of each pair of slots in turn. Nobody's number of slots changes. */
export function swap(plan: Plan, pairs: readonly (readonly [slotA: number, slotB: number])[]): Plan {
  const owners = [...plan.owners];
  const lists = new Map(plan.rows.map((row) => [row.id, row.slots]));
  const replace = (slot: number, other: number, id: string): void => {
    const slots = lists.get(id)!;
    lists.set(id, slots.with(slots.indexOf(slot), other));
    owners[other] = id;
  };
  for (const [slotA, slotB] of pairs) {
    const [ownerA, ownerB] = [owners[slotA], owners[slotB]];
    invariant(ownerA !== undefined && ownerB !== undefined, 'swapped slots exist');
    if (ownerA === ownerB) continue;
    replace(slotA, slotB, ownerA);
    replace(slotB, slotA, ownerB);
  }
  return { owners, rows: plan.rows.map((row) => ({ ...row, slots: lists.get(row.id)! })) };
}

/** The whole plan from its rows, in any order: ids, capacities and lists are all that need be stored or sent. */
export function planFromRows(slotCount: number, rows: readonly Holding[]): Plan {
  const owners = new Array<string>(slotCount).fill('');
  for (const { id, slots } of rows) for (const slot of slots) owners[slot] = id;
  const distance = (row: LoadRow): number => Math.abs(row.slots.length - row.share);
  return { owners, rows: withShares(slotCount, rows).sort((a, b) => distance(b) - distance(a)) };
}

/** The slots whose owner differs, in rising order. */
export function movedSlots(before: Pick<Plan, 'owners'>, after: Pick<Plan, 'owners'>): number[] {
  const moved: number[] = [];
  for (let slot = 0; slot < after.owners.length; slot++) {
    if (before.owners[slot] !== after.owners[slot]) moved.push(slot);
  }
  return moved;
}

/** In id order, because a sum of fractions depends on its order, and so does every later tie. */
function withShares(slotCount: number, rows: readonly Holding[]): LoadRow[] {
  const sorted = rows.toSorted(byId);
  const total = sorted.reduce((sum, row) => sum + row.capacity, 0);
  return sorted.map(({ id, capacity, slots }, at) => {
    invariant(capacity >= 0 && Number.isFinite(capacity), 'a capacity is a finite number, 0 or more');
    invariant(id !== '' && id !== sorted[at - 1]?.id, 'each holder has an id of its own');
    return { id, capacity, share: capacity > 0 ? (slotCount * capacity) / total : 0, slots };
  });
}

/** A row during one step. Its list is copied on the first change, so the next plan shares the untouched lists. */
class Hand implements LoadRow {
  readonly id: string;
  readonly capacity: number;
  readonly share: number;
  slots: readonly number[];
  readonly #random: Random;
  #copy: number[] | undefined;

  constructor(row: LoadRow, random: Random) {
    this.id = row.id;
    this.capacity = row.capacity;
    this.share = row.share;
    this.slots = row.slots;
    this.#random = random;
  }

  get surplus(): number {
    return this.slots.length - this.share;
  }

  draw(): number {
    return this.#writable().pop()!;
  }

  /** At a random place, which keeps the list shuffled. */
  add(slot: number): void {
    const slots = this.#writable();
    const at = Math.floor(this.#random() * (slots.length + 1));
    slots.push(slots[at] ?? slot);
    slots[at] = slot;
  }

  #writable(): number[] {
    this.#copy ??= [...this.slots];
    this.slots = this.#copy;
    return this.#copy;
  }
}

function handsOf(plan: Plan, rows: readonly Holding[], seed: number): Hand[] {
  const random = seededRandom(seed);
  return withShares(plan.owners.length, rows).map((row) => new Hand(row, random));
}

function planOf(before: Plan, hands: readonly Hand[]): Plan {
  return planFromRows(before.owners.length, hands);
}

function ranked(hands: readonly Hand[], score: (hand: Hand) => number): Ranking<Hand> {
  const holding = hands.filter((hand) => hand.capacity > 0);
  return new Ranking(holding, score);
}

/** With no taker left, the slot is left without an owner. */
function give(slot: number, takers: Ranking<Hand>): void {
  const taker = takers.first;
  if (!taker) return;
  taker.add(slot);
  takers.update(taker);
}

/** Whether passing one slot brings the two closer to their shares. This is what rounds a share up or down. */
function evensOut(giver: Hand, taker: Hand): boolean {
  return giver.slots.length > 0 && giver.surplus - taker.surplus > 1 + slack;
}
