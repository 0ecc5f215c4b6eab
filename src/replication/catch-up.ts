import { emptyPosition, type Position, type RowId, type Storage } from '../storage/contract.ts';
import { RecordDraft } from '../storage/draft.ts';
import type { Mirror } from './mirror.ts';

/**
 * Slots copied side by side, and what each sends before it waits for the backup. Together they bound the delay that a
 * copy adds to the commits on the same link.
 */
const slotsAtOnce = 8;
const pageBytes = 32 * 1024;
const notesBytes = 1024 * 1024;

/**
 * Brings another node's copies of some slots level with the owner's, while the owner goes on writing them. Serves
 * moves, new backups, repair and restarts alike.
 *
 * New records flow to the backup from the start. Each row that it lacks is read and sent in one step, in the same
 * stream, so whatever arrives last is the latest.
 */
export class CatchUp {
  readonly #storage: Storage;
  readonly #mirror: Mirror;
  readonly #draft = new RecordDraft();

  constructor(storage: Storage, mirror: Mirror) {
    this.#storage = storage;
    this.#mirror = mirror;
  }

  /** The mirror must stream the slots from this call on. Resolves when they are level, or the mirror has closed. */
  async run(theirs: ReadonlyMap<number, Position>): Promise<{ fromLog: number }> {
    const slots = [...theirs.keys()];
    this.#begin(slots, false);
    const changed = await this.#storage.changedSince(new Map([...theirs].filter(([, { epoch }]) => epoch > 0)));
    const whole = slots.filter((slot) => !changed.has(slot));
    if (whole.length > 0) this.#begin(whole, true);

    const copyNext = async (): Promise<void> => {
      for (let slot = slots.pop(); slot !== undefined && !this.#mirror.isClosed; slot = slots.pop()) {
        const rows = changed.get(slot);
        await (rows ? this.#sendChanged(slot, rows) : this.#sendAll(slot));
        this.#draft.endCopy(slot, this.#storage.position(slot));
        this.#ship();
      }
    };
    await Promise.all(Array.from({ length: slotsAtOnce }, copyNext));
    await this.#mirror.flushed();
    return { fromLog: changed.size };
  }

  #begin(slots: readonly number[], wipe: boolean): void {
    const draft = this.#draft;
    for (const slot of slots) draft.beginCopy(slot, wipe);
    // Receipts below a floor are gone, so a copy without the floors would take old events for new.
    for (const [sender, floor] of this.#storage.floors()) draft.floor(sender, floor);
    for (const note of this.#storage.notes(new Set(slots))) {
      draft.copyNote(note);
      if (draft.length > notesBytes) this.#ship();
    }
    this.#ship();
  }

  async #sendAll(slot: number): Promise<void> {
    let after: RowId | undefined;
    do {
      after = await this.#storage.scan({ slot, after, maxBytes: pageBytes }, ({ rows, next }) => {
        for (const { table, name, value } of rows) this.#draft.put(slot, table, name, value, 0, value.length);
        this.#ship();
        return next;
      });
      await this.#mirror.flushed();
    } while (after && !this.#mirror.isClosed);
  }

  async #sendChanged(slot: number, rows: readonly RowId[]): Promise<void> {
    for (const [index, { table, name }] of rows.entries()) {
      const value = this.#storage.get(slot, table, name);
      if (value) this.#draft.put(slot, table, name, value, 0, value.length);
      else this.#draft.delete(slot, table, name);
      if (this.#draft.length < pageBytes && index < rows.length - 1) continue;
      this.#ship();
      await this.#mirror.flushed();
      if (this.#mirror.isClosed) return;
    }
  }

  /** A slot that is being copied takes its position from `endCopy`, not from the record. */
  #ship(): void {
    if (this.#draft.length > 0) this.#mirror.send(this.#draft.seal(emptyPosition));
  }
}
