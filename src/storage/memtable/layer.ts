import { partitionOf, slotOfPartition, tableOfPartition } from '../log/record.ts';
import type { MemtablePartition } from './partition.ts';

/** Partitions by their ids. Their rows hide those of the same names in lower layers and in the store. */
export class Layer {
  /** Slots whose rows below this layer no longer count. */
  readonly wiped = new Set<number>();
  /** The memory that its partitions are charged for, and what they take of that themselves. */
  bytes = 0;
  heldBytes = 0;
  /** By table, then by slot. */
  readonly #partitions = new Array<(MemtablePartition | undefined)[] | undefined>(256).fill(undefined);
  readonly #tables: number[] = [];

  get(id: number): MemtablePartition | undefined {
    const bySlot = this.#partitions[tableOfPartition(id)];
    const slot = slotOfPartition(id);
    return bySlot !== undefined && slot < bySlot.length ? bySlot[slot] : undefined;
  }

  set(id: number, partition: MemtablePartition | undefined): void {
    this.bytes += (partition?.bytes ?? 0) - (this.get(id)?.bytes ?? 0);
    this.heldBytes += (partition?.heldBytes ?? 0) - (this.get(id)?.heldBytes ?? 0);
    const table = tableOfPartition(id);
    if (!this.#partitions[table]) this.#tables.push(table);
    this.#partitions[table] ??= [];
    const bySlot = this.#partitions[table];
    // Filled in order, so that the array stays dense and quick to index.
    while (bySlot.length < slotOfPartition(id)) bySlot.push(undefined);
    bySlot[slotOfPartition(id)] = partition;
  }

  tables(slot: number): number[] {
    return this.#tables.filter((table) => this.get(partitionOf(slot, table)));
  }

  /** A layer with these slots' partitions, which are shared and not copied. */
  copy(slots: ReadonlySet<number>): Layer {
    const copy = new Layer();
    for (const slot of this.wiped) copy.wiped.add(slot);
    for (const [id, partition] of this.partitions()) if (slots.has(slotOfPartition(id))) copy.set(id, partition);
    return copy;
  }

  /** In rising order of id. */
  partitions(): [id: number, partition: MemtablePartition][] {
    const found: [number, MemtablePartition][] = [];
    for (const table of this.#tables) {
      for (const [slot, partition] of this.#partitions[table]!.entries())
        if (partition) found.push([partitionOf(slot, table), partition]);
    }
    return found.sort(([a], [b]) => a - b);
  }
}
