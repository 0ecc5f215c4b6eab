// What an app expects of stored data, and what a change of code could therefore strand or misread.
import { SlotmeshError } from '../base/errors.ts';
import { type App, publicEvents } from './app.ts';
import { type Kind, placesOf, type Renamable, type Renames } from './renames.ts';

/** Part of the stored format. What does not apply is left out, since the topology has little room. */
export interface Declared {
  readonly kind: Kind;
  readonly name: string;
  readonly formerly?: string;
  readonly storedAs?: string;
  /** Only a unit that keeps state has one. */
  readonly version?: number;
  readonly migrates?: true;
  readonly isWorkflow?: true;
  /** Of a window or a join. */
  readonly span?: string;
  /** The events, by their stored names, that a window keeps until it closes. */
  readonly keeps?: readonly string[];
  /** A join's left and right event, by their stored names. */
  readonly sides?: readonly string[];
}

export type Manifest = readonly Declared[];

/** Data to look for, by its stored name. */
export type Search =
  | { readonly of: 'unit' | 'states' | 'open-windows' | 'event' | 'topic'; readonly name: string }
  | { readonly of: 'versions'; readonly name: string; readonly readable: readonly [least: number, most: number] };

/** A loss, if its search finds something. */
export interface Risk {
  readonly search: Search;
  readonly change: string;
  readonly remedy: string;
}

export interface Comparison {
  readonly risks: readonly Risk[];
  /** Changes that lose nothing now, and may yet be a surprise. */
  readonly warnings: readonly string[];
}

const kinds = ['unit', 'event', 'topic'] as const;

const placeOf = ({ name, storedAs }: Declared): string => storedAs ?? name;

export function manifestOf(app: App, renames: Renames): Manifest {
  const events = publicEvents(app);
  const { places } = placesOf('event', events, renames);
  const named = (kind: Kind, { name, formerly }: Renamable): Declared => ({
    kind,
    name,
    ...(formerly && { formerly }),
  });
  const units = [...app.units.values()].map((unit): Declared => {
    const { state, version, migrate, windows, isWorkflow, bindings } = unit;
    const taken = bindings.flatMap(({ event }) => places.get(event.name) ?? []);
    return {
      ...named('unit', unit),
      ...(state && { version }),
      ...(state && migrate && { migrates: true }),
      ...(isWorkflow && { isWorkflow }),
      ...(windows && { span: windows.signature }),
      ...(windows?.keepsEvents && { keeps: taken }),
      ...(windows?.hasSides && { sides: taken }),
    };
  });
  const topics = [...app.topics.values()].map((topic) => named('topic', topic));
  return placed([...units, ...events.map((event) => named('event', event)), ...topics], renames);
}

/** The same code's manifest in a cluster with these renames. */
export function placed(manifest: Manifest, renames: Renames): Manifest {
  return kinds.flatMap((kind) => {
    const parts = manifest.filter((it) => it.kind === kind);
    const { places } = placesOf(kind, parts, renames);
    return parts.map(({ storedAs: _, ...part }) => {
      const storedAs = places.get(part.name)!;
      return storedAs === part.name ? part : { ...part, storedAs };
    });
  });
}

/** The renames, with those of this code. Without `overwrites`, what they say of a name already stays. */
export function withRenamesOf(manifest: Manifest, renames: Renames, overwrites: boolean): Renames {
  const all = new Map(renames.map((it) => [`${it[0]} ${it[1]}`, it]));
  for (const part of manifest) {
    const id = `${part.kind} ${part.name}`;
    if (all.has(id) && !overwrites) continue;
    if (part.storedAs === undefined) all.delete(id);
    else all.set(id, [part.kind, part.name, part.storedAs]);
  }
  return [...all.values()];
}

/** Throws if two of the parts would share their data. No flag accepts that. */
export function checkApart(manifest: Manifest, renames: Renames): void {
  for (const kind of kinds) {
    const parts = manifest.filter((it) => it.kind === kind);
    const [name, other] = placesOf(kind, parts, renames).clashes[0] ?? [];
    if (name === undefined) continue;
    throw new SlotmeshError(
      'BAD_APP',
      `${kind}s "${name}" and "${other}" would share their data, since the one was renamed from the other; ` +
        `give the new ${kind} a name that the other never had`,
    );
  }
}

