import { decode, encode } from '../../base/codec.ts';
import { failureOf } from '../../base/errors.ts';
import type { Scopes } from '../../base/world.ts';
import { type Entry, ownEvents } from '../../wire/entry.ts';
import { cancelScopeOf, closedToScopes, requireScope } from '../../wire/scopes.ts';
import type { SourceBatch } from '../../wire/source-batch.ts';
import type { Code } from '../code.ts';
import type { Validation } from './validation.ts';

export type Validator = Pick<Validation, 'check'>;

const cancelSuffix = cancelScopeOf('');

/** Puts a token's scopes before the other checks. The links of all others do without it. */
export function scopedValidation(validation: Validator, code: Code, scopes: Scopes): Validator {
  function allowed(entry: Entry): Entry {
    const { name } = entry;
    if (name === ownEvents.void) return entry;
    if (name === ownEvents.feed) {
      const batch = decode<SourceBatch>(entry.source, entry.start, entry.end);
      requireScope(scopes, code.app, 'send', batch.event);
      const source = encode({ ...batch, isScoped: true });
      return { ...entry, source, start: 0, end: source.length };
    }
    requireScope(scopes, code.app, 'send', name);
    const isInternal = code.app.routes.get(name)?.event.isPrivate && !name.endsWith(cancelSuffix);
    if (isInternal) throw closedToScopes(`the internal event "${name}"`);
    return entry;
  }
  return {
    check(sent, suspicion) {
      let entry: Entry;
      try {
        entry = allowed(sent);
      } catch (error) {
        return { ...failureOf(error, 'INVALID_EVENT'), unit: undefined, attempts: 1 };
      }
      return validation.check(entry, suspicion);
    },
  };
}
