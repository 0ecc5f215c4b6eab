// Reads the log back to find the rows that a copy has missed.
import { comparePositions, type Position, type RowId } from '../contract.ts';
import { type Disk, damaged } from '../disk.ts';
import { Positions } from '../positions.ts';
import { type ParsedRecord, parseRecord, RowCursor, slotOfPartition, tableOfPartition } from './record.ts';
import { listSegments, type Segment, SegmentReader } from './segment.ts';

/** About what a listed row takes in memory, besides its name. */
const rowOverheadBytes = 100;

export async function readChanges(
  disk: Disk,
  segments: readonly Segment[],
  since: ReadonlyMap<number, Position>,
  maxBytes: number,
): Promise<Map<number, RowId[]>> {
  const opened: { reader: SegmentReader; bytes: number }[] = [];
  try {
    const present = new Set(await listSegments(disk));
    const sought = new Map(since);
    let start = new Positions();
    // Back from the newest segment, to one that starts early enough for every slot.
    for (const { number, bytes } of segments.toReversed()) {
      if (sought.size === 0 || !present.has(number)) break;
      const reader = await SegmentReader.open(disk, number);
      opened.unshift({ reader, bytes });
      const header = await reader.header();
      if (!header) throw damaged(reader.path, 'has a damaged header');
      start = new Positions(header.positions);
      for (const [slot, position] of sought) if (comparePositions(start.get(slot), position) <= 0) sought.delete(slot);
    }
    if (opened.length === 0) return new Map();
    const changes = new Changes(start, since, maxBytes);
    for (const { reader, bytes } of opened)
      await reader.records(bytes, bytes, (record) => changes.apply(parseRecord(record)));
    return changes.lists();
  } finally {
    await Promise.all(opened.map(({ reader }) => reader.file.close()));
  }
}

/** Follows the slots through the log, and lists each one's rows from the moment when it stands where it is sought. */
class Changes {
  readonly #positions: Positions;
  readonly #since: Map<number, Position>;
  /** Each row is its table, as one character, and then its name. */
  readonly #listed = new Map<number, Set<string>>();
  #bytesLeft: number;

  constructor(start: Positions, since: ReadonlyMap<number, Position>, maxBytes: number) {
    this.#positions = start;
    this.#since = new Map(since);
    this.#bytesLeft = maxBytes;
    for (const slot of since.keys()) this.#startIfThere(slot);
  }

  apply(record: ParsedRecord): void {
    for (const step of record.steps) {
      this.#positions.apply(step, record);
      if (step.type === 'rows') {
        for (const row = new RowCursor(record.bytes, step.start, step.end); row.next(); ) this.#add(row);
      } else if (step.type === 'beginCopy' || step.type === 'endCopy') {
        this.#discard(step.slot);
        this.#startIfThere(step.slot);
      }
    }
    // Only now, since the rows of the record that brings a slot to the position are not changes since then.
    for (const step of record.steps) {
      if (step.type !== 'moves') continue;
      for (let at = step.start; at < step.end; at += 2) this.#startIfThere(record.bytes.readUInt16LE(at));
    }
  }

  lists(): Map<number, RowId[]> {
    const idOf = (row: string): RowId => ({ table: row.charCodeAt(0), name: row.slice(1) });
    return new Map([...this.#listed].map(([slot, rows]) => [slot, Array.from(rows, idOf)]));
  }

  #startIfThere(slot: number): void {
    const position = this.#since.get(slot);
    if (!position || this.#listed.has(slot)) return;
    if (comparePositions(this.#positions.get(slot), position) === 0) this.#listed.set(slot, new Set());
  }

  #add({ partition, bytes, nameStart, nameEnd }: RowCursor): void {
    const slot = slotOfPartition(partition);
    const rows = this.#listed.get(slot);
    if (!rows) return;
    const row = String.fromCharCode(tableOfPartition(partition)) + bytes.toString('utf8', nameStart, nameEnd);
    const { size } = rows;
    if (rows.add(row).size > size) this.#bytesLeft -= rowOverheadBytes + row.length;
    if (this.#bytesLeft >= 0) return;
    this.#discard(slot);
    this.#since.delete(slot);
  }

  #discard(slot: number): void {
    for (const row of this.#listed.get(slot) ?? []) this.#bytesLeft += rowOverheadBytes + row.length;
    this.#listed.delete(slot);
  }
}