export function compare(before: Manifest, next: Manifest): Comparison {
  const heirs = new Map(next.map((part) => [`${part.kind} ${placeOf(part)}`, part]));
  const risks: Risk[] = [];
  const warnings: string[] = [];
  for (const old of before) {
    const { kind, name, version = 0 } = old;
    const heir = heirs.get(`${kind} ${placeOf(old)}`);
    if (!heir) {
      risks.push(dropped(old, next));
      continue;
    }
    if (heir.name !== name && heir.formerly === undefined) {
      warnings.push(`${kind} "${heir.name}" takes back the data of "${name}", as both are names of one ${kind}`);
    }
    if (heir.version !== undefined && heir.version < version) {
      warnings.push(
        `unit "${heir.name}" is back at state version ${heir.version}, and refuses keys written at ${version}`,
      );
    }
    if (old.version !== undefined) risks.push(...misread(old, heir));
  }
  return { risks, warnings };
}

function dropped(old: Declared, next: Manifest): Risk {
  const { kind, name } = old;
  const search = { of: kind, name: placeOf(old) };
  const namesake = next.find((it) => it.kind === kind && it.name === name);
  if (namesake) {
    const change = `${kind} "${name}" would have the data of "${namesake.formerly ?? placeOf(namesake)}" in place of its own`;
    return { search, change, remedy: 'leave its formerly as it was' };
  }
  const keep = kind === 'event' ? 'keep its handler until none is left' : 'keep it';
  return { search, change: `${kind} "${name}" is gone`, remedy: `${keep}, or give its successor formerly: '${name}'` };
}

function misread(old: Declared, heir: Declared): Risk[] {
  const [name, unit, { version, migrates }] = [placeOf(old), `unit "${heir.name}"`, heir];
  if (version === undefined) {
    return [
      { search: { of: 'states', name }, change: `${unit} no longer keeps state`, remedy: 'keep its state option' },
    ];
  }
  const ownName = 'give the new one a name of its own';
  if (heir.isWorkflow !== old.isWorkflow) {
    const change = `${unit} ${heir.isWorkflow ? 'becomes' : 'is no longer'} a workflow`;
    return [{ search: { of: 'states', name }, change, remedy: ownName }];
  }
  if (heir.span !== old.span) {
    const [from, to] = [old.span ?? 'no windows', heir.span ?? 'no windows'];
    const search = { of: old.span && heir.span ? 'open-windows' : 'states', name } as const;
    const change = `${unit} has ${from}, and the new code gives it ${to}`;
    return [{ search, change, remedy: ownName }];
  }
  const risks: Risk[] = [];
  if (old.keeps?.some((event) => !heir.keeps?.includes(event))) {
    const change = `${unit} no longer takes an event that it keeps until a window closes`;
    risks.push({ search: { of: 'open-windows', name }, change, remedy: 'keep its .on' });
  }
  if (old.sides?.some((event, side) => event !== heir.sides?.[side])) {
    const change = `${unit} has another left or right event`;
    risks.push({ search: { of: 'open-windows', name }, change, remedy: ownName });
  }
  if (version < old.version!) {
    risks.push({
      search: { of: 'versions', name, readable: [migrates ? 0 : version, version] },
      change: `${unit} has its version lowered from ${old.version} to ${version}`,
      remedy: `deploy the old handlers as version ${old.version! + 1}, with a migrate`,
    });
  } else if (!migrates && (version > old.version! || old.migrates)) {
    const how = version > old.version! ? `its version raised to ${version} without` : 'lost its';
    risks.push({
      search: { of: 'versions', name, readable: [version, Number.MAX_SAFE_INTEGER] },
      change: `${unit} has ${how} migrate`,
      remedy: 'give it a migrate; a field that is only added needs no new version',
    });
  }
  return risks;
}

/** `found` is what the risk's search gave. */
export function lossOf({ change, remedy }: Risk, found: string): string {
  return `${change}, but it has ${found}: ${remedy}`;
}

export function lossRefusal(losses: readonly string[]): SlotmeshError {
  const sequel = 'Nothing was changed; --accept-loss (acceptLoss) goes on all the same';
  return new SlotmeshError('REFUSED', `the new code would strand or misread data. ${losses.join('. ')}. ${sequel}`);
}
