// Which hot slots to exchange for which cold ones. Pure: the figures come in, and pairs of slots go out.
import type { SlotWork } from './work.ts';

export interface NodeWork {
  readonly id: string;
  /** How busy it should be, relative to the others. See `allowances`. */
  readonly allowance: number;
  /** All its slots, the idle ones too. */
  readonly slots: readonly SlotWork[];
}

export interface SwapLimits {
  readonly pairsMax: number;
  /** Slots that must stay where they are. */
  isResting(slot: number): boolean;
  /** The swaps must relieve some node of this part of its work, or none is made. */
  readonly gainMin: number;
}

export type Pair = readonly [hot: number, cold: number];

/** A node this close to its fair load gives nothing away. */
const tolerance = 0.01;
/** Slots that differ by less are not worth two moves. */
const hotToColdMin = 1.5;
/** A taker stays below the giver's old load by this part of what it takes, so that no swap is a near tie. */
const margin = 0.25;
/** A gain must be this many standard errors of its node's load. */
const errorsMin = 2;

/**
 * How busy each node should be, from 0 to 1. Time already reflects a machine's speed: a node of half the capacity that
 * takes twice as long over an event should be as busy as the largest, and one that is just as fast, half as busy.
 */
export function allowances(nodes: readonly { capacity: number; busy: number; eventsPerSecond: number }[]): number[] {
  const capacityMax = nodes.reduce((most, { capacity }) => Math.max(most, capacity), 0);
  const largest = nodes.filter(({ capacity }) => capacity === capacityMax);
  const usualCost = sum(largest, (node) => node.busy) / sum(largest, (node) => node.eventsPerSecond);
  return nodes.map(({ capacity, busy, eventsPerSecond }) => {
    const slowness = busy / eventsPerSecond / usualCost;
    return Math.min(1, (capacity / capacityMax) * Math.max(1, slowness || 1));
  });
}

/**
 * The part of a node's work that lies in slots which stand out from its others beyond chance. Where there is little,
 * the node is slow and not unlucky, and since a swap keeps its number of slots, none would help.
 */
export function hotShare(slots: readonly SlotWork[]): number {
  const median = slots.map(({ busy }) => busy).sort((a, b) => a - b)[slots.length >> 1] ?? 0;
  const hot = slots.filter(({ busy, events }) => busy * (1 - 3 / Math.sqrt(events)) > 2 * median);
  return sum(hot, ({ busy }) => busy) / (sum(slots, ({ busy }) => busy) || 1);
}

/**
 * Again and again, the most loaded node gives the least loaded its hottest slot that fits, for that one's coldest.
 * Each swap lowers the higher of the two loads, so the same figures can never call for its reverse.
 */
export function chooseSwaps(nodes: readonly NodeWork[], { pairsMax, isResting, gainMin }: SwapLimits): Pair[] {
  const sides = nodes.map((node) => new Side(node, isResting));
  const fair = sum(sides, (side) => side.busy) / sum(sides, (side) => side.allowance);
  const givers = new Set(sides);
  const pairs: Pair[] = [];
  while (pairs.length < pairsMax) {
    sides.sort((a, b) => a.load - b.load);
    const giver = sides.findLast((side) => givers.has(side));
    if (!giver || giver.load <= fair * (1 + tolerance)) break;
    let pair: Pair | undefined;
    for (const taker of sides) pair ??= taker.load < fair ? giver.swapWith(taker) : undefined;
    if (pair) pairs.push(pair);
    else givers.delete(giver);
  }
  return sides.some((side) => side.hasGained(gainMin)) ? pairs : [];
}

/** A node during one choice. */
class Side {
  readonly allowance: number;
  busy: number;
  readonly #busyBefore: number;
  readonly #standardError: number;
  /** Hottest first. */
  readonly #movable: SlotWork[];

  constructor({ allowance, slots }: NodeWork, isResting: SwapLimits['isResting']) {
    this.allowance = allowance;
    this.busy = sum(slots, ({ busy }) => busy);
    this.#busyBefore = this.busy;
    this.#standardError = Math.sqrt(sum(slots, ({ busy, events }) => busy ** 2 / Math.max(1, events)));
    // The hottest stays and the others make room for it: it would be as hot anywhere, and pausing it costs most.
    const [, ...others] = slots.toSorted((a, b) => b.busy - a.busy);
    this.#movable = others.filter(({ slot }) => !isResting(slot));
  }

  get load(): number {
    return this.busy / this.allowance;
  }

  hasGained(gainMin: number): boolean {
    return this.#busyBefore - this.busy > Math.max(gainMin * this.#busyBefore, errorsMin * this.#standardError);
  }

  swapWith(taker: Side): Pair | undefined {
    const cold = taker.#movable.at(-1);
    if (!cold) return undefined;
    const room = ((this.load - taker.load) * taker.allowance) / (1 + margin);
    const at = this.#movable.findIndex(({ busy }) => busy - cold.busy <= room);
    const hot = this.#movable[at];
    if (!hot || hot.busy <= hotToColdMin * cold.busy) return undefined;
    this.#movable.splice(at, 1);
    taker.#movable.pop();
    this.busy -= hot.busy - cold.busy;
    taker.busy += hot.busy - cold.busy;
    return [hot.slot, cold.slot];
  }
}

function sum<Item>(items: readonly Item[], figure: (item: Item) => number): number {
  return items.reduce((total, item) => total + figure(item), 0);
}
