import type { Cancel, Clock } from '../base/world.ts';
import type { StorageSizes } from './sizes.ts';

/** A purge writes all that is live, so it waits until deletions are worth this share of that. */
const freedShareMin = 1 / 4;
/** A node is calm while it logs less than this, 100 kB a second. */
const calmBytesPerMs = 100;
/** A node that is never calm purges after this many looks. */
const busyLooksMax = 60;

export interface ReclaimingParts {
  readonly clock: Clock;
  readonly sizes: Pick<StorageSizes, 'reclaimBytes' | 'reclaimLookMs'>;
  /** About what the rows took that were deleted since the last purge. */
  freedBytes(): number;
  /** In memory and in the store. */
  heldBytes(): number;
  /** Never rejects. */
  purge(): Promise<unknown>;
}

/**
 * Decides when to win back the disk of deleted rows. By themselves they stay in the log, in checkpoints and in LevelDB's
 * tables until later writes push them out, which on a quiet node is never.
 */
export class Reclaiming {
  readonly #parts: ReclaimingParts;
  #loggedBytes = 0;
  #busyLooks = 0;
  #cancelLook: Cancel | undefined;
  #isClosed = false;

  constructor(parts: ReclaimingParts) {
    this.#parts = parts;
  }

  /** Call it after each record, and once at the start. */
  logged(bytes: number): void {
    const { clock, sizes } = this.#parts;
    this.#loggedBytes += bytes;
    if (this.#cancelLook || this.#isClosed || sizes.reclaimBytes === Infinity) return;
    this.#loggedBytes = 0;
    this.#cancelLook = clock.after(sizes.reclaimLookMs, () => void this.#look());
  }

  close(): void {
    this.#isClosed = true;
    this.#cancelLook?.();
  }

  async #look(): Promise<void> {
    const { sizes, freedBytes, heldBytes, purge } = this.#parts;
    const isWorthIt = freedBytes() >= Math.max(sizes.reclaimBytes, freedShareMin * heldBytes());
    const isCalm = this.#loggedBytes < calmBytesPerMs * sizes.reclaimLookMs;
    if (isWorthIt && (isCalm || ++this.#busyLooks >= busyLooksMax)) {
      this.#busyLooks = 0;
      await purge();
    }
    this.#cancelLook = undefined;
    if (isWorthIt) this.logged(0);
  }
}
