import type { App } from '../../app/app.ts';
import { recurrenceOf } from '../../app/cron.ts';
import { storedName } from '../../app/renames.ts';
import { slotOf } from '../../base/hash.ts';
import type { Clock } from '../../base/world.ts';
import { Writer } from '../../base/writer.ts';
import type { RowId } from '../../storage/contract.ts';
import type { Batch } from '../batch.ts';
import type { Code } from '../code.ts';
import type { Served } from '../served.ts';
import { separator, Table } from './rows.ts';
import { writeFiring } from './timer-row.ts';
import { type Timers, timerName } from './timers.ts';

/** In place of a unit. The key is the schedule's name. */
const prefix = `$schedules${separator}`;

/** Such a row follows from the app alone, so it is no data that a deploy could strand or a restore overwrite. */
export function isAppSchedule({ table, name }: RowId): boolean {
  return table === Table.timer && name.startsWith(prefix);
}

export interface AppSchedulesParts {
  readonly clock: Clock;
  readonly code: Code;
  readonly served: Served;
  readonly timers: Timers;
  readonly slotCount: number;
}

/** Keeps a timer for each of the app's schedules, in the slot of its name, and none for those that it has dropped. */
export class AppSchedules {
  readonly #parts: AppSchedulesParts;
  /** The slots of the timers that are known here. */
  readonly #slots = new Map<string, number>();
  /** The app that they agree with, unless slots have arrived since. */
  #app: App | undefined;

  constructor(parts: AppSchedulesParts) {
    this.#parts = parts;
  }

  adopt(slot: number, rows: readonly RowId[]): void {
    for (const row of rows) if (isAppSchedule(row)) this.#slots.set(row.name, slot);
    this.#app = undefined;
  }

  startBatch(batch: Batch): void {
    const { clock, code, served, timers, slotCount } = this.#parts;
    if (this.#app === code.app || code.isMissing) return;
    this.#app = code.app;
    const dropped = new Map(this.#slots);
    this.#slots.clear();
    for (const { name, cron, timeZone, event, payload } of code.app.schedules.values()) {
      const [slot, row] = [slotOf(name, slotCount), timerName(prefix + name, 'tick')];
      if (!served.has(slot)) continue;
      const [recurrence, firing] = [recurrenceOf({ cron, timeZone }), new Writer()];
      writeFiring(firing, storedName(code.app.routes, event.name), payload, recurrence);
      timers.schedule(batch, slot, row, { recurrence, firstMs: recurrence.next(clock.wall()) }, firing.view());
      this.#slots.set(row, slot);
      dropped.delete(row);
    }
    for (const row of dropped.keys()) timers.cancel(batch, row);
  }
}
