import { emptyPosition, type Position, type RowId, type Storage } from '../storage/contract.ts';
import { RecordBuilder } from '../storage/log/write-batch.ts';
import type { ReplicationStream } from './stream.ts';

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
  readonly #stream: ReplicationStream;
  readonly #writeBatch = new RecordBuilder();

  constructor(storage: Storage, stream: ReplicationStream) {
    this.#storage = storage;
    this.#stream = stream;
  }

  /** The stream must stream the slots from this call on. Resolves when they are level, or the stream has closed. */
  async run(theirs: ReadonlyMap<number, Position>): Promise<{ fromLog: number }> {
    const slots = [...theirs.keys()];
    this.#begin(slots, false);
    const changed = await this.#storage.changedSince(new Map([...theirs].filter(([, { epoch }]) => epoch > 0)));
    const whole = slots.filter((slot) => !changed.has(slot));
    if (whole.length > 0) this.#begin(whole, true);

    const copyNext = async (): Promise<void> => {
      for (let slot = slots.pop(); slot !== undefined && !this.#stream.isClosed; slot = slots.pop()) {
        const rows = changed.get(slot);
        await (rows ? this.#sendChanged(slot, rows) : this.#sendAll(slot));
        this.#writeBatch.endCopy(slot, this.#storage.position(slot));
        this.#ship();
      }
    };
    await Promise.all(Array.from({ length: slotsAtOnce }, copyNext));
    await this.#stream.flushed();
    return { fromLog: changed.size };
  }

  #begin(slots: readonly number[], wipe: boolean): void {
    const writeBatch = this.#writeBatch;
    for (const slot of slots) writeBatch.beginCopy(slot, wipe);
    // Dedup records below a low watermark are gone, so a copy without the low watermarks would take old events for new.
    for (const [sender, lowWatermark] of this.#storage.lowWatermarks()) writeBatch.lowWatermark(sender, lowWatermark);
    for (const note of this.#storage.notes(new Set(slots))) {
      writeBatch.copyNote(note);
      if (writeBatch.length > notesBytes) this.#ship();
    }
    this.#ship();
  }

  async #sendAll(slot: number): Promise<void> {
    let after: RowId | undefined;
    do {
      after = await this.#storage.scan({ slot, after, maxBytes: pageBytes }, ({ rows, next }) => {
        for (const { table, name, value } of rows) this.#writeBatch.put(slot, table, name, value, 0, value.length);
        this.#ship();
        return next;
      });
      await this.#stream.flushed();
    } while (after && !this.#stream.isClosed);
  }

  async #sendChanged(slot: number, rows: readonly RowId[]): Promise<void> {
    for (const [index, { table, name }] of rows.entries()) {
      const value = this.#storage.get(slot, table, name);
      if (value) this.#writeBatch.put(slot, table, name, value, 0, value.length);
      else this.#writeBatch.delete(slot, table, name);
      if (this.#writeBatch.length < pageBytes && index < rows.length - 1) continue;
      this.#ship();
      await this.#stream.flushed();
      if (this.#stream.isClosed) return;
    }
  }

  /** A slot that is being copied takes its position from `endCopy`, not from the record. */
  #ship(): void {
    if (this.#writeBatch.length > 0) this.#stream.send(this.#writeBatch.seal(emptyPosition));
  }
}
