// A misspelt option would otherwise be ignored, and its default taken in silence. It is noted on the declaration and not
// thrown, because code that a cluster already runs must go on loading.
import { closest } from 'fastest-levenshtein';
import { type ErrorCode, SlotmeshError } from '../base/errors.ts';
import type { App } from './app.ts';
import { shown } from './name.ts';

/** Every option of the type, so that one which is added to the type alone does not compile. */
export type KnownOptions<Options> = Readonly<Record<keyof Options, true>>;

/** From the global registry, since an app may be declared with another copy of the package. */
const unknownOptions = Symbol.for('slotmesh.unknownOptions');

interface Noted {
  [unknownOptions]?: readonly string[];
}

/**
 * Notes each option that is not `known` on what was `made` with them, and returns that. A spread copy keeps the notes.
 *
 * @example
 * return noteOptions(made, `topic "${name}"`, options, { retain: true });
 */
export function noteOptions<Made extends object, Options extends object>(
  made: Made,
  what: string,
  options: Options | undefined,
  known: KnownOptions<NoInfer<Options>>,
): Made {
  const notes = notesOn(what, options, known);
  if (notes.length > 0) (made as Noted)[unknownOptions] = [...((made as Noted)[unknownOptions] ?? []), ...notes];
  return made;
}

/** For options that no cluster can be running with yet, or those of a call, which no declaration can note. */
export function refuseUnknown<Options extends object>(
  what: string,
  options: Options,
  known: KnownOptions<NoInfer<Options>>,
  code: ErrorCode = 'INVALID_VALUE',
): void {
  for (const option in options) {
    if (!Object.hasOwn(known, option) && Object.hasOwn(options, option))
      throw new SlotmeshError(code, notesOn(what, options, known)[0]!);
  }
}

/** For options that narrow what is read or destroyed. A variable that is unset by mistake must not choose everything. */
export function refuseUndefined<Options extends object>(
  options: Options,
  names: readonly (keyof Options & string)[],
): void {
  const unset = names.find((name) => name in options && options[name] === undefined);
  if (unset) throw new SlotmeshError('BAD_INPUT', `"${unset}" is undefined; leave it out to choose all`, 'not-applied');
}

function notesOn(what: string, options: object | undefined, known: object): string[] {
  const names = Object.keys(known);
  const hint = (option: string): string =>
    names.length > 0 ? `did you mean "${nearest(option, names)}"?` : 'it takes none.';
  return Object.keys(options ?? {})
    .filter((option) => !names.includes(option))
    .map((option) => `${what} has no option ${shown(option)}; ${hint(option)}`);
}

/** A name that holds the other, as `timeoutMs` does `timeout`, is nearer than its count of edits says. */
function nearest(option: string, known: readonly string[]): string {
  const holds = (whole: string, part: string): boolean => whole.toLowerCase().includes(part.toLowerCase());
  const akin = known.filter((name) => holds(name, option) || (name.length > 2 && holds(option, name)));
  return closest(option, akin.length > 0 ? akin : known);
}

/** One sentence for each unknown option in the app. */
export function unknownOptionsOf(app: App): string[] {
  const events = [...app.routes.values()].map(({ event }) => event);
  const parts = [app, ...app.units.values(), ...events, ...app.topics.values()] as Noted[];
  return parts.flatMap((part) => part[unknownOptions] ?? []);
}

/** Throws `BAD_APP` if the app has an unknown option. */
export function checkOptions(app: App): App {
  const notes = unknownOptionsOf(app);
  if (notes.length > 0) throw new SlotmeshError('BAD_APP', notes.join(' '));
  return app;
}
