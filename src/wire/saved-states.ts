// Bringing states from a snapshot back into a live cluster. A state's own row travels in a repair. The entries of its
// collections may be any number, so they are uploaded first, under new ids, where nothing reads them until then.

/** The tables of a snapshot's rows that this takes. Part of the stored format. */
export const SavedTable = { timer: 2, state: 8, entry: 9 } as const;

export interface SavedRow {
  readonly row: Buffer;
  /** A state that was idle for too long by this time was as good as cleared. Nothing if a timer kept it. */
  readonly atMs: number | undefined;
}

export type SavedCollection = readonly [id: string, entries: number];

/** For holders of the secret only. */
export interface SavedStateCalls {
  /** All names that the unit has had, its present one first. Fails if its states cannot be restored. */
  restoredUnit(args: { slot: number; unit: string }): Promise<string[]>;
  /** For each row its collections, or `null` if it holds no state. */
  savedCollections(args: {
    slot: number;
    unit: string;
    rows: readonly SavedRow[];
  }): Promise<(SavedCollection[] | null)[]>;
  /** `call` is random, so that a late repeat cannot write to a collection that is in use by then. */
  upload(args: {
    slot: number;
    id: string;
    call: string;
    entries: readonly (readonly [name: string, value: Buffer])[];
  }): Promise<void>;
}
