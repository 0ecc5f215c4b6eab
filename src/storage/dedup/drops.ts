import type { NoteBlock, NoteCursor } from './note-block.ts';

/** Outbox notes up to `last`, in blocks with ids below `before`. */
interface OutboxDrop {
  readonly before: number;
  readonly last: number;
}

/**
 * Notes that were dropped out of the middle of their blocks. Cutting them out at once would read every block for
 * every slot, so they are only hidden here until a checkpoint cuts them all in one pass.
 */
export class Drops {
  /** For each slot, the id of the first block that counts. */
  readonly #slots = new Map<number, number>();
  readonly #outboxes = new Map<string, Map<number, OutboxDrop[]>>();

  dropSlot(slot: number, before: number): void {
    this.#slots.set(slot, before);
  }

  dropOutbox(slot: number, sender: string, last: number, before: number): void {
    const bySlot = this.#outboxes.get(sender) ?? new Map<number, OutboxDrop[]>();
    const further = bySlot.get(slot)?.filter((drop) => drop.last > last) ?? [];
    this.#outboxes.set(sender, bySlot.set(slot, [...further, { before, last }]));
  }

  mayHide({ kind, sender }: NoteBlock): boolean {
    return this.#slots.size > 0 || (kind === 'outbox' && this.#outboxes.has(sender));
  }

  hides(id: number, { kind, sender }: NoteBlock, { slot, number }: NoteCursor): boolean {
    if (id < (this.#slots.get(slot) ?? 0)) return true;
    const drops = kind === 'outbox' ? this.#outboxes.get(sender)?.get(slot) : undefined;
    return drops?.some(({ before, last }) => id < before && number <= last) ?? false;
  }
}
