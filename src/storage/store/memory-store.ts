import type { Entries, Entry, Store, StoreBatch } from '../disk.ts';

/** Keys that share this many first bytes, a slot's rows for one, are sorted together. */
const groupBytes = 3;

/** Bytes are held as Latin-1 strings, which are a fraction of a Buffer's size and compare in the same order. */
interface Group {
  readonly values: Map<string, string>;
  sortedKeys: string[] | undefined;
}

/** The store of a node that keeps nothing on disk, and of the simulator. */
export class MemoryStore implements Store {
  readonly #groups = new Map<string, Group>();
  #sortedPrefixes: string[] | undefined;

  get(key: Buffer): Buffer | undefined {
    const text = key.toString('latin1');
    const value = this.#groups.get(text.slice(0, groupBytes))?.values.get(text);
    return value === undefined ? undefined : Buffer.from(value, 'latin1');
  }

  async range(from: Buffer, before: Buffer, maxBytes: number): Promise<Entries> {
    const entries: Entry[] = [];
    let bytes = 0;
    for (const [key, value] of this.#between(from.toString('latin1'), before.toString('latin1'))) {
      if (bytes >= maxBytes && entries.length > 0) return { entries, more: true };
      entries.push([Buffer.from(key, 'latin1'), Buffer.from(value, 'latin1')]);
      bytes += key.length + value.length;
    }
    return { entries, more: false };
  }

  batch(): StoreBatch {
    const changes: [key: string, value: string | undefined][] = [];
    return {
      put: (key, value) => void changes.push([key.toString('latin1'), value.toString('latin1')]),
      delete: (key) => void changes.push([key.toString('latin1'), undefined]),
      commit: async () => {
        for (const [key, value] of changes) this.#change(key, value);
      },
    };
  }

  bytes(): number {
    return 0;
  }

  async rewrite(): Promise<boolean> {
    return true;
  }

  async close(): Promise<void> {}

  #change(key: string, value: string | undefined): void {
    const prefix = key.slice(0, groupBytes);
    let group = this.#groups.get(prefix);
    if (!group) {
      group = { values: new Map(), sortedKeys: undefined };
      this.#groups.set(prefix, group);
      this.#sortedPrefixes = undefined;
    }
    const { size } = group.values;
    if (value === undefined) group.values.delete(key);
    else group.values.set(key, value);
    if (group.values.size !== size) group.sortedKeys = undefined;
  }

  *#between(from: string, before: string): Generator<[key: string, value: string]> {
    this.#sortedPrefixes ??= [...this.#groups.keys()].sort();
    for (const prefix of startingAt(this.#sortedPrefixes, from.slice(0, groupBytes))) {
      if (prefix >= before) return;
      const group = this.#groups.get(prefix)!;
      group.sortedKeys ??= [...group.values.keys()].sort();
      for (const key of startingAt(group.sortedKeys, from)) {
        if (key >= before) return;
        yield [key, group.values.get(key)!];
      }
    }
  }
}

function* startingAt(sorted: readonly string[], first: string): Generator<string> {
  let low = 0;
  for (let high = sorted.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if (sorted[middle]! < first) low = middle + 1;
    else high = middle;
  }
  for (; low < sorted.length; low++) yield sorted[low]!;
}
