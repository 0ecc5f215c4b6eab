import { SlotmeshError } from '../../base/errors.ts';
import { earliestWall, sleep } from '../../base/world.ts';
import type { Page, Row, RowId } from '../../storage/contract.ts';
import type { Batch } from '../batch.ts';
import { KeyedState } from '../execute/keyed-state.ts';
import { Staging } from '../execute/staging.ts';
import { entryPrefix } from '../execute/stored-collections.ts';
import { hasExpired } from '../tables/idempotency.ts';
import { separator, Table } from '../tables/rows.ts';
import { uploadedEntries } from '../tables/uploads.ts';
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
    const { clock, served } = this.#parts;
    while (!this.#isStopped) {
      await sleep(clock, slotsPauseMs);
      for (const [index, slot] of [...served.slots].entries()) {
        if (index > 0 && index % slotsPerPause === 0) await sleep(clock, slotsPauseMs);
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
    const { rows, clock, code } = this.#parts;
    const remove = (batch: Batch, { table, name }: RowId): void => batch.delete(slot, table, name);

    const isExpired = ({ value }: Row): boolean => hasExpired(value, earliestWall(clock));
    await this.#each(slot, Table.once, '', isExpired, (batch, row) => {
      const value = rows.get(slot, row.table, row.name);
      if (value && isExpired({ ...row, value })) remove(batch, row);
    });
    if ([...code.app.units.values()].some(({ idleMs }) => idleMs !== undefined)) {
      const isIdle = (row: Row): boolean => this.#idleState(slot, row.name, row.value) !== undefined;
      await this.#each(slot, Table.state, '', isIdle, (batch, { name }) => {
        const staging = new Staging();
        this.#idleState(slot, name, rows.get(slot, Table.state, name))?.stage(staging);
        staging.write(batch, slot);
      });
    }
    const range = { slot, tables: [Table.trash, Table.trash] as const, maxBytes: pageBytes };
    for (const row of await this.#parts.storage.scan(range, (page) => page.rows)) {
      if (uploadedEntries(row.value, earliestWall(clock)) !== undefined) continue;
      await this.#each(slot, Table.entry, entryPrefix(row.name), () => true, remove);
      await this.#inSlot(slot, (batch) => remove(batch, row));
    }
  }

  /** The row's state, if it has been idle for too long and no handler is at work on it. */
  #idleState(slot: number, name: string, value: Buffer | undefined): KeyedState | undefined {
    const { code, mailboxes } = this.#parts;
    const split = name.indexOf(separator);
    const [unit, key] = [code.app.units.get(name.slice(0, split)), name.slice(split + 1)];
    if (unit?.idleMs === undefined || !value || mailboxes.holds(slot, key)) return undefined;
    const state = new KeyedState(unit, slot, key, this.#parts);
    return state.readIfIdle(value) ? state : undefined;
  }

  /** Goes through the rows whose names start with `prefix`, and acts within a batch on those that are `chosen`. */
  async #each(
    slot: number,
    table: number,
    prefix: string,
    chosen: (row: Row) => boolean,
    act: (batch: Batch, row: Row) => void,
  ): Promise<void> {
    const { storage, served, clock } = this.#parts;
    let after: RowId | undefined = prefix ? { table, name: prefix.slice(0, -1) } : undefined;
    do {
      served.require(slot);
      const { rows, next }: Page = await storage.scan(
        { slot, tables: [table, table], after, maxBytes: pageBytes },
        (it) => it,
      );
      const found = rows.filter((row) => row.name.startsWith(prefix) && chosen(row));
      const actOnAll = (batch: Batch): void => {
        for (const row of found) act(batch, row);
      };
      if (found.length > 0) await this.#inSlot(slot, actOnAll);
      after = next?.name.startsWith(prefix) ? next : undefined;
      // Only looking is paced. Deleting has to keep up with whatever wrote the rows.
      if (after && found.length < rows.length / 2) await sleep(clock, pagePauseMs);
    } while (after);
  }

  #inSlot(slot: number, task: (batch: Batch) => void): Promise<void> {
    return this.#parts.loop.write((batch) => {
      this.#parts.served.require(slot);
      task(batch);
    });
  }
}
