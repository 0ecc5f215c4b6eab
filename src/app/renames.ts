// A rename moves no data. Each unit, event and topic is stored for good under the first name that it had, so older code
// finds all as it left it. A node runs the app under those names, and takes the later ones as aliases.
import type { App, Route } from './app.ts';
import type { UnitDefinition } from './unit.ts';

export type Kind = 'unit' | 'event' | 'topic';

export interface FormerlyOption {
  /** The name that it had before. Its data is carried over, and a rollback finds it too. */
  readonly formerly?: string;
}

export interface Renamable {
  readonly name: string;
  readonly formerly?: string | undefined;
  /** Only where a node has made `name` the stored name, and the app's own is another. */
  readonly declaredAs?: string;
}

/** What a cluster remembers of renames, so that `formerly` need name only the last, and can then be removed. */
export type Renames = readonly (readonly [kind: Kind, name: string, storedAs: string])[];

/** The name for people. */
export function shownName({ name, declaredAs }: Renamable): string {
  return declaredAs ?? name;
}

/** The same, for a name that was stored. One that the app lacks stays as it is. */
export function shownNameIn(parts: ReadonlyMap<string, unknown>, stored: string): string {
  return parts instanceof Aliased ? (parts.declared.get(stored) ?? stored) : stored;
}

/** The name to store and to send, given any name that one of the app's units, routes or topics has had. */
export function storedName(parts: ReadonlyMap<string, unknown>, name: string): string {
  return parts instanceof Aliased ? (parts.stored.get(name) ?? name) : name;
}

/** The other names under which it is found. */
export function aliasesOf(parts: ReadonlyMap<string, unknown>, name: string): string[] {
  if (!(parts instanceof Aliased)) return [];
  return [...parts.declared].flatMap(([alias, declared]) => (declared === name && alias !== name ? [alias] : []));
}

/** Lists its parts by the names that the app gives them, and finds them by any that they have had. */
class Aliased<Part> extends Map<string, Part> {
  /** Both by alias. */
  readonly declared = new Map<string, string>();
  readonly stored = new Map<string, string>();

  override get(name: string): Part | undefined {
    return super.get(this.declared.get(name) ?? name);
  }

  override has(name: string): boolean {
    return super.has(this.declared.get(name) ?? name);
  }
}

/**
 * Where each part of one kind is stored, by its name. Those that would meet another's data are `clashes`. A deploy
 * refuses them, but older code may come back with them, and then has each under its own name as it had before.
 */
export function placesOf(
  kind: Kind,
  parts: readonly Renamable[],
  renames: Renames,
): { places: Map<string, string>; clashes: [name: string, other: string][] } {
  const known = new Map(renames.filter((it) => it[0] === kind).map(([, name, storedAs]) => [name, storedAs]));
  const wanted = new Map(parts.map(({ name, formerly = name }) => [name, known.get(formerly) ?? formerly]));
  const clashes: [string, string][] = [];
  for (const [name, place] of wanted) {
    const other = place !== name && [...wanted].find((it) => it[0] !== name && it.includes(place))?.[0];
    if (other) clashes.push([name, other]);
  }
  return { places: new Map([...wanted, ...clashes.map(([name]) => [name, name] as const)]), clashes };
}

/** The app as a node runs it. One without renames is returned as it is, and so costs nothing. */
export function underStoredNames(app: App, renames: Renames): App {
  const namesOf = (kind: Kind, parts: Iterable<Renamable>): Map<string, string[]> => {
    const listed = [...parts];
    const { places } = placesOf(kind, listed, renames);
    return new Map(
      listed.map(({ name, formerly = name }) => {
        const place = places.get(name)!;
        const earlier = renames.filter((it) => it[0] === kind && it[2] === place).map((it) => it[1]);
        return [name, [place, ...[formerly, ...earlier].filter((alias) => !places.has(alias))]];
      }),
    );
  };
  const events = [...app.routes.values()].map(({ event }) => event);
  const [unitNames, topicNames] = [namesOf('unit', app.units.values()), namesOf('topic', app.topics.values())];
  const eventNames = namesOf('event', events);
  for (const { name, bindings } of app.units.values()) {
    for (const { event } of bindings) {
      // A built-in unit's own events are named after it.
      if (!event.isPrivate || !event.name.startsWith(`${name}:`)) continue;
      eventNames.set(
        event.name,
        unitNames.get(name)!.map((alias) => alias + event.name.slice(name.length)),
      );
    }
  }
  if (![unitNames, eventNames, topicNames].some(hasAliases)) return app;

  const storedEvent = (name: string): string => eventNames.get(name)?.[0] ?? name;
  const units = aliased(app.units, unitNames, (unit, place): UnitDefinition => {
    const emits = unit.emits.map((event) => placed(event, storedEvent(event.name)));
    const windows = unit.windows && { ...unit.windows, closeName: storedEvent(unit.windows.closeName) };
    return { ...placed(unit, place), emits, windows };
  });
  const routes = aliased(app.routes, eventNames, (route, place): Route => {
    const steps = route.steps.map((step) => {
      const unit = units.get(step.unit.name) ?? step.unit;
      return { ...step, unit: step.isStateless ? placed(step.unit, unit.name) : unit };
    });
    return { ...route, event: placed(route.event, place), steps };
  });
  return { ...app, units, routes, topics: aliased(app.topics, topicNames, placed) };
}

function hasAliases(names: ReadonlyMap<string, readonly string[]>): boolean {
  return [...names].some(([name, aliases]) => aliases.some((alias) => alias !== name));
}

function placed<Part extends Renamable>(part: Part, place: string): Part {
  return place === part.name ? part : { ...part, name: place, declaredAs: part.name };
}

/** `names` has, for each part, its stored name and then its aliases. */
function aliased<Part>(
  parts: ReadonlyMap<string, Part>,
  names: ReadonlyMap<string, readonly string[]>,
  place: (part: Part, storedAs: string) => Part,
): ReadonlyMap<string, Part> {
  const all = new Aliased<Part>();
  for (const [name, part] of parts) {
    const aliases = names.get(name)!;
    all.set(name, place(part, aliases[0]!));
    for (const alias of [name, ...aliases]) {
      all.declared.set(alias, name);
      all.stored.set(alias, aliases[0]!);
    }
  }
  return hasAliases(names) ? all : new Map(all);
}
