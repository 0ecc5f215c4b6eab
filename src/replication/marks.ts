// A folder that was copied while its node ran, as by a snapshot of the disk, looks like one that a crash left. So each
// record says how far its owner's log has got, and the backups can tell when that log later falls short.
import type { OwnWriteBatch, Storage } from '../storage/contract.ts';

/** Batch numbers, by the incarnation that wrote them. */
export type Marks = ReadonlyMap<string, number>;

export interface LogMarks {
  /** The last batches in this node's own log. */
  readonly written: Marks;
  /** Batches that other nodes are known to have synced. */
  readonly witnessed: Marks;
}

// Both are kept as low watermarks, which only rise, and go with every record and copy.
const writtenPrefix = (copy: string): string => `w${copy}.`;
const syncedPrefix = 's';

/** Returns what adds an incarnation's marks to one of its records. */
export function marker(
  copy: string,
  incarnation: string,
): (writeBatch: OwnWriteBatch, batch: number, synced: number) => void {
  const [writtenName, syncedName] = [writtenPrefix(copy) + incarnation, syncedPrefix + incarnation];
  return (writeBatch, batch, synced) => {
    writeBatch.lowWatermark(writtenName, batch);
    if (synced > 0) writeBatch.lowWatermark(syncedName, synced);
  };
}

export function marksIn(storage: Storage): LogMarks {
  const lowWatermarks = [...storage.lowWatermarks()];
  const under = (prefix: string): Marks =>
    new Map(
      lowWatermarks.flatMap(([name, batch]) => (name.startsWith(prefix) ? [[name.slice(prefix.length), batch]] : [])),
    );
  return { written: under(writtenPrefix(storage.copy)), witnessed: under(syncedPrefix) };
}

export function witnessedOf(storage: Storage, incarnation: string): number {
  return storage.lowWatermark(syncedPrefix + incarnation);
}
