import type { App } from '../../app/app.ts';
import type { StoredFeed } from './feed.ts';

/**
 * Which windows and joins each kind of event can reach. What a handler emits cannot be read from its code, so a
 * path counts from its first event, unless its unit has declared it.
 */
export class Reach {
  /** By kind of event that has run: the kinds that it has emitted. What a window emits of its own counts as its close's. */
  readonly emits: Map<string, Set<string>>;
  #app: App | undefined;
  readonly #units = new Map<string, ReadonlySet<string>>();

  constructor(emits: ReadonlyMap<string, ReadonlySet<string>> = new Map()) {
    this.emits = new Map([...emits].map(([event, emitted]) => [event, new Set(emitted)]));
  }

  /** Returns whether any of it was new. */
  learn(emits: ReadonlyMap<string, ReadonlySet<string>>): boolean {
    let isNew = false;
    for (const [event, emitted] of emits) {
      const known = this.emits.get(event);
      if (known && [...emitted].every((name) => known.has(name))) continue;
      this.emits.set(event, new Set([...(known ?? []), ...emitted]));
      isNew = true;
    }
    if (isNew) this.#units.clear();
    return isNew;
  }

  /** The windows and joins that get this kind of event, or one that it leads to. */
  unitsOf(app: App, event: string): ReadonlySet<string> {
    if (app !== this.#app) this.#units.clear();
    this.#app = app;
    const units = this.#units.get(event) ?? this.#search(app, event);
    this.#units.set(event, units);
    return units;
  }

  /** Whether a feed may reach the unit. */
  mayReach(app: App, { event, isUntracked }: Pick<StoredFeed, 'event' | 'isUntracked'>, unit: string): boolean {
    if (event === undefined) return true;
    return isUntracked ? this.unitsOf(app, event).has(unit) : this.mayLeadTo(app, event, unit);
  }

  /** A kind of event of which none has succeeded yet may lead to any unit. */
  mayLeadTo(app: App, event: string, unit: string): boolean {
    const type = app.routes.get(event)?.event;
    return (type !== undefined && !type.isPrivate && !this.emits.has(event)) || this.unitsOf(app, event).has(unit);
  }

  /** Whether the one has never closed a window, and the other takes windows' results. Of two such, the first listed counts. */
  mayComeToFeed(app: App, unit: string, other: string): boolean {
    const windows = [...app.units.values()].filter((it) => it.windows).map(({ name }) => name);
    const isFed = (name: string): boolean => windows.some((feeder) => this.feeds(app, feeder, name));
    if (unit === other || this.emits.has(app.units.get(unit)!.windows!.closeName) || !isFed(other)) return false;
    return !this.feeds(app, other, unit) && (!isFed(unit) || windows.indexOf(unit) < windows.indexOf(other));
  }

  /** Whether the one's results go to the other. Two that feed each other could only wait for ever, so those do not count. */
  feeds(app: App, unit: string, other: string): boolean {
    const isFedBy = (to: string, from: string): boolean =>
      this.unitsOf(app, app.units.get(from)!.windows!.closeName).has(to);
    return unit !== other && isFedBy(other, unit) && !isFedBy(unit, other);
  }

  #search(app: App, first: string): Set<string> {
    const units = new Set<string>();
    const events = new Set([first]);
    for (const event of events) {
      for (const emitted of this.emits.get(event) ?? []) events.add(emitted);
      for (const { unit } of app.routes.get(event)?.steps ?? []) {
        for (const { name } of unit.emits) events.add(name);
        if (!unit.windows) continue;
        units.add(unit.name);
        events.add(unit.windows.closeName);
      }
    }
    return units;
  }
}
