/** An event, unit or topic, and its keys: one, those with a prefix, or all. */
export interface Rule {
  readonly name: string;
  readonly key?: string | undefined;
  readonly keyPrefix?: string | undefined;
}

/** What the bearer of a grant's token may do, and for whom. */
export interface Grant {
  readonly subject: string;
  /** Epoch milliseconds. */
  readonly untilMs: number;
  readonly send: readonly Rule[];
  readonly read: readonly Rule[];
  readonly subscribe: readonly Rule[];
}

/** No key stands for a keyless event or a whole topic, which only a rule for all keys allows. */
export function allows(rules: readonly Rule[], name: string, key: string | undefined): boolean {
  return rules.some((rule) => {
    if (rule.name !== name) return false;
    if (rule.key !== undefined) return rule.key === key;
    return rule.keyPrefix === undefined || key?.startsWith(rule.keyPrefix) === true;
  });
}
