import type { Clock } from '../base/world.ts';
import { Writer } from '../base/writer.ts';
import type { Connection } from '../wire/connection.ts';
import { frameEventsMax, hangMinMs, Suspicion, writeEventsHead } from '../wire/events-frame.ts';
import { Mark, type PendingEvent } from './pending-event.ts';

/** A frame is closed once it is this large. */
const frameBytesMax = 512 * 1024;
/** What may be in flight to one node. Enough to keep it busy, and all that it ever has to hold for this sender. */
const windowEvents = 4 * frameEventsMax;
const windowBytes = 4 * 1024 * 1024;

/** Pending events of one sender with rising numbers, and their bytes. */
class Frame<Completion> {
  readonly sender: string;
  readonly suspicion: Suspicion;
  /** A pending event that was answered or taken back leaves a hole. */
  readonly pendingEvents: (PendingEvent<Completion> | undefined)[] = [];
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

  takes(pending: PendingEvent<Completion>): boolean {
    const isAlike = pending.sender === this.sender && pending.suspicion === this.suspicion;
    return (
      isAlike &&
      pending.number > this.#lastNumber &&
      this.pendingEvents.length < frameEventsMax &&
      this.bytes < frameBytesMax
    );
  }

  /** Copies the entry now, while it is still in the processor's cache. */
  add(pending: PendingEvent<Completion>): void {
    const body = this.body!;
    body.u16(pending.slot);
    body.uint(pending.number - this.#lastNumber);
    body.raw(pending.source, pending.start, pending.end);
    this.bytes = body.length;
    this.#lastNumber = pending.number;
    this.pendingEvents.push(pending);
    pending.frame = this;
  }
}

/** The pending events on their way to one node, over one connection. */
export class SendQueue<Completion> {
  readonly connection: Connection<unknown>;
  /** Slots that start over with the next frame. */
  readonly resumed = new Set<number>();
  /** The low watermark that the node was last told. */
  toldLowWatermark = 0;

  readonly #clock: Clock;
  readonly #unsent: Frame<Completion>[] = [];
  #open: Frame<Completion> | undefined;
  readonly #sent = new Map<number, Frame<Completion>>();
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

  add(pending: PendingEvent<Completion>): void {
    if (!this.#open?.takes(pending)) {
      this.#open = new Frame(pending.sender, pending.suspicion, 256 + this.#lastBytes + (this.#lastBytes >> 2));
      this.#unsent.push(this.#open);
      this.#lastBytes = 0;
    }
    this.#open.add(pending);
  }

  /** Sends what the window allows. `lowWatermark` is that of `sender`; inherited pending events go without one. */
  flush(sender: string, lowWatermark: number): void {
    while (this.#unsent.length > 0 && this.#sentEvents < windowEvents && this.#sentBytes < windowBytes) {
      if (this.#unsent[0] === this.#open && this.#gainsByWaiting(this.#open!)) return;
      const frame = this.#unsent.shift()!;
      if (frame === this.#open) this.#open = undefined;
      this.#lastBytes = frame.bytes;
      this.#send(frame, frame.sender === sender ? lowWatermark : 0);
    }
  }

  /** Sends a frame with no events, so that an idle sender's dedup records can be dropped too. */
  tellLowWatermark(sender: string, lowWatermark: number): void {
    this.#send(new Frame(sender, Suspicion.none, 0), lowWatermark);
  }

  pendingEventsOf(frame: number): (PendingEvent<Completion> | undefined)[] {
    return this.#sent.get(frame)?.pendingEvents ?? [];
  }

  /** Frees the window of a frame that has all its answers. */
  finish(number: number): void {
    const frame = this.#sent.get(number);
    if (!frame) return;
    this.#sent.delete(number);
    this.#silentSinceMs = this.#clock.now();
    this.#sentEvents -= frame.pendingEvents.length;
    this.#sentBytes -= frame.bytes;
    if (frame.isDeferred) this.#deferredEvents -= frame.pendingEvents.length;
  }

  /** The node has run the whole frame, so later ones need not wait for its last answers. */
  defer(number: number): void {
    const frame = this.#sent.get(number);
    if (!frame || frame.isDeferred) return;
    frame.isDeferred = true;
    this.#deferredEvents += frame.pendingEvents.length;
  }

  /**
   * Takes back the chosen slots' pending events, in order. Those in flight are in doubt from now on, unless they are in or
   * after the frame `refusedFrom`, which the node is sure to refuse. If the node `isLost`, they are suspects too.
   */
  takeBack(
    chosen: (slot: number) => boolean,
    isLost: boolean,
    refusedFrom = Number.POSITIVE_INFINITY,
  ): PendingEvent<Completion>[] {
    const taken: PendingEvent<Completion>[] = [];
    const blame = Mark.suspect | (this.#clock.now() - this.#silentSinceMs < hangMinMs ? 0 : Mark.mayHang);
    for (const [frame, { pendingEvents }] of this.#sent) {
      for (const [index, pending] of pendingEvents.entries()) {
        if (!pending || !chosen(pending.slot)) continue;
        pendingEvents[index] = undefined;
        if (frame < refusedFrom) pending.mark(Mark.inDoubt | (isLost ? blame : 0));
        taken.push(pending);
      }
    }
    for (const pending of this.#takeUnsent()) {
      if (chosen(pending.slot)) taken.push(pending);
      else this.add(pending);
    }
    for (const pending of taken) pending.frame = undefined;
    return taken;
  }

  /** Writes the unsent frames anew, after some of their pending events were given up. */
  repack(): void {
    for (const pending of this.#takeUnsent()) this.add(pending);
  }

  /**
   * A frame that is small beside what is in flight waits for the next answer. The events that an answer causes are
   * split among the nodes, so frames would otherwise only shrink.
   */
  #gainsByWaiting({ pendingEvents }: Frame<Completion>): boolean {
    return pendingEvents.length < Math.min(this.#sentEvents - this.#deferredEvents, frameEventsMax) / 2;
  }

  #takeUnsent(): PendingEvent<Completion>[] {
    this.#open = undefined;
    return this.#unsent
      .splice(0)
      .flatMap(
        ({ pendingEvents }) => pendingEvents.filter((it) => !it!.is(Mark.finished)) as PendingEvent<Completion>[],
      );
  }

  #send(frame: Frame<Completion>, lowWatermark: number): void {
    const { sender, suspicion } = frame;
    const head = new Writer(64);
    writeEventsHead(head, { frame: ++this.#lastFrame, sender, lowWatermark, suspicion, resumed: [...this.resumed] });
    this.resumed.clear();
    this.toldLowWatermark = Math.max(this.toldLowWatermark, lowWatermark);
    if (this.#sent.size === 0) this.#silentSinceMs = this.#clock.now();
    this.#sent.set(this.#lastFrame, frame);
    this.#sentEvents += frame.pendingEvents.length;
    this.#sentBytes += frame.bytes;
    this.connection.link.send(head.view(), frame.body!.view());
    frame.body = undefined;
  }
}
