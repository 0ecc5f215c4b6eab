import { decode, encode } from '../../base/codec.ts';
import { comparePositions, isClientSender, type Note, senderKeepMs } from '../contract.ts';
import type { Store } from '../disk.ts';
import type { Slices } from '../slices.ts';
import { noteKey, noteKeys, pagesOf } from '../store/store-keys.ts';
import { Drops } from './drops.ts';
import { emptyNotes, filterBlock, type NoteBlock, NoteCursor } from './note-block.ts';

/** What a checkpoint says of notes, beside the blocks themselves. */
export interface SavedNotes {
  readonly nextId: number;
  /** The senders' low watermarks. The field's name is part of the stored format. */
  readonly floors: ReadonlyMap<string, number>;
}

interface Held {
  /** Rises in the order of arrival. */
  readonly id: number;
  /** Shared by the blocks of one record, and rising too. */
  readonly record: number;
  /** Nothing once all its notes were cut out. */
  block: NoteBlock | undefined;
}

interface Sender {
  lowWatermark: number;
  highestDedupRecord: number;
  heardMs: number;
  receipt: Held[];
  outbox: Held[];
}

/** Every sender's low watermark and notes. All are in memory; a checkpoint writes each block once. */
export class Notes {
  readonly #senders = new Map<string, Sender>();
  #nextId = 1;
  #record = 1;
  #nowMs: number;
  #drops = new Drops();
  /** Those that the running checkpoint is cutting out. */
  #frozenDrops = new Drops();
  /** What the store holds under each id. */
  readonly #stored = new Map<number, NoteBlock | undefined>();

  constructor(nowMs: number) {
    this.#nowMs = nowMs;
  }

  async load(store: Store, { nextId, floors }: SavedNotes): Promise<void> {
    this.#nextId = nextId;
    for (const [sender, lowWatermark] of floors) this.raiseLowWatermark(sender, lowWatermark);
    for await (const entries of pagesOf(store, ...noteKeys)) {
      for (const [, value] of entries) {
        const held = decode<Held>(value);
        // A later block is left from a checkpoint that was cut short, and the log brings it again.
        if (held.id < nextId) this.#hold(held, held.block!);
        this.#stored.set(held.id, held.id < nextId ? held.block : undefined);
      }
    }
  }

  startRecord(nowMs: number): void {
    this.#record = this.#nextId;
    this.#nowMs = nowMs;
  }

  add(block: NoteBlock): void {
    this.#hold({ id: this.#nextId++, record: this.#record, block }, block);
  }

  raiseLowWatermark(id: string, lowWatermark: number): void {
    const sender = this.#hear(id);
    if (lowWatermark <= sender.lowWatermark) return;
    sender.lowWatermark = lowWatermark;
    dropPassed(sender.receipt, lowWatermark);
    dropPassed(sender.outbox, lowWatermark);
  }

  dropSlot(slot: number): void {
    this.#drops.dropSlot(slot, this.#nextId);
  }

  dropOutbox(slot: number, sender: string, last: number): void {
    if (this.#senders.get(sender)?.outbox.length) this.#drops.dropOutbox(slot, sender, last, this.#nextId);
  }

  redact(ending: Buffer): void {
    const matches = (note: NoteCursor): boolean => note.value().subarray(-ending.length).equals(ending);
    for (const [id, { receipt, outbox }] of this.#senders) {
      for (const held of isClientSender(id) ? [...receipt, ...outbox] : []) {
        const { block } = held;
        if (!block?.bytes.includes(ending)) continue;
        held.block = block.kind === 'receipt' ? emptyNotes(block, matches) : filterBlock(block, (it) => !matches(it));
      }
    }
  }

  /** Cuts out the notes below the low watermarks, which otherwise stay until the last of their block has passed. */
  cutPassed(): void {
    for (const { lowWatermark, receipt, outbox } of this.#senders.values()) {
      for (const held of [...receipt, ...outbox]) {
        if (!held.block || held.block.lowest >= lowWatermark) continue;
        held.block = filterBlock(held.block, (note) => note.number >= lowWatermark);
      }
    }
  }

  forgetSilent(nowMs: number): void {
    for (const [id, sender] of this.#senders) {
      if (nowMs - sender.heardMs <= senderKeepMs(id)) continue;
      // Notes below the low watermark would come back without it.
      for (const held of sender.lowWatermark > 0 ? sender.outbox : []) {
        held.block &&= filterBlock(held.block, (note) => note.number >= sender.lowWatermark);
      }
      const outbox = sender.outbox.filter((held) => held.block);
      if (outbox.length === 0) this.#senders.delete(id);
      else this.#senders.set(id, { ...sender, lowWatermark: 0, highestDedupRecord: 0, receipt: [], outbox });
    }
  }

  lowWatermark(sender: string): number {
    return this.#senders.get(sender)?.lowWatermark ?? 0;
  }

  lowWatermarks(): Map<string, number> {
    const lowWatermarks = new Map<string, number>();
    for (const [id, { lowWatermark }] of this.#senders) if (lowWatermark > 0) lowWatermarks.set(id, lowWatermark);
    return lowWatermarks;
  }

  highestDedupRecord(id: string): number {
    const sender = this.#senders.get(id);
    return sender && sender.receipt.length > 0 && sender.highestDedupRecord >= sender.lowWatermark
      ? sender.highestDedupRecord
      : 0;
  }

  dedupRecords(id: string, first: number, last: number, wanted: (slot: number) => boolean): Map<number, Buffer> {
    const found = new Map<number, Buffer>();
    const lowest = Math.max(first, this.lowWatermark(id));
    for (const held of this.#senders.get(id)?.receipt ?? []) {
      this.#visit(held, lowest, last, wanted, (note) => found.set(note.number, note.value()));
    }
    return found;
  }

  list(wanted: (slot: number) => boolean): Note[] {
    const found: { note: Note; record: number; ordinal: number }[] = [];
    for (const { lowWatermark, receipt, outbox } of this.#senders.values()) {
      for (const held of [...receipt, ...outbox]) {
        this.#visit(held, lowWatermark, Infinity, wanted, (cursor, { kind, sender, position }) => {
          const note = { kind, slot: cursor.slot, sender, number: cursor.number, value: cursor.value(), position };
          found.push({ note, record: held.record, ordinal: cursor.ordinal });
        });
      }
    }
    return found
      .sort(
        (a, b) => comparePositions(a.note.position, b.note.position) || a.record - b.record || a.ordinal - b.ordinal,
      )
      .map(({ note }) => note);
  }

