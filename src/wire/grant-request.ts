// What `client.grant` asks of a node. Both check it, since a mistake that was passed over would widen the grant.
import { toKey } from '../app/event.ts';
import { checkName, shown } from '../app/name.ts';
import { refuseUnknown } from '../app/options.ts';
import type { Kind } from '../app/renames.ts';
import { errorFrom, SlotmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import type { Rule } from './grant.ts';
import { type kindByVerb, type Verb, verbs } from './scopes.ts';

type Entry<Field extends Kind> = Readonly<Record<Field, string>> & Omit<Rule, 'name'>;

export type GrantRequest = { readonly subject: string; readonly expiresInMs: number } & {
  readonly [Each in Verb]: readonly Entry<(typeof kindByVerb)[Each]>[];
};

/** Answered by any node that owns slots. */
export interface GrantCalls {
  grant(args: GrantRequest): Promise<string>;
}

type Fields = Record<string, unknown>;

/** Takes what a user gave, or its own result. Names and keys come out as texts. */
export function checkGrantRequest(given: unknown): GrantRequest {
  const fields = fieldsOf('a grant', given, ['subject', 'expiresInMs', ...verbs]);
  const { expiresInMs } = fields;
  const subject = checkSubject(fields.subject);
  if (!(typeof expiresInMs === 'number' && expiresInMs >= 1 && expiresInMs <= limits.grantLifeMs)) {
    throw badInput(`a grant's expiresInMs must be from 1 to ${limits.grantLifeMs} (24 h), found ${shown(expiresInMs)}`);
  }
  const [send, read] = [entriesOf(fields, 'send', 'event'), entriesOf(fields, 'read', 'unit')];
  return { subject, expiresInMs, send, read, subscribe: entriesOf(fields, 'subscribe', 'topic') };
}

/** A number stands for its text, as in a key. */
export function checkSubject(given: unknown): string {
  const subject = Number.isFinite(given) ? String(given) : given;
  const isText = typeof subject === 'string' && /^[^\p{Cc}\p{Cs}]+$/u.test(subject);
  if (isText && Buffer.byteLength(subject) <= limits.nameBytes) return subject;
  throw badInput(
    `a subject must be a text of 1 to ${limits.nameBytes} bytes with no control characters, found ${shown(given)}`,
  );
}

function entriesOf<Field extends Kind>(grant: Fields, verb: Verb, field: Field): Entry<Field>[] {
  const { [verb]: list = [] } = grant;
  if (!Array.isArray(list)) throw badInput(`a grant's ${verb} must be a list, such as [{ ${field}, key }]`);
  return Array.from(list, (given: unknown, at) => {
    const what = `a grant's ${verb}[${at}]`;
    const entry = fieldsOf(what, given, [field, 'key', 'keyPrefix']);
    const part = entry[field];
    const name = typeof part === 'string' ? part : (part as { name?: unknown } | undefined)?.name;
    checkName(`${what}.${field}`, name, 'BAD_INPUT');
    return { [field]: name, ...keysOf(what, entry) } as Entry<Field>;
  });
}

function keysOf(what: string, entry: Fields): Omit<Rule, 'name'> {
  const [field, other] = ['key', 'keyPrefix'].filter((it) => it in entry);
  if (other) throw badInput(`${what} has both a key and a keyPrefix; give one`);
  if (!field) return {};
  const key = entry[field];
  if (key === undefined || key === '') {
    throw badInput(`${what}.${field} is ${key === '' ? 'empty' : key}; to allow all keys, leave it out`);
  }
  try {
    return { [field]: toKey(key, `${what}.${field}`) };
  } catch (error) {
    throw errorFrom({ code: 'BAD_INPUT', message: (error as SlotmeshError).message }, 'not-applied');
  }
}

function fieldsOf(what: string, given: unknown, known: readonly string[]): Fields {
  if (typeof given !== 'object' || given === null || Array.isArray(given)) {
    throw badInput(`${what} must be an object with ${known.join(', ')}; found ${shown(given)}`);
  }
  refuseUnknown(what, given as Fields, Object.fromEntries(known.map((name) => [name, true])), 'BAD_INPUT');
  return given as Fields;
}

const badInput = (message: string): SlotmeshError => new SlotmeshError('BAD_INPUT', message, 'not-applied');
