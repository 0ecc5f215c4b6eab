// Copying a whole topology to another thread takes each end milliseconds, and most changes touch a few of its cells.
import { hasFields } from '../../base/plain.ts';

/** A new value, or the patches of those of its fields or cells that differ. */
export type Patch =
  { readonly value: unknown } | { readonly parts: readonly (readonly [key: string | number, Patch])[] };

type Table = Record<string | number, unknown>;

/** What turns `before` into `after`, neither of which is ever changed in place. Nothing if they are equal. */
export function patchOf(before: unknown, after: unknown): Patch | undefined {
  if (Object.is(before, after)) return undefined;
  const keys = sharedKeys(before, after);
  if (!keys) return { value: after };
  const parts: [string | number, Patch][] = [];
  for (const key of keys) {
    const patch = patchOf((before as Table)[key], (after as Table)[key]);
    if (patch) parts.push([key, patch]);
  }
  return parts.length > 0 ? { parts } : undefined;
}

/** Leaves `before` as it is, and shares with it all that the patch does not touch. */
export function patched<Value>(before: Value | undefined, patch: Patch | undefined): Value {
  if (!patch) return before as Value;
  if ('value' in patch) return patch.value as Value;
  const after = (Array.isArray(before) ? [...before] : { ...before }) as Table;
  for (const [key, part] of patch.parts) after[key] = patched(after[key], part);
  return after as Value;
}

/** Nothing unless both are lists of one length, or objects with the same fields in the same order. */
function sharedKeys(before: unknown, after: unknown): Iterable<string | number> | undefined {
  if (Array.isArray(before) && Array.isArray(after)) return before.length === after.length ? after.keys() : undefined;
  if (!hasFields(before) || !hasFields(after)) return undefined;
  const [known, keys] = [Object.keys(before), Object.keys(after)];
  return known.length === keys.length && keys.every((key, at) => key === known[at]) ? keys : undefined;
}
