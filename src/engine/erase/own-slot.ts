// What a key's own slot holds of it.
import { unit as declareUnit } from '../../app/unit.ts';
import { recordOf, type StoredRun } from '../../app/workflows/stored-run.ts';
import { decode } from '../../base/codec.ts';
import type { RowId } from '../../storage/contract.ts';
import type { ErasedCounts } from '../../wire/erasure.ts';
import { timerRowsOf } from '../admin/key-timers.ts';
import type { RepairsParts } from '../admin/repairs.ts';
import { walkRows, writeInSlot } from '../admin/row-walks.ts';
import type { Batch } from '../batch.ts';
import { KeyedState } from '../execute/keyed-state.ts';
import type { Outcomes } from '../execute/outcomes.ts';
import type { RunningTurns } from '../execute/running.ts';
import { Staging } from '../execute/staging.ts';
import { isLetterOf } from '../tables/dead-letters.ts';
import { eventOfIdRow } from '../tables/idempotency.ts';
import { separator, Table } from '../tables/rows.ts';
import { type Timers, unitOfTimer } from '../tables/timers.ts';
import type { Fences } from './fences.ts';
import type { Scope } from './scope.ts';

export interface OwnSlotParts extends RepairsParts {
  readonly timers: Timers;
  readonly running: RunningTurns;
  readonly fences: Fences;
  readonly outcomes: Outcomes;
}

export interface Erasure {
  readonly slot: number;
  readonly key: string;
  readonly scope: Scope;
  readonly counts: ErasedCounts;
}

/** Reads the states of a unit that the app no longer has, or that no longer keeps any. */
const standIn = declareUnit('gone', { state: () => null });

/** Call it as the key's fence goes up. No handler or back-off is waited for. */
export function eraseMail(parts: OwnSlotParts, batch: Batch, { slot, key, scope, counts }: Erasure): void {
  const { mailboxes, running, fences } = parts;
  const drop = (): boolean => {
    counts.events++;
    return false;
  };
  // Nobody waits for a tick, so there is nobody to tell.
  for (const ticks of mailboxes.ofSchedules(slot, (timer) => scope.hasTimer(timer, key))) {
    mailboxes.sift(batch, ticks, () => true, drop);
  }
  for (const mailbox of mailboxes.of(slot, key)) {
    mailboxes.sift(
      batch,
      mailbox,
      ({ event, setter }) => (setter === undefined ? scope.touches(event) : scope.has(setter)),
      (task) => !fences.erases(batch, task),
    );
  }
  running.dropErased(slot);
}

/** With their timers. Call it while the key's fence is up, so that nothing is added to what it has looked through. */
export async function eraseStates(parts: OwnSlotParts, { slot, key, scope, counts }: Erasure): Promise<void> {
  const { timers } = parts;
  const units = (await unitsWithStates(parts, slot)).filter((unit) => scope.has(unit));
  const timerRows = (await timerRowsOf(parts, slot, key)).filter((name) => scope.has(unitOfTimer(name)));
  await writeInSlot(parts, slot, (batch) => {
    for (const name of timerRows) {
      timers.cancel(batch, name);
      batch.splitIfLarge(slot);
    }
    counts.timers += timerRows.length;
    for (const unit of units) if (eraseState(parts, batch, slot, unit, key)) counts.states++;
  });
}

/** Dead letters and idempotency keys. Call it while the key's fence is up. */
export async function eraseOutcomes(parts: OwnSlotParts, { slot, key, scope, counts }: Erasure): Promise<void> {
  const { deadLetters, idempotency } = parts;
  await walkRows(
    parts,
    { slot, table: Table.letter },
    (row) => isLetterOf(row, key),
    (batch, { name }) => {
      if (deadLetters.erase(batch, slot, name, scope)) counts.deadLetters++;
    },
  );
  await walkRows(
    parts,
    { slot, table: Table.once },
    ({ name }) => {
      const event = eventOfIdRow(name, key);
      return event !== undefined && scope.touches(event);
    },
    (batch, { name }) => {
      if (idempotency.erase(batch, slot, name)) counts.replies++;
    },
  );
}

/** An interrupted restore leaves entries that do not say whose they are. One that is under way fails, and says so. */
export function abandonUploads(parts: OwnSlotParts, slot: number): Promise<void> {
  return walkRows(
    parts,
    { slot, table: Table.trash },
    ({ value }) => value.length > 0,
    (batch, { name }) => {
      if (parts.rows.get(slot, Table.trash, name)) batch.put(slot, Table.trash, name, Buffer.of());
    },
  );
}

function eraseState(parts: OwnSlotParts, batch: Batch, slot: number, name: string, key: string): boolean {
  const unit = parts.code.app.units.get(name);
  const keyed = new KeyedState(unit?.state ? unit : { ...standIn, name }, slot, key, parts);
  if (!parts.rows.get(slot, Table.state, keyed.name)) return false;
  const staging = new Staging();
  const state = keyed.readToReplace();
  const waiters = unit?.isWorkflow && state ? recordOf(state as StoredRun).waiters : [];
  for (const waiter of waiters) parts.outcomes.runs.eraseWaiter(batch, slot, decode(waiter));
  keyed.clear();
  keyed.stage(staging);
  staging.write(batch, slot);
  return true;
}

/** Reads one row of each. */
async function unitsWithStates({ storage }: OwnSlotParts, slot: number): Promise<string[]> {
  const units: string[] = [];
  for (let after: RowId | undefined; ; ) {
    const range = { slot, tables: [Table.state, Table.state] as const, after, maxBytes: 1 };
    const { rows, next } = await storage.scan(range, (page) => page);
    if (!rows[0] && !next) return units;
    const unit = rows[0]?.name.slice(0, rows[0].name.indexOf(separator));
    if (unit !== undefined) units.push(unit);
    // The character after the separator, which no name holds.
    after = unit === undefined ? next : { table: Table.state, name: `${unit}\x01` };
  }
}
