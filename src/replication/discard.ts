import { comparePositions, emptyPosition, type Storage } from '../storage/contract.ts';
import { RecordBuilder } from '../storage/log/write-batch.ts';

export function isEmpty(storage: Storage, slot: number): boolean {
  return comparePositions(storage.position(slot), emptyPosition) === 0;
}

/** Deletes this node's copies of the slots. */
export function discard(storage: Storage, slots: readonly number[]): void {
  if (slots.length === 0) return;
  const writeBatch = new RecordBuilder();
  for (const slot of slots) {
    writeBatch.beginCopy(slot, true);
    writeBatch.endCopy(slot, emptyPosition);
  }
  storage.append(writeBatch.seal(emptyPosition));
}
