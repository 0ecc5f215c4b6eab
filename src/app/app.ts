import { SlotmeshError } from '../base/errors.ts';
import { withLimitersJoined } from './built-in/rate-limiter.ts';
import type { AnyEvent } from './event.ts';
import { shown } from './name.ts';
import { noteOptions } from './options.ts';
import { type Renamable, shownName } from './renames.ts';
import type { Schedule } from './schedule.ts';
import type { Topic } from './topic.ts';
import type { Binding, Description, UnitDefinition } from './unit.ts';

export interface Step extends Omit<Binding, 'event' | 'isQuery'>, Description {
  readonly unit: UnitDefinition;
}

/** What happens to one kind of event. */
export interface Route {
  readonly event: AnyEvent;
  readonly isQuery: boolean;
  /** In the app's order. */
  readonly steps: readonly Step[];
  /** Whether any of them has a `concurrency`. */
  readonly isLimited: boolean;
}

export interface App {
  readonly units: ReadonlyMap<string, UnitDefinition>;
  readonly topics: ReadonlyMap<string, Topic>;
  readonly schedules: ReadonlyMap<string, Schedule>;
  readonly routes: ReadonlyMap<string, Route>;
}

export interface AppOptions {
  readonly units: readonly UnitDefinition[];
  readonly topics?: readonly Topic[];
  readonly schedules?: readonly Schedule[];
}

/**
 * Puts units and topics together. An app file exports the result as its default.
 *
 * @example
 * export default defineApp({ units: [split, tally] });
 */
export function defineApp(options: AppOptions): App {
  if (!Array.isArray(options?.units)) throw refusal('defineApp takes { units: [...] }');
  const units = byName('unit', options.units, 'bindings');
  const topics = byName('topic', options.topics ?? [], 'retainMs');
  const schedules = byName('schedule', options.schedules ?? [], 'cron');
  const routes = new Map<string, Route>();
  for (const unit of units.values()) {
    for (const { event, isQuery, ...binding } of unit.bindings) {
      const step = { ...binding, unit: binding.isStateless ? { ...unit, state: undefined, idleMs: undefined } : unit };
      if (step.unit.state && event.key === undefined) {
        throw refusal(`unit "${unit.name}" has state, so its event "${event.name}" needs a key`);
      }
      const route = routes.get(event.name);
      if (route && route.event !== event) throw refusal(`two different events are named "${event.name}"`);
      if (route && (route.isQuery || isQuery)) {
        throw refusal(`event "${event.name}" is a query, so only one unit may take it`);
      }
      const isLimited = !!(route?.isLimited || step.policy.limit);
      routes.set(event.name, { event, isQuery, steps: [...(route?.steps ?? []), step], isLimited });
    }
  }
  for (const [name, route] of routes) routes.set(name, { ...route, steps: withLimitersJoined(route.steps) });
  checkFormerNames('unit', [...units.values()]);
  checkFormerNames('topic', [...topics.values()]);
  checkFormerNames(
    'event',
    [...routes.values()].map(({ event }) => event),
  );
  for (const { name, event } of schedules.values()) {
    if (routes.get(event.name)?.event !== event) throw refusal(`no unit takes "${event.name}" of schedule "${name}"`);
  }
  const known = { units: true, topics: true, schedules: true } as const;
  return noteOptions({ units, topics, schedules, routes }, 'defineApp', options, known);
}

export function isApp(value: unknown): value is App {
  return (value as Partial<App> | undefined)?.routes instanceof Map;
}

const unknownCodes = { event: 'UNKNOWN_EVENT', unit: 'UNKNOWN_UNIT', topic: 'UNKNOWN_TOPIC' } as const;

/** The error for a name that the app lacks, listing those that it has. */
export function unknownName(kind: keyof typeof unknownCodes, name: unknown, known: Iterable<string>): SlotmeshError {
  const names = [...known].join(', ');
  const remedy = kind === 'event' ? '; run slotmesh deploy APP, or start the nodes with an APP' : '';
  return new SlotmeshError(
    unknownCodes[kind],
    `unknown ${kind} ${shown(name)}: ${names ? `the app has ${names}` : `no running app has any ${kind}s${remedy}`}`,
  );
}

/** The events that users send. */
export function publicEvents(app: App): AnyEvent[] {
  return [...app.routes.values()].map(({ event }) => event).filter(({ isPrivate }) => !isPrivate);
}

export function unknownEvent(app: App, name: unknown): SlotmeshError {
  const known = publicEvents(app).map(shownName);
  return unknownName('event', name, known);
}

function byName<Part extends { readonly name: string }>(
  kind: string,
  parts: readonly Part[],
  mark: keyof Part,
): Map<string, Part> {
  const named = new Map<string, Part>();
  for (const part of parts) {
    if (part?.[mark] === undefined) throw refusal(`${kind}s must be made by ${kind}(), found ${shown(part)}`);
    if (named.has(part.name)) throw refusal(`two ${kind}s are named "${part.name}"`);
    named.set(part.name, part);
  }
  return named;
}

function checkFormerNames(kind: string, parts: readonly Renamable[]): void {
  for (const { name, formerly } of parts) {
    if (formerly === undefined) continue;
    const other = parts.find((it) => it.name !== name && (it.name === formerly || it.formerly === formerly));
    if (!other) continue;
    const cause = `${kind}s "${name}" and "${other.name}" would both have the data of "${formerly}"`;
    throw refusal(`${cause}; a former name cannot be used again`);
  }
}

function refusal(cause: string): SlotmeshError {
  return new SlotmeshError('BAD_APP', cause);
}
