import { Writer } from '../base/writer.ts';
import type { Connection } from '../wire/connection.ts';
import { frameEventsMax, writeEventsHead } from '../wire/events-frame.ts';
import { Mark, type Parcel } from './parcel.ts';

/** A frame is closed once it is this large. */
const frameBytesMax = 512 * 1024;
/** What may be in flight to one node. Enough to keep it busy, and all that it ever has to hold for this sender. */
const windowEvents = 4 * frameEventsMax;
const windowBytes = 4 * 1024 * 1024;

interface SentFrame<Ticket> {
  /** A parcel that was answered or taken back leaves a hole. */
  readonly parcels: (Parcel<Ticket> | undefined)[];
  readonly bytes: number;
}

/** The parcels on their way to one node, over one connection. */
export class Lane<Ticket> {
  readonly connection: Connection<unknown>;
  /** Slots that start over with the next frame. */
  readonly resumed = new Set<number>();
  /** The floor that the node was last told. */
  toldFloor = 0;

  #queue: Parcel<Ticket>[] = [];
  #queueStart = 0;
  readonly #sent = new Map<number, SentFrame<Ticket>>();
  readonly #writer = new Writer();
  #lastFrame = 0;
  #sentEvents = 0;
  #sentBytes = 0;

  constructor(connection: Connection<unknown>) {
    this.connection = connection;
  }

  add(parcel: Parcel<Ticket>): void {
    this.#queue.push(parcel);
  }

  /** Sends what the window allows. `floor` is that of `sender`; inherited parcels go without one. */
  flush(sender: string, floor: number): void {
    const queue = this.#queue;
    while (this.#queueStart < queue.length && this.#sentEvents < windowEvents && this.#sentBytes < windowBytes) {
      const first = queue[this.#queueStart]!;
      this.#open(first.sender, first.sender === sender ? floor : 0, first.is(Mark.inDoubt));
      const writer = this.#writer;
      const parcels: Parcel<Ticket>[] = [];
      let lastNumber = 0;
      for (; this.#queueStart < queue.length; this.#queueStart++) {
        const parcel = queue[this.#queueStart]!;
        if (parcel.is(Mark.finished)) continue;
        if (
          parcel.sender !== first.sender ||
          parcel.is(Mark.inDoubt) !== first.is(Mark.inDoubt) ||
          parcel.number <= lastNumber
        )
          break;
        if (parcels.length === frameEventsMax || (parcels.length > 0 && writer.length > frameBytesMax)) break;
        writer.u16(parcel.slot);
        writer.uint(parcel.number - lastNumber);
        writer.raw(parcel.source, parcel.start, parcel.end);
        lastNumber = parcel.number;
        parcel.mark(Mark.inFlight);
        parcels.push(parcel);
      }
      this.#send(parcels);
    }
    if (this.#queueStart * 2 >= queue.length && this.#queueStart > 0) {
      this.#queue = queue.slice(this.#queueStart);
      this.#queueStart = 0;
    }
  }

  /** Sends a frame with no events, so that an idle sender's receipts can be dropped too. */
  tellFloor(sender: string, floor: number): void {
    this.#open(sender, floor, false);
    this.#send([]);
  }

  parcelsOf(frame: number): (Parcel<Ticket> | undefined)[] {
    return this.#sent.get(frame)?.parcels ?? [];
  }

  /** Frees the window of a frame that has all its answers. */
  finish(frame: number): void {
    const sent = this.#sent.get(frame);
    if (!sent) return;
    this.#sent.delete(frame);
    this.#sentEvents -= sent.parcels.length;
    this.#sentBytes -= sent.bytes;
  }

  /**
   * Takes back the chosen slots' parcels, in order. Those in flight are in doubt from now on, unless they are in or
   * after the frame `refusedFrom`, which the node is sure to refuse.
   */
  takeBack(chosen: (slot: number) => boolean, refusedFrom = Number.POSITIVE_INFINITY): Parcel<Ticket>[] {
    const taken: Parcel<Ticket>[] = [];
    for (const [frame, { parcels }] of this.#sent) {
      for (const [index, parcel] of parcels.entries()) {
        if (!parcel || !chosen(parcel.slot)) continue;
        parcels[index] = undefined;
        parcel.mark(Mark.inFlight, false);
        if (frame < refusedFrom) parcel.mark(Mark.inDoubt);
        taken.push(parcel);
      }
    }
    const queued = this.#queue.slice(this.#queueStart);
    this.#queue = [];
    this.#queueStart = 0;
    for (const parcel of queued) (chosen(parcel.slot) ? taken : this.#queue).push(parcel);
    return taken;
  }

  #open(sender: string, floor: number, resent: boolean): void {
    writeEventsHead(this.#writer, { frame: ++this.#lastFrame, sender, floor, resent, resumed: [...this.resumed] });
    this.resumed.clear();
    this.toldFloor = Math.max(this.toldFloor, floor);
  }

  #send(parcels: Parcel<Ticket>[]): void {
    const frame = this.#writer.take();
    this.#sent.set(this.#lastFrame, { parcels, bytes: frame.length });
    this.#sentEvents += parcels.length;
    this.#sentBytes += frame.length;
    this.connection.link.send(frame);
  }
}