  /** Fixes the notes as they are now, and returns the work of bringing the store to that state. */
  freeze(): (slices: Slices) => Promise<SavedNotes> {
    const saved = { nextId: this.#nextId, floors: this.lowWatermarks() };
    const live: Held[] = [];
    for (const sender of this.#senders.values()) {
      for (const kind of ['receipt', 'outbox'] as const) {
        sender[kind] = sender[kind].filter((held) => !isPassed(held, sender.lowWatermark));
        for (const held of sender[kind]) live.push(held);
      }
    }
    this.#frozenDrops = this.#drops;
    this.#drops = new Drops();
    return async (slices) => {
      await this.#save(live, slices);
      return saved;
    };
  }

  async #save(live: readonly Held[], slices: Slices): Promise<void> {
    const drops = this.#frozenDrops;
    const stale = new Set(this.#stored.keys());
    for (const held of live) {
      const { id, block } = held;
      if (block && drops.mayHide(block)) {
        held.block = filterBlock(block, (note) => !drops.hides(id, block, note));
        slices.spend(block.bytes.length * 8);
      }
      if (held.block) stale.delete(id);
      if (held.block && this.#stored.get(id) !== held.block) {
        slices.put(noteKey(id), encode(held));
        this.#stored.set(id, held.block);
      }
      if (slices.isFull) await slices.commit();
    }
    this.#frozenDrops = new Drops();
    for (const id of stale) {
      slices.delete(noteKey(id));
      this.#stored.delete(id);
      if (slices.isFull) await slices.commit();
    }
  }

  #hear(id: string): Sender {
    let sender = this.#senders.get(id);
    if (!sender) {
      sender = { lowWatermark: 0, highestDedupRecord: 0, heardMs: 0, receipt: [], outbox: [] };
      this.#senders.set(id, sender);
    }
    sender.heardMs = this.#nowMs;
    return sender;
  }

  #hold(held: Held, block: NoteBlock): void {
    const sender = this.#hear(block.sender);
    if (block.highest < sender.lowWatermark) return;
    sender[block.kind].push(held);
    if (block.kind === 'receipt') sender.highestDedupRecord = Math.max(sender.highestDedupRecord, block.highest);
  }

  #visit(
    { id, block }: Held,
    first: number,
    last: number,
    wanted: (slot: number) => boolean,
    use: (note: NoteCursor, block: NoteBlock) => void,
  ): void {
    if (!block || block.highest < first || block.lowest > last) return;
    for (const note = new NoteCursor(block); note.next(); ) {
      if (note.number < first || note.number > last || !wanted(note.slot)) continue;
      if (!this.#drops.hides(id, block, note) && !this.#frozenDrops.hides(id, block, note)) use(note, block);
    }
  }
}

function isPassed({ block }: Held, lowWatermark: number): boolean {
  return !block || block.highest < lowWatermark;
}

/** Looks at the oldest blocks only. One that arrived out of order waits for those before it, or for a checkpoint. */
function dropPassed(blocks: Held[], lowWatermark: number): void {
  let count = 0;
  while (count < blocks.length && isPassed(blocks[count]!, lowWatermark)) count++;
  if (count > 0) blocks.splice(0, count);
}
