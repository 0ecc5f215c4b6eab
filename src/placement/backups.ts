// Where the other copies of each slot go. In falling order of weight: apart from each other, by capacity, unmoved.
import { invariant } from '../base/errors.ts';
import { seededRandom, shuffled } from '../base/random.ts';
import type { Plan } from './plan.ts';
import { byId, Ranking } from './ranking.ts';
import { crowding, type Place, placeNumbering, type Site, samplePlaces } from './sites.ts';

/** By slot: the nodes that should hold its other copies. */
export type Backups = readonly (readonly string[])[];

export interface Placed {
  readonly owners: readonly string[];
  readonly backups: Backups;
}

/** A site during one placement. */
interface Shelf extends Place {
  readonly id: string;
  readonly capacity: number;
  /** The slots that it backs up, each as that slot's copies with the owner first. */
  readonly backed: Shelf[][];
  /** Where in `backed` the search for a slot to pass on resumes. */
  cursor: number;
}

/**
 * Gives each slot `copies - 1` backups, or as many as there are other sites with any capacity. Lists that did not
 * change are the very arrays of `previous`.
 */
export function placeBackups(
  previous: Placed | undefined,
  plan: Plan,
  sites: readonly Site[],
  copies: number,
  seed: number,
): Backups {
  const random = seededRandom(seed);
  const placeOf = placeNumbering();
  const all = sites.toSorted(byId).map((site): Shelf => {
    const { host, zone } = placeOf(site);
    return { id: site.id, capacity: site.capacity, host, zone, backed: [], cursor: 0 };
  });
  const shelfOf = new Map(all.map((shelf) => [shelf.id, shelf]));
  const usable = all.filter((shelf) => shelf.capacity > 0);
  const sample = samplePlaces(usable, copies);
  const shelves = shuffled(usable, random);

  const bySlot = plan.owners.map((id): Shelf[] => {
    invariant(id === '' || shelfOf.has(id), 'every planned owner has a site');
    return id === '' ? [] : [shelfOf.get(id)!];
  });

  /** Adds backups to the slot while one fits: a node that holds it already, or else one of the takers. */
  const fill = (slot: number, takers?: Ranking<Shelf>): void => {
    const chosen = bySlot[slot]!;
    while (chosen.length > 0 && chosen.length < copies) {
      const least = leastCrowding(sample, chosen);
      if (least === Number.POSITIVE_INFINITY) return;
      const fits = (shelf: Shelf | undefined): boolean =>
        shelf !== undefined && shelf.capacity > 0 && crowding(shelf, chosen) <= least;
      const held = previous?.backups[slot]?.find((id) => fits(shelfOf.get(id))) ?? previous?.owners[slot];
      const holder = shelfOf.get(held ?? '');
      const shelf = fits(holder) ? holder : takers?.items.find(fits);
      if (!shelf) return;
      chosen.push(shelf);
      shelf.backed.push(chosen);
      takers?.update(shelf);
    }
  };

  // What stays is counted first, so that the gaps go to the nodes that are short in the end.
  const slots = shuffled(plan.owners.keys(), random);
  for (const slot of slots) fill(slot);
  const takers = new Ranking(shelves, loadIfTaking);
  for (const slot of slots) fill(slot, takers);
  evenOut(shelves, takers);

  return bySlot.map((chosen, slot) => {
    const before = previous?.backups[slot];
    const ids = chosen.slice(1).map((shelf) => shelf.id);
    return before?.length === ids.length && ids.every((id) => before.includes(id)) ? before : ids;
  });
}

function leastCrowding(sample: readonly Shelf[], chosen: readonly Shelf[]): number {
  let least = Number.POSITIVE_INFINITY;
  for (let at = 0; at < sample.length && least > 0; at++) least = Math.min(least, crowding(sample[at]!, chosen));
  return least;
}

// Loads are taken halfway through a move. A move from a higher to a lower one then always lowers the sum of
// backups² / capacity, so evening out ends, and never undoes itself in a later epoch.
function loadIfTaking(shelf: Shelf): number {
  return (shelf.backed.length + 0.5) / shelf.capacity;
}

function loadIfGiving(shelf: Shelf): number {
  return (shelf.backed.length - 0.5) / shelf.capacity;
}

/** Passes backups from the fullest nodes to the emptiest, until no such move is left. */
function evenOut(shelves: readonly Shelf[], takers: Ranking<Shelf>): void {
  for (let moved = true; moved; ) {
    moved = false;
    const givers = new Ranking(shelves, (shelf) => -loadIfGiving(shelf));
    for (let giver = givers.first; giver; giver = givers.first) {
      const taker = takerFor(giver, takers);
      if (!taker) {
        givers.remove(giver);
        continue;
      }
      moved = true;
      const chosen = giver.backed.splice(giver.cursor, 1)[0]!;
      chosen[chosen.indexOf(giver)] = taker;
      givers.update(giver);
      takers.update(giver);
      taker.backed.push(chosen);
      givers.update(taker);
      takers.update(taker);
    }
  }
}

/** The emptiest node that can take a backup without bringing copies closer. Leaves the giver's cursor on that slot. */
function takerFor(giver: Shelf, takers: Ranking<Shelf>): Shelf | undefined {
  const load = loadIfGiving(giver);
  // Zones of unequal size leave one of them emptier for good. A host of no name rules out all its nodes at once.
  const openZones = new Map<number, boolean>();
  for (const taker of takers.items) {
    if (loadIfTaking(taker) >= load) break;
    const { zone } = taker;
    if (openZones.get(zone) === false) continue;
    if (seekSlot(giver, taker)) return taker;
    if (!openZones.has(zone)) openZones.set(zone, seekSlot(giver, { host: -1, zone }));
  }
  return undefined;
}

/** Backwards from the end, where the backups lie that were only just assigned and cost nothing to move. */
function seekSlot(giver: Shelf, place: Place): boolean {
  const { backed } = giver;
  for (let tried = 0; tried < backed.length; tried++) {
    giver.cursor = (giver.cursor || backed.length) - 1;
    const chosen = backed[giver.cursor]!;
    if (crowding(place, chosen, giver) <= crowding(giver, chosen, giver)) return true;
  }
  return false;
}
