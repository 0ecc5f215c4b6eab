import type { Fetched } from '../app/context.ts';
import type { EventType } from '../app/event.ts';
import type { Topic } from '../app/topic.ts';
import type { UnitDefinition } from '../app/unit.ts';

/** An app whose types are not known: any name, with any values. */
export type AnyApp = Record<string, unknown>;

/** `place-order` and `place_order` as `PlaceOrder`. */
type Pascal<Name extends string> = Name extends `${infer First}${'-' | '_' | '.' | ' '}${infer Rest}`
  ? `${Capitalize<First>}${Pascal<Rest>}`
  : Capitalize<Name>;

/** What the app's module exports under this name, or under it as a constant is spelled, if that is of the kind. */
type Export<App, Name extends string, Kind> = Extract<
  App[(Name | Pascal<Name> | Uncapitalize<Pascal<Name>>) & keyof App],
  Kind
>;

/** The event, unit or topic itself, if it was given and not its name. */
type Part<App, Given, Kind> = Given extends string
  ? string extends keyof App
    ? Kind
    : Export<App, Given, Kind>
  : Given;

type AnyEvent = EventType<unknown, unknown, unknown>;

/** Itself, unless it is a name that the app does not have. */
export type Known<App, Given, Kind> = [Part<App, Given, Kind>] extends [never] ? never : Given;

export type InputOf<App, Given> =
  Part<App, Given, AnyEvent> extends EventType<infer Input, unknown, unknown> ? Input : never;
export type ReplyOf<App, Given> =
  Part<App, Given, AnyEvent> extends EventType<unknown, unknown, infer Reply> ? Reply : never;
export type StateOf<App, Given> =
  Part<App, Given, UnitDefinition> extends UnitDefinition<infer State> ? Fetched<State> : never;
export type ValueOf<App, Given> = Part<App, Given, Topic> extends Topic<infer Value> ? Value : never;
