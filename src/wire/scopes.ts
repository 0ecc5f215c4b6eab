// What a token with scopes may name. A scope follows its event, unit or topic through renames.
import type { App } from '../app/app.ts';
import { shown } from '../app/name.ts';
import { aliasesOf, type Kind, shownNameIn } from '../app/renames.ts';
import { cancelEventOf } from '../app/workflows/definition.ts';
import { SlotmeshError } from '../base/errors.ts';
import type { Scopes } from '../base/world.ts';
import type { AppOutline } from './calls.ts';

export type Verb = Exclude<keyof Scopes, 'directory'>;

/** What each of a token's scopes, and each of a grant's lists, names. */
export const kindByVerb = { send: 'event', read: 'unit', subscribe: 'topic' } as const satisfies Record<Verb, Kind>;
export const verbs = Object.keys(kindByVerb) as Verb[];

export function partsOf(app: App, verb: Verb): ReadonlyMap<string, unknown> {
  return verb === 'send' ? app.routes : verb === 'read' ? app.units : app.topics;
}

/** All the names under which the app finds it, the present one first. */
export function namesInApp(app: App, verb: Verb, name: string): string[] {
  const parts = partsOf(app, verb);
  const declared = shownNameIn(parts, name);
  return [declared, ...aliasesOf(parts, declared)];
}

/** The same for one who does not have the app. Nothing for a name that it lacks. */
export function namesInOutline(outline: AppOutline, verb: Verb, name: string): readonly string[] | undefined {
  if (verb === 'subscribe') {
    const renamed = outline.renamedTopics?.find(({ names }) => names.includes(name));
    return renamed?.names ?? (outline.topics.includes(name) ? [name] : undefined);
  }
  const namesOf = (part: { name: string; aliases?: readonly string[] }): string[] => [
    part.name,
    ...(part.aliases ?? []),
  ];
  if (verb === 'read') return outline.units.map(namesOf).find((names) => names.includes(name));
  const cancels = outline.units.filter((it) => it.isWorkflow).map((it) => namesOf(it).map(cancelScopeOf));
  return [...outline.events.map(namesOf), ...cancels].find((names) => names.includes(name));
}

/** The event that a token must be allowed to send, to cancel a workflow's runs. */
export function cancelScopeOf(workflow: string): string {
  return cancelEventOf(workflow).name;
}

export function isInScope(scopes: Scopes, app: App, verb: Verb, name: string): boolean {
  return scopes[verb].includes(name) || namesInApp(app, verb, name).some((alias) => scopes[verb].includes(alias));
}

export function isInScopeByOutline(scopes: Scopes, outline: AppOutline, verb: Verb, name: string): boolean {
  return (namesInOutline(outline, verb, name) ?? [name]).some((alias) => scopes[verb].includes(alias));
}

export function requireScope(scopes: Scopes, app: App, verb: Verb, name: string): void {
  if (!isInScope(scopes, app, verb, name)) throw outOfScope(verb, name);
}

/** For a name that an outline lacks: throws if the token's scopes are why. */
export function requireOutlinedScope({ scopes }: AppOutline, verb: Verb, name: string): void {
  if (scopes && !scopes[verb].includes(name)) throw outOfScope(verb, name);
}

export function outOfScope(verb: Verb, name: string): SlotmeshError {
  const message = `the token's scopes lack ${kindByVerb[verb]} ${shown(name)}; slotmesh token --${verb} gives that`;
  return new SlotmeshError('FORBIDDEN', message, 'not-applied');
}

export function closedToScopes(what: string): SlotmeshError {
  return new SlotmeshError('FORBIDDEN', `${what} is closed to a token with scopes`, 'not-applied');
}

/** The part of an app that a token may use. */
export function outlineWithin(scopes: Scopes, outline: AppOutline): AppOutline {
  if (outline.units.length === 0) return outline;
  const may = (verb: Verb, name: string): boolean => isInScopeByOutline(scopes, outline, verb, name);
  return {
    switches: outline.switches,
    scopes,
    events: outline.events.filter(({ name }) => may('send', name)),
    units: outline.units
      .filter(({ name }) => may('read', name))
      .map((unit) => ({ ...unit, events: unit.events.filter((name) => may('send', name)) })),
    topics: outline.topics.filter((name) => may('subscribe', name)),
    renamedTopics: outline.renamedTopics?.filter(({ names }) => may('subscribe', names[0]!)) ?? [],
  };
}
