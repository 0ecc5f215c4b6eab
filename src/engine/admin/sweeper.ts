import { SlotmeshError } from '../../base/errors.ts';
import { earliestWall, sleep } from '../../base/world.ts';
import type { Row, RowId } from '../../storage/contract.ts';
import type { Batch } from '../batch.ts';
import { KeyedState } from '../execute/keyed-state.ts';
import { Staging } from '../execute/staging.ts';
import { gatewayLeases } from '../sessions/gateway-lease.ts';
import { hasSessionsRow } from '../sessions/routes.ts';
import { sessions } from '../sessions/state.ts';
import { hasExpired } from '../tables/idempotency.ts';
import { separator, Table } from '../tables/rows.ts';
import type { ReadsParts } from './reads.ts';
import { emptyTrash, walkRows } from './row-walks.ts';

/** One page per pause keeps the sweep near 1% of a core, however much there is to look through. */
const pagePauseMs = 50;
/** Most slots have nothing to sweep, and waking up costs more than finding that out. So a few share a pause. */
const slotsPerPause = 4;
const slotsPauseMs = 1000;

const ownUnits = new Map([sessions, gatewayLeases].map((unit) => [unit.name, unit]));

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
    await walkRows(this.#parts, { slot, table: Table.once, pauseMs: pagePauseMs }, isExpired, (batch, row) => {
      const value = rows.get(slot, row.table, row.name);
      if (value && isExpired({ ...row, value })) remove(batch, row);
    });
    const hasIdleUnits = [...code.app.units.values()].some(({ idleMs }) => idleMs !== undefined);
    if (hasIdleUnits || rows.get(slot, Table.slot, hasSessionsRow(slot))) {
      const isIdle = (row: Row): boolean => this.#idleState(slot, row.name, row.value) !== undefined;
      const walk = { slot, table: Table.state, prefix: hasIdleUnits ? '' : '$', pauseMs: pagePauseMs };
      await walkRows(this.#parts, walk, isIdle, (batch, { name }) => {
        const staging = new Staging();
        this.#idleState(slot, name, rows.get(slot, Table.state, name))?.stage(staging);
        staging.write(batch, slot);
      });
    }
    await emptyTrash(this.#parts, slot);
  }

  /** The row's state, if it has been idle for too long and no handler is at work on it. */
  #idleState(slot: number, name: string, value: Buffer | undefined): KeyedState | undefined {
    const { code, mailboxes } = this.#parts;
    const split = name.indexOf(separator);
    const [unitName, key] = [name.slice(0, split), name.slice(split + 1)];
    const unit = code.app.units.get(unitName) ?? ownUnits.get(unitName);
    if (unit?.idleMs === undefined || !value || mailboxes.holds(slot, key)) return undefined;
    const state = new KeyedState(unit, slot, key, this.#parts);
    return state.readIfIdle(value) ? state : undefined;
  }
}
