import type { Holder } from './plan.ts';

/** A holder and what it can fail together with. */
export interface Site extends Holder {
  readonly host: string;
  /** `''` where none was given. */
  readonly zone: string;
}

/** A site with its names as numbers, which compare faster. Zone 0 is none. */
export interface Place {
  readonly host: number;
  readonly zone: number;
}

/** Sharing a zone with one copy is worse than sharing a host's name with any number of them. */
const zoneWeight = 1024;

/** Returns a function that gives equal names equal numbers. */
export function placeNumbering(): (site: Site) => Place {
  const numbers = new Map([['', 0]]);
  const numberOf = (name: string): number => numbers.get(name) ?? numbers.set(name, numbers.size).size - 1;
  return (site) => ({ host: numberOf(site.host), zone: numberOf(site.zone) });
}

/** How much a copy here would share its fate with the other copies, `except` one: 0 is not at all. */
export function crowding(place: Place, copies: readonly Place[], except?: Place): number {
  let sum = 0;
  for (const copy of copies) {
    if (copy === except) continue;
    if (copy === place) return Number.POSITIVE_INFINITY;
    const sameHost = copy.host === place.host;
    // Without a zone, all that is known is that one host lies in one zone.
    const sameZone = copy.zone && place.zone ? copy.zone === place.zone : sameHost;
    sum += (sameZone ? zoneWeight : 0) + (sameHost ? 1 : 0);
  }
  return sum;
}

/** The least `crowding` that a further copy can have at any of the places. */
export function leastCrowding(places: readonly Place[], copies: readonly Place[]): number {
  let least = Number.POSITIVE_INFINITY;
  for (let at = 0; at < places.length && least > 0; at++) least = Math.min(least, crowding(places[at]!, copies));
  return least;
}
