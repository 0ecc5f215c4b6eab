// The flags of `slotmesh token` that confine a new token.
import { type Command, InvalidArgumentError } from 'commander';
import { checkName } from '../app/name.ts';
import { messageOf } from '../base/errors.ts';
import type { Scopes } from '../base/world.ts';
import { kindByVerb, verbs } from '../wire/scopes.ts';
import type { Terms } from '../wire/token.ts';
import { list, OptionWithoutVariable } from './flags.ts';

export interface TermsFlags extends Partial<Scopes> {
  /** Epoch milliseconds. */
  readonly expires?: number;
}

const unitMs = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 7 * 86_400_000 };
const durationShape = /^(\d+(?:\.\d+)?)(ms|[smhdw])$/;
/** A time without a zone would mean one thing here and another on a server. */
const dateShape = /^(\d{4}-\d\d-\d\d)(?:T\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d))?$/;
const latestMs = Date.UTC(10_000, 0);

export function addTermsFlags(command: Command, conflicts: string[]): void {
  for (const verb of verbs) {
    const help = `confine the new token: it may ${verb === 'subscribe' ? 'subscribe to' : verb} these; may be repeated`;
    const flag = new OptionWithoutVariable(`--${verb} <${kindByVerb[verb]},...>`, help);
    command.addOption(flag.argParser(names).conflicts(conflicts));
  }
  const directory = new OptionWithoutVariable(
    '--directory',
    'the new token may only be a member of the directory, and look members up',
  );
  command.addOption(directory.conflicts([...conflicts, ...verbs]));
  const expires = new OptionWithoutVariable('--expires <when>', 'a duration such as 30d, or a date');
  command.addOption(expires.argParser(expiry).conflicts(conflicts));
}

/** With any scope, all that is not named is forbidden. */
export function termsOf(flags: TermsFlags): { readonly [Field in keyof Terms]?: NonNullable<Terms[Field]> } {
  const { send = [], read = [], subscribe = [], directory, expires } = flags;
  const isScoped = directory || verbs.some((verb) => flags[verb]);
  return {
    ...(isScoped && { scopes: { send, read, subscribe, ...(directory && { directory }) } }),
    ...(expires && { untilMs: expires }),
  };
}

/** A variable that is empty by mistake must not give a token without scopes. */
function names(text: string, earlier: readonly string[] = []): string[] {
  const given = list(text);
  try {
    for (const name of given.length > 0 ? given : ['']) checkName('It', name);
  } catch (error) {
    throw new InvalidArgumentError(`${messageOf(error)}.`);
  }
  return [...new Set([...earlier, ...given])];
}

function expiry(text: string): number {
  const [, count, unit] = durationShape.exec(text) ?? [];
  const untilMs = unit ? Date.now() + Math.round(Number(count) * unitMs[unit as keyof typeof unitMs]) : dateOf(text);
  if (untilMs > Date.now() && untilMs < latestMs) return untilMs;
  if (untilMs <= Date.now()) throw new InvalidArgumentError('It must lie in the future.');
  throw new InvalidArgumentError(
    'It must be a duration (90s, 15m, 12h, 30d, 4w) or a date (2031-01-31, 2031-01-31T12:00Z).',
  );
}

/** `Date.parse` takes the 30th of February for a day in March. */
function dateOf(text: string): number {
  const day = dateShape.exec(text)?.[1];
  return day && new Date(day).toJSON()?.startsWith(day) ? Date.parse(text) : Number.NaN;
}
