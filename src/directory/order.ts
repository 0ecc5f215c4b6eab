import { invariant } from '../base/errors.ts';

/**
 * The order M that keeps lookups among `size` members within `hopLimit`: `2⌊((N+1)/2)^(1/(c−1))⌋ + 1`.
 * Found by counting up, because a floating-point root falls short at exact powers.
 */
export function orderFor(size: number, hopLimit: number): number {
  invariant(Number.isInteger(hopLimit) && hopLimit >= 2, 'the hop limit is a whole number, 2 or more');
  let order = 3;
  while (size >= regroupSize(order, hopLimit)) order += 2;
  return order;
}

/** The fewest members with which a tree of this order can be a level too deep: `2⌈M/2⌉^(c−1) − 1`. */
export function regroupSize(order: number, hopLimit: number): number {
  let power = 1;
  for (let level = 1; level < hopLimit && power < Number.MAX_SAFE_INTEGER; level++) power *= Math.ceil(order / 2);
  return 2 * power - 1;
}

/** With more, no tree that fits in the world would fill its levels. */
const levelsMax = 8;

/** The bottom is level 0. The tree always has all its levels, so no lookup can take a hop too many. */
export function topLevelFor(hopLimit: number): number {
  return Math.min(hopLimit - 1, levelsMax) - 1;
}

/** The order that follows `order` at this size. It falls late, so that a size near a step does not swing it. */
export function nextOrder(order: number, size: number, topLevel: number): number {
  const hopLimit = topLevel + 2;
  return Math.max(orderFor(size, hopLimit), Math.min(order, orderFor(Math.floor(1.25 * size), hopLimit)));
}
