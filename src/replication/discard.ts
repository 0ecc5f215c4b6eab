import { comparePositions, emptyPosition, type Storage } from '../storage/contract.ts';
import { RecordDraft } from '../storage/draft.ts';

export function isEmpty(storage: Storage, slot: number): boolean {
  return comparePositions(storage.position(slot), emptyPosition) === 0;
}

/** Deletes this node's copies of the slots. */
export function discard(storage: Storage, slots: readonly number[]): void {
  if (slots.length === 0) return;
  const draft = new RecordDraft();
  for (const slot of slots) {
    draft.beginCopy(slot, true);
    draft.endCopy(slot, emptyPosition);
  }
  storage.append(draft.seal(emptyPosition));
}
