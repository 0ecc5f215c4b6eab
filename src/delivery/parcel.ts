import { Writer } from '../base/writer.ts';

/** One event in a courier's care. Its entry is in `source` from `start` to `end`. */
export class Parcel<Ticket = unknown> {
  declare readonly sender: string;
  declare readonly number: number;
  declare readonly slot: number;
  declare source: Buffer;
  declare start: number;
  declare end: number;
  /** Whatever the courier's user wants back with the answer. */
  declare readonly ticket: Ticket;
  /** Its place in the order of posting. */
  declare order: number;
  /** Sent, and not yet answered. */
  declare inFlight: boolean;
  /** An earlier sending was never answered, so it may have been applied. */
  declare inDoubt: boolean;
  /** Last refused because of a backlog. */
  declare metBacklog: boolean;
  declare finished: boolean;
  /** Its neighbours among the sender's unfinished parcels. */
  declare older: Parcel<Ticket> | undefined;
  declare newer: Parcel<Ticket> | undefined;

  constructor(
    sender: string,
    number: number,
    slot: number,
    source: Buffer,
    start: number,
    end: number,
    ticket: Ticket,
  ) {
    this.sender = sender;
    this.number = number;
    this.slot = slot;
    this.source = source;
    this.start = start;
    this.end = end;
    this.ticket = ticket;
    this.order = 0;
    this.inFlight = false;
    this.inDoubt = false;
    this.metBacklog = false;
    this.finished = false;
    this.older = undefined;
    this.newer = undefined;
  }
}

const sheetBytes = 64 * 1024;

/** Hands out a writer that many entries share, so that none needs a buffer of its own. */
export class Sheets {
  #writer = new Writer(sheetBytes);

  /** What was written before stays where it is. */
  next(): Writer {
    if (this.#writer.length > sheetBytes - 2048) this.#writer = new Writer(sheetBytes);
    return this.#writer;
  }
}
