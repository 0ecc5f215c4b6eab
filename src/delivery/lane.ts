import type { Clock } from '../base/world.ts';
import { Writer } from '../base/writer.ts';
import type { Connection } from '../wire/connection.ts';
import { frameEventsMax, hangMinMs, Suspicion, writeEventsHead } from '../wire/events-frame.ts';
import { Mark, type Parcel } from './parcel.ts';

/** A frame is closed once it is this large. */
const frameBytesMax = 512 * 1024;
/** What may be in flight to one node. Enough to keep it busy, and all that it ever has to hold for this sender. */
const windowEvents = 4 * frameEventsMax;
const windowBytes = 4 * 1024 * 1024;

/** Parcels of one sender with rising numbers, and their bytes. */
class Frame<Ticket> {
  readonly sender: string;
  readonly suspicion: Suspicion;
  /** A parcel that was answered or taken back leaves a hole. */
  readonly parcels: (Parcel<Ticket> | undefined)[] = [];
  /** Until it is sent. */
  body: Writer | undefined;
  bytes = 0;
  /** Its last answers wait only for a slow backup. */
  isDeferred = false;
  #lastNumber = 0;

  constructor(sender: string, suspicion: Suspicion, capacity: number) {
    this.sender = sender;
    this.suspicion = suspicion;
    this.body = new Writer(capacity);
  }

  takes(parcel: Parcel<Ticket>): boolean {
    const isAlike = parcel.sender === this.sender && parcel.suspicion === this.suspicion;
    return (
      isAlike && parcel.number > this.#lastNumber && this.parcels.length < frameEventsMax && this.bytes < frameBytesMax
    );
  }

  /** Copies the entry now, while it is still in the processor's cache. */
  add(parcel: Parcel<Ticket>): void {
    const body = this.body!;
    body.u16(parcel.slot);
    body.uint(parcel.number - this.#lastNumber);
    body.raw(parcel.source, parcel.start, parcel.end);
    this.bytes = body.length;
    this.#lastNumber = parcel.number;
    this.parcels.push(parcel);
    parcel.frame = this;
  }
}

/** The parcels on their way to one node, over one connection. */
export class Lane<Ticket> {
  readonly connection: Connection<unknown>;
  /** Slots that start over with the next frame. */
  readonly resumed = new Set<number>();
  /** The floor that the node was last told. */
  toldFloor = 0;

  readonly #clock: Clock;
  readonly #unsent: Frame<Ticket>[] = [];
  #open: Frame<Ticket> | undefined;
  readonly #sent = new Map<number, Frame<Ticket>>();
  #lastFrame = 0;
  #lastBytes = 0;
  #sentEvents = 0;
  #sentBytes = 0;
  /** Of the events in flight, those in frames that only wait for a slow backup. */
  #deferredEvents = 0;
  /** Since when the frames in flight have had no answer. */
  #silentSinceMs = 0;

  constructor(connection: Connection<unknown>, clock: Clock) {
    this.#clock = clock;
    this.connection = connection;
  }

  add(parcel: Parcel<Ticket>): void {
    if (!this.#open?.takes(parcel)) {
      this.#open = new Frame(parcel.sender, parcel.suspicion, 256 + this.#lastBytes + (this.#lastBytes >> 2));
      this.#unsent.push(this.#open);
      this.#lastBytes = 0;
    }
    this.#open.add(parcel);
  }

  /** Sends what the window allows. `floor` is that of `sender`; inherited parcels go without one. */
  flush(sender: string, floor: number): void {
    while (this.#unsent.length > 0 && this.#sentEvents < windowEvents && this.#sentBytes < windowBytes) {
      if (this.#unsent[0] === this.#open && this.#gainsByWaiting(this.#open!)) return;
      const frame = this.#unsent.shift()!;
      if (frame === this.#open) this.#open = undefined;
      this.#lastBytes = frame.bytes;
      this.#send(frame, frame.sender === sender ? floor : 0);
    }
  }

  /** Sends a frame with no events, so that an idle sender's receipts can be dropped too. */
  tellFloor(sender: string, floor: number): void {
    this.#send(new Frame(sender, Suspicion.none, 0), floor);
  }

  parcelsOf(frame: number): (Parcel<Ticket> | undefined)[] {
    return this.#sent.get(frame)?.parcels ?? [];
  }

  /** Frees the window of a frame that has all its answers. */
  finish(number: number): void {
    const frame = this.#sent.get(number);
    if (!frame) return;
    this.#sent.delete(number);
    this.#silentSinceMs = this.#clock.now();
    this.#sentEvents -= frame.parcels.length;
    this.#sentBytes -= frame.bytes;
    if (frame.isDeferred) this.#deferredEvents -= frame.parcels.length;
  }

  /** The node has run the whole frame, so later ones need not wait for its last answers. */
  defer(number: number): void {
    const frame = this.#sent.get(number);
    if (!frame || frame.isDeferred) return;
    frame.isDeferred = true;
    this.#deferredEvents += frame.parcels.length;
  }

  /**
   * Takes back the chosen slots' parcels, in order. Those in flight are in doubt from now on, unless they are in or
   * after the frame `refusedFrom`, which the node is sure to refuse. If the node `isLost`, they are suspects too.
   */
  takeBack(
    chosen: (slot: number) => boolean,
    isLost: boolean,
    refusedFrom = Number.POSITIVE_INFINITY,
  ): Parcel<Ticket>[] {
    const taken: Parcel<Ticket>[] = [];
    const blame = Mark.suspect | (this.#clock.now() - this.#silentSinceMs < hangMinMs ? 0 : Mark.mayHang);
    for (const [frame, { parcels }] of this.#sent) {
      for (const [index, parcel] of parcels.entries()) {
        if (!parcel || !chosen(parcel.slot)) continue;
        parcels[index] = undefined;
        if (frame < refusedFrom) parcel.mark(Mark.inDoubt | (isLost ? blame : 0));
        taken.push(parcel);
      }
    }
    for (const parcel of this.#takeUnsent()) {
      if (chosen(parcel.slot)) taken.push(parcel);
      else this.add(parcel);
    }
    for (const parcel of taken) parcel.frame = undefined;
    return taken;
  }

  /** Writes the unsent frames anew, after some of their parcels were given up. */
  repack(): void {
    for (const parcel of this.#takeUnsent()) this.add(parcel);
  }

  /**
   * A frame that is small beside what is in flight waits for the next answer. The events that an answer causes are
   * split among the nodes, so frames would otherwise only shrink.
   */
  #gainsByWaiting({ parcels }: Frame<Ticket>): boolean {
    return parcels.length < Math.min(this.#sentEvents - this.#deferredEvents, frameEventsMax) / 2;
  }

  #takeUnsent(): Parcel<Ticket>[] {
    this.#open = undefined;
    return this.#unsent
      .splice(0)
      .flatMap(({ parcels }) => parcels.filter((it) => !it!.is(Mark.finished)) as Parcel<Ticket>[]);
  }

  #send(frame: Frame<Ticket>, floor: number): void {
    const { sender, suspicion } = frame;
    const head = new Writer(64);
    writeEventsHead(head, { frame: ++this.#lastFrame, sender, floor, suspicion, resumed: [...this.resumed] });
    this.resumed.clear();
    this.toldFloor = Math.max(this.toldFloor, floor);
    if (this.#sent.size === 0) this.#silentSinceMs = this.#clock.now();
    this.#sent.set(this.#lastFrame, frame);
    this.#sentEvents += frame.parcels.length;
    this.#sentBytes += frame.bytes;
    this.connection.link.send(head.view(), frame.body!.view());
    frame.body = undefined;
  }
}
