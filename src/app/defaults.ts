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

  /**
   * The fields of `state()` that the state lacks, if any. Call it as the state is stored. Those that were `deleted`
   * before stay so, also while code runs that does not know them.
   */
  lackedBy(state: unknown, deleted: readonly string[] | undefined): string[] | undefined {
    const lacked = this.#isSurelyWhole(state) ? undefined : this.#lacked(state);
    if (!deleted || !isPlain(state)) return lacked;
    const all = new Set([...deleted.filter((name) => !Object.hasOwn(state, name)), ...(lacked ?? [])]);
    return all.size > 0 ? [...all] : undefined;
  }

  /** Changes a state that was just read, and returns it. `deleted` is what `lackedBy` gave when it was stored. */
  fill<State>(state: State, deleted: readonly string[] | undefined): State {
    if (!this.#isSurelyWhole(state)) this.#add(state as Fields, deleted);
    return state;
  }

  /** Every event asks this twice, so it makes no call and no closure. A function can only be inherited, as `toString` is. */
  #isSurelyWhole(state: unknown): boolean {
    if (typeof state !== 'object' || state === null) return true;
    const names = this.#names;
    if (!names) return false;
    for (let at = 0; at < names.length; at++) {
      const value = (state as Fields)[names[at]!];
      if (value === undefined || typeof value === 'function') return false;
    }
    return true;
  }

  #lacked(state: unknown): string[] | undefined {
    if (!this.#names) this.make();
    const lacked = isPlain(state) ? this.#names!.filter((name) => !Object.hasOwn(state, name)) : [];
    return lacked.length > 0 ? lacked : undefined;
  }

  #add(state: Fields, deleted: readonly string[] | undefined): void {
    const added = this.#lacked(state)?.filter((name) => !deleted?.includes(name));
    if (!added?.length) return;
    const fresh = Object(this.make()) as Fields;
    for (const name of added) if (Object.hasOwn(fresh, name)) state[name] = fresh[name];
  }
}

function isPlain(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}
