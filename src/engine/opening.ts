import { decode } from '../base/codec.ts';
import { SlotmeshError } from '../base/errors.ts';
import type { Row, RowId, Storage } from '../storage/contract.ts';
import type { LocalTime } from './event-time/local-time.ts';
import type { Timekeeping } from './event-time/timekeeping.ts';
import type { PoisonCheck } from './execute/poison-check.ts';
import type { RunningTurns } from './execute/running.ts';
import type { Deduplicator } from './inbound/deduplicator.ts';
import type { Indexes } from './indexes/indexes.ts';
import type { Served } from './served.ts';
import type { AppSchedules } from './tables/app-schedules.ts';
import type { DeadLetters } from './tables/dead-letters.ts';
import type { Mailboxes } from './tables/mailboxes.ts';
import type { Outbox } from './tables/outbox.ts';
import type { Reports } from './tables/reports.ts';
import { arrivingTables, Table } from './tables/rows.ts';
import type { Timers } from './tables/timers.ts';
import type { Topics } from './tables/topics.ts';

const pageBytes = 1024 * 1024;

/** The row that says which snapshot a slot was restored from. */
export interface Restored {
  readonly snapshot: string;
  readonly isDone: boolean;
  /** No part has been written yet. */
  readonly isBlank?: true;
}

export const restoredRow = (slot: number): string => `restored ${slot}`;

export interface OpeningParts {
  readonly storage: Storage;
  readonly served: Served;
  readonly deduplicator: Deduplicator;
  readonly poison: PoisonCheck;
  readonly running: RunningTurns;
  readonly mailboxes: Mailboxes;
  readonly timers: Timers;
  readonly appSchedules: AppSchedules;
  readonly topics: Topics;
  readonly deadLetters: DeadLetters;
  readonly outbox: Outbox;
  readonly reports: Reports;
  readonly localTime: LocalTime;
  readonly timekeeping: Timekeeping;
  readonly indexes: Indexes;
  wake(): void;
}

/** Starts and stops serving slots. Opening reads what is in flight in them; their states stay on disk. */
export class Opening {
  /** Slots that are this node's to write, but take no events because a restore has not finished. */
  readonly restoring = new Set<number>();

  readonly #parts: OpeningParts;
  /** By slot: the call of `open` that is reading it. */
  readonly #reading = new Map<number, symbol>();

  constructor(parts: OpeningParts) {
    this.#parts = parts;
  }

  async open(slots: readonly number[]): Promise<void> {
    const { storage, served, deduplicator, poison, mailboxes, timers, topics, deadLetters, outbox, reports } =
      this.#parts;
    const call = Symbol();
    for (const slot of slots) this.#reading.set(slot, call);
    let rowsBySlot: Row[][];
    try {
      rowsBySlot = await Promise.all(slots.map((slot) => this.#read(slot)));
    } catch (error) {
      // Storage has reported its own failure, and this incarnation is over.
      if (error instanceof SlotmeshError) return;
      throw error;
    }
    const opened = new Set<number>();
    for (const [index, slot] of slots.entries()) {
      if (this.#reading.get(slot) !== call) continue;
      this.#reading.delete(slot);
      const rows = rowsBySlot[index]!;
      if (rows.some(isUnfinishedRestore(slot))) {
        this.restoring.add(slot);
        continue;
      }
      const rowsOf = (table: number): Row[] => rows.filter((row) => row.table === table);
      mailboxes.adopt(slot, rowsOf(Table.mail));
      timers.adopt(slot, rowsOf(Table.timer));
      this.#parts.appSchedules.adopt(slot, rows);
      topics.adopt(slot, rowsOf(Table.partition));
      deadLetters.adopt(slot, rowsOf(Table.slot));
      this.#parts.localTime.adopt(slot, rowsOf(Table.slot));
      served.add(slot);
      this.#parts.timekeeping.adopt(slot);
      this.#parts.indexes.adopt(slot);
      opened.add(slot);
    }
    if (opened.size === 0) return;
    const notes = storage.notes(opened);
    outbox.inherit(notes);
    reports.inherit(notes);
    deduplicator.forgetMarks();
    poison.expectSuspects();
    this.#parts.wake();
  }

  close(slots: Iterable<number>): void {
    const { served, running, mailboxes, timers, topics, deadLetters, outbox, reports, timekeeping } = this.#parts;
    const closing = new Set(slots);
    for (const slot of closing) {
      served.delete(slot);
      this.#reading.delete(slot);
      this.restoring.delete(slot);
    }
    for (const part of [running, mailboxes, timers, topics, deadLetters, outbox, reports, timekeeping])
      part.forget(closing);
    this.#parts.indexes.forget(closing);
  }

  closeAll(): void {
    this.close([...this.#parts.served.slots, ...this.#reading.keys()]);
  }

  async #read(slot: number): Promise<Row[]> {
    const found: Row[] = [];
    let after: RowId | undefined;
    do {
      const page = await this.#parts.storage.scan(
        { slot, tables: arrivingTables, after, maxBytes: pageBytes },
        (it) => it,
      );
      for (const row of page.rows) found.push(row);
      after = page.next;
    } while (after);
    return found;
  }
}

function isUnfinishedRestore(slot: number): (row: Row) => boolean {
  return ({ table, name, value }) =>
    table === Table.slot && name === restoredRow(slot) && !decode<Restored>(value).isDone;
}
