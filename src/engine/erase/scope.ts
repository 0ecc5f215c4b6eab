import { unknownName } from '../../app/app.ts';
import { storedName } from '../../app/renames.ts';
import { type Entry, firstIdOf, Tracking } from '../../wire/entry.ts';
import type { ErasedUnits } from '../../wire/erasure.ts';
import type { Routing } from '../execute/routing.ts';
import { eventOfIdRow } from '../tables/idempotency.ts';
import { separator } from '../tables/rows.ts';
import { keyOfTimer, unitOfTimer } from '../tables/timers.ts';

/** What becomes of an event: it stays as it is, it goes, or it stays for these units alone. */
export type Fate = 'stays' | 'goes' | { readonly only: string };

/** The units that an erasure is for. */
export class Scope {
  readonly #routing: Routing;
  readonly #units: ReadonlySet<string> | undefined;

  constructor(routing: Routing, units: ErasedUnits) {
    const { app } = routing;
    for (const name of units ?? []) if (!app.units.has(name)) throw unknownName('unit', name, app.units.keys());
    this.#routing = routing;
    this.#units = units && new Set(units.map((name) => storedName(app.units, name)));
  }

  /** The cluster's own units are keyed by such names as a source's, which only happen to equal a user's key. */
  has(unit: string): boolean {
    return !unit.startsWith('$') && (this.#units?.has(storedName(this.#routing.app.units, unit)) ?? true);
  }

  /** Another unit must not lose an event that it shares with one of these. */
  fateOf({ name, only }: Pick<Entry, 'name' | 'only'>): Fate {
    const takers = only?.split(separator) ?? this.#routing.routeOf(name)?.steps.map(({ unit }) => unit.name);
    if (!takers) return this.#units ? 'stays' : 'goes';
    const others = takers.filter((unit) => !this.has(unit));
    if (others.length === takers.length) return 'stays';
    return others.length === 0 ? 'goes' : { only: others.join(separator) };
  }

  touches(event: string): boolean {
    return this.fateOf({ name: event, only: undefined }) !== 'stays';
  }

  hasTimer(timer: string, key: string): boolean {
    return keyOfTimer(timer) === key && this.has(unitOfTimer(timer));
  }

  /** An event that the key's run, idempotency key or schedule has sent, as one that nobody waits for. Others as they are. */
  detached(event: Entry, key: string): Entry {
    const { caller, idempotencyRow, tick } = event;
    if (tick?.schedule && this.hasTimer(tick.schedule, key)) return { ...event, tick: { ...tick, schedule: '' } };
    const firstHop = idempotencyRow?.first === false ? eventOfIdRow(idempotencyRow.name, key) : undefined;
    const awaiting = caller?.key === key ? caller.event : firstHop;
    if (awaiting === undefined || !this.touches(awaiting)) return event;
    return {
      ...event,
      tracking: Tracking.none,
      caller: undefined,
      idempotencyRow: undefined,
      firstId: firstIdOf(event),
    };
  }
}
