import type { Notes } from './dedup/notes.ts';
import type { LayeredRows } from './layered-rows.ts';
import type { ParsedRecord } from './log/record.ts';
import { Positions } from './positions.ts';

/** What the records add up to. Appending and recovery change it in the same way. */
export class Contents {
  readonly rows: LayeredRows;
  readonly notes: Notes;
  positions = new Positions();

  constructor(rows: LayeredRows, notes: Notes) {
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
          // A write batch lists the slots of its rows right after them.
          const moves = record.steps[index + 1];
          const slots = moves?.type === 'moves' ? record.bytes.subarray(moves.start, moves.end) : Buffer.alloc(0);
          rows.enterLater(record.bytes.subarray(step.start, step.end), slots);
          break;
        }
        case 'notes':
          notes.add(step.block);
          break;
        case 'lowWatermark':
          notes.raiseLowWatermark(step.sender, step.number);
          break;
        case 'dropOutbox':
          notes.dropOutbox(step.slot, step.sender, step.last);
          break;
        case 'redactNotes':
          notes.redact(step.ending);
          break;
        case 'beginCopy':
          notes.dropSlot(step.slot);
          if (step.wipe) rows.wipe(step.slot);
      }
    }
  }
}
