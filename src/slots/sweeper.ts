import { SlotmeshError } from '../base/errors.ts';
import { sleep } from '../base/world.ts';
import type { Cell } from '../container/cell.ts';
import { hasExpired } from '../container/once.ts';
import { separator, Table } from '../container/rows.ts';
import { Staging } from '../container/staging.ts';
import { entryPrefix } from '../container/stored-collections.ts';
import type { Page, Row, RowId } from '../storage/contract.ts';
import type { ReadsParts } from './reads.ts';

/** One page per pause keeps the sweep near 1% of a core, however much there is to look through. */
const pageBytes = 64 * 1024;
const pagePauseMs = 50;
/** Most slots have nothing to sweep, and waking up costs more than finding that out. So a few share a pause. */
const slotsPerPause = 4;
const slotsPauseMs = 1000;

/**
 * Frees the disk of what no longer counts: idle states, expired idempotency keys and cleared collections. Readers
 * ignore all of these already, so the sweep can be as slow as it likes.
 */
export class Sweeper {
  readonly #parts: ReadsParts;
  #isStopped = false;

  constructor(parts: ReadsParts) {
    this.#parts = parts;
  }

  async run(): Promise<void> {
    const { around, served } = this.#parts;
    while (!this.#isStopped) {
      await sleep(around.clock, slotsPauseMs);
      for (const [index, slot] of [...served.slots].entries()) {
        if (index > 0 && index % slotsPerPause === 0) await sleep(around.clock, slotsPauseMs);
        if (this.#isStopped) return;
        try {
          await this.#sweep(slot);
        } catch (error) {
          // The slot has moved away, or storage has closed.
          if (!(error instanceof SlotmeshError)) throw error;
        }
      }
    }
  }

  stop(): void {
    this.#isStopped = true;
  }

  async #sweep(slot: number): Promise<void> {
    const { around } = this.#parts;
    const { rows, clock } = around;
    const remove = ({ table, name }: RowId): void => rows.delete(slot, table, name);

    const isExpired = ({ value }: Row): boolean => hasExpired(value, clock.wall());
    await this.#each(slot, Table.once, '', isExpired, (row) => {
      const value = rows.get(slot, row.table, row.name);
      if (value && isExpired({ ...row, value })) remove(row);
    });
    if ([...around.app.units.values()].some(({ idleMs }) => idleMs !== undefined)) {
      const isIdle = (row: Row): boolean => this.#idleCell(slot, row.name, row.value) !== undefined;
      await this.#each(slot, Table.state, '', isIdle, ({ name }) => {
        const staging = new Staging();
        this.#idleCell(slot, name, rows.get(slot, Table.state, name))?.stage(staging);
        staging.write(rows, slot);
      });
    }
    const range = { slot, tables: [Table.trash, Table.trash] as const, maxBytes: pageBytes };
    for (const row of await this.#parts.storage.scan(range, (page) => page.rows)) {
      await this.#each(slot, Table.entry, entryPrefix(row.name), () => true, remove);
      await this.#inSlot(slot, () => remove(row));
    }
  }

  /** The row's cell, if it has been idle for too long and no handler is at work on it. */
  #idleCell(slot: number, name: string, value: Buffer | undefined): Cell | undefined {
    const { around, container } = this.#parts;
    const split = name.indexOf(separator);
    const [unit, key] = [around.app.units.get(name.slice(0, split)), name.slice(split + 1)];
    if (unit?.idleMs === undefined || !value || container.mailboxes.holds(key)) return undefined;
    const cell = container.cell(unit, slot, key);
    return cell.readIfIdle(value) ? cell : undefined;
  }

  /** Goes through the rows whose names start with `prefix`, and acts within a batch on those that are `chosen`. */
  async #each(
    slot: number,
    table: number,
    prefix: string,
    chosen: (row: Row) => boolean,
    act: (row: Row) => void,
  ): Promise<void> {
    const { storage, served, around } = this.#parts;
    let after: RowId | undefined = prefix ? { table, name: prefix.slice(0, -1) } : undefined;
    do {
      served.require(slot);
      const { rows, next }: Page = await storage.scan(
        { slot, tables: [table, table], after, maxBytes: pageBytes },
        (it) => it,
      );
      const found = rows.filter((row) => row.name.startsWith(prefix) && chosen(row));
      if (found.length > 0) await this.#inSlot(slot, () => found.forEach(act));
      after = next?.name.startsWith(prefix) ? next : undefined;
      // Only looking is paced. Deleting has to keep up with whatever wrote the rows.
      if (after && found.length < rows.length / 2) await sleep(around.clock, pagePauseMs);
    } while (after);
  }

  #inSlot(slot: number, task: () => void): Promise<void> {
    return this.#parts.batches.run(() => {
      this.#parts.served.require(slot);
      task();
    });
  }
}
