import { SlotmeshError } from '../base/errors.ts';
import type { Frozen } from './context.ts';
import { checkName, shown } from './name.ts';

export type IndexScalar = boolean | number | Date | string;

/** What keys are sorted by. The tuple makes TypeScript remember the type of each place in an array. */
export type IndexValue = IndexScalar | readonly IndexScalar[] | readonly [IndexScalar, ...IndexScalar[]];

/** By name: what an index holds for a key with this state. `undefined` leaves the key out. */
export type Indexes<State> = Readonly<Record<string, (state: Frozen<State>) => IndexValue | undefined>>;

export type AnyIndexes = Readonly<Record<string, (state: never) => IndexValue | undefined>>;

/** What an index's values may be compared with: one of their type, or the start of an array. */
export type Bound<Value> = Value extends readonly unknown[]
  ? Readonly<Prefixes<Value>>
  : Value extends number
    ? number
    : Value extends boolean
      ? boolean
      : Exclude<Value, undefined>;

type Prefixes<Items> = Items extends readonly [infer First, ...infer Rest]
  ? [] | [Bound<First>, ...Prefixes<Rest>]
  : Items extends readonly (infer Item)[]
    ? Bound<Item>[]
    : never;

export function checkIndexes(unit: string, indexes: AnyIndexes, hasState: boolean): void {
  const refuse = (cause: string): SlotmeshError => new SlotmeshError('BAD_APP', `unit "${unit}": ${cause}`);
  if (typeof indexes !== 'object' || indexes === null || Array.isArray(indexes)) {
    throw refuse(`indexes must be an object such as { score: (state) => state.score }, found ${shown(indexes)}`);
  }
  for (const [name, index] of Object.entries(indexes)) {
    checkName(`unit "${unit}": an index's name`, name);
    if (typeof index !== 'function') throw refuse(`index "${name}" must be a function, found ${shown(index)}`);
    // Nobody would await it, so its throw would be an unhandled rejection.
    if (index.constructor.name === 'AsyncFunction') throw refuse(`index "${name}" must not be async: return its value`);
    if (!hasState) throw refuse(`index "${name}" needs a state; give the unit a \`state\` option`);
  }
}
