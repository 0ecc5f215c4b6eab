// A folder that was copied while its node ran, as by a snapshot of the disk, looks like one that a crash left. So each
// record says how far its owner's log has got, and the backups can tell when that log later falls short.
// It also says how far its backups have acknowledged, so that the owner can tell the same of their logs.
import type { OwnWriteBatch, Storage } from '../storage/contract.ts';

/** Batch numbers, by the incarnation that wrote them. */
export type Marks = ReadonlyMap<string, number>;

export interface LogMarks {
  /** The last batches in this node's own log. */
  readonly written: Marks;
  /** The last batches in it of other owners. */
  readonly backedUp: Marks;
  /** Batches that other nodes are known to have synced: their own, and under `keptBy`, those of an owner. */
  readonly witnessed: Marks;
}

// Both are kept as low watermarks, which only rise, and go with every record and copy.
const anyWrittenPrefix = 'w';
const writtenPrefix = (copy: string): string => `${anyWrittenPrefix}${copy}.`;
const syncedPrefix = 's';

/** Names what one incarnation has synced as a backup of another. */
export const keptBy = (backup: string, owner: string): string => `${backup}.${owner}`;

/** The low watermark in which an owner keeps the last of its batches that a backup has acknowledged. */
export const keptMark = (backup: string, owner: string): string => syncedPrefix + keptBy(backup, owner);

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
  const backedUp = new Map([...under(anyWrittenPrefix)].map(([name, batch]) => [name.split('.').at(-1)!, batch]));
  return { written: under(writtenPrefix(storage.copy)), backedUp, witnessed: under(syncedPrefix) };
}

export function witnessedOf(storage: Storage, incarnation: string): number {
  return storage.lowWatermark(syncedPrefix + incarnation);
}
