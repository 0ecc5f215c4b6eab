import type { Notes } from './notes.ts';
import { Positions } from './positions.ts';
import type { ParsedRecord } from './record.ts';
import type { Rows } from './rows.ts';

/** What the records add up to. Appending and recovery change it in the same way. */
export class Contents {
  readonly rows: Rows;
  readonly notes: Notes;
  positions = new Positions();

  constructor(rows: Rows, notes: Notes) {
    this.rows = rows;
    this.notes = notes;
  }

  apply(record: ParsedRecord, nowMs: number, areRowsEntered = false): void {
    const { rows, notes } = this;
    notes.startRecord(nowMs);
    for (const [index, step] of record.steps.entries()) {
      this.positions.apply(step, record);
      switch (step.type) {
        case 'rows': {
          if (areRowsEntered) break;
          // A draft lists the slots of its rows right after them.
          const moves = record.steps[index + 1];
          const slots = moves?.type === 'moves' ? record.bytes.subarray(moves.start, moves.end) : Buffer.alloc(0);
          rows.enterLater(record.bytes.subarray(step.start, step.end), slots);
          break;
        }
        case 'notes':
          notes.add(step.block);
          break;
        case 'floor':
          notes.raiseFloor(step.sender, step.number);
          break;
        case 'dropOutbox':
          notes.dropOutbox(step.slot, step.sender, step.last);
          break;
        case 'beginCopy':
          notes.dropSlot(step.slot);
          if (step.wipe) rows.wipe(step.slot);
      }
    }
  }
}
