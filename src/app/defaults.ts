type Fields = Record<string, unknown>;

/**
 * Gives a stored state the top-level fields that `state()` has gained since. Only plain objects have fields. A field
 * that a handler has deleted is stored as such beside the state, and so is told from one that the state never had.
 */
export class Defaults {
  readonly #make: () => unknown;
  /** Learned from one call, since `state()` may be costly. It is called again only for a state that lacks a field. */
  #names: readonly string[] | undefined;

  constructor(make: () => unknown) {
    this.#make = make;
  }

  /** The state of a key that has none. */
  make(): unknown {
    const state = this.#make();
    this.#names ??= isPlain(state) ? Object.keys(state) : [];
    return state;
  }

  /** The fields of `state()` that the state lacks, if any. Call it as the state is stored. */
  lackedBy(state: unknown): string[] | undefined {
    if (typeof state !== 'object' || state === null) return undefined;
    if (!this.#names) this.make();
    const names = this.#names!;
    for (let at = 0; at < names.length; at++) {
      if (Object.hasOwn(state, names[at]!)) continue;
      return isPlain(state) ? names.filter((name) => !Object.hasOwn(state, name)) : undefined;
    }
    return undefined;
  }

  /** Changes a state that was just read, and returns it. `deleted` is what `lackedBy` gave when it was stored. */
  fill<State>(state: State, deleted: readonly string[] | undefined): State {
    const added = this.lackedBy(state)?.filter((name) => !deleted?.includes(name));
    if (!added?.length) return state;
    const fresh = Object(this.make()) as Fields;
    for (const name of added) if (Object.hasOwn(fresh, name)) (state as Fields)[name] = fresh[name];
    return state;
  }
}

function isPlain(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}
