import { SlotmeshError } from '../base/errors.ts';
import type { Reader } from '../base/reader.ts';
import type { Writer } from '../base/writer.ts';
import { Kind } from './kinds.ts';

/** Events in one frame. More would gain nothing, and keep a node from overlapping its work with its syncs. */
export const frameEventsMax = 4096;

/** What an event may have done to a node that was lost while the event was under way there. */
export const Suspicion = { none: 0, crash: 1, crashOrHang: 2 } as const;
export type Suspicion = (typeof Suspicion)[keyof typeof Suspicion];

/** A node that hangs is silent for a second at least before it ends itself. One that is lost sooner has crashed. */
export const hangMinMs = 500;

/** Starts an `events` frame. Each event follows as its slot, its number and its entry, with numbers rising. */
export interface EventsHead {
  /** Counts the link's frames. The answers name it. */
  readonly frame: number;
  readonly sender: string;
  /** The sender has finished with every number below this. */
  readonly lowWatermark: number;
  readonly suspicion: Suspicion;
  /** Slots for which this frame starts over, from the first event that has no answer. */
  readonly resumed: readonly number[];
}

export function writeEventsHead(writer: Writer, head: EventsHead): void {
  writer.u8(Kind.events);
  writer.uint(head.frame);
  writer.text(head.sender);
  writer.uint(head.lowWatermark);
  writer.u8(head.suspicion);
  writer.uint(head.resumed.length);
  for (const slot of head.resumed) writer.u16(slot);
}

export function readEventsHead(reader: Reader): EventsHead {
  reader.u8();
  const [frame, sender, lowWatermark] = [reader.uint(), reader.text(), reader.uint()];
  const suspicion = Math.min(reader.u8(), Suspicion.crashOrHang) as Suspicion;
  if (!/^[cn][\w-]{1,64}$/.test(sender)) throw new SlotmeshError('BAD_FRAME', "a sender's id is malformed");
  const resumed: number[] = [];
  for (let left = reader.uint(); left > 0; left--) resumed.push(reader.u16());
  return { frame, sender, lowWatermark, suspicion, resumed };
}

/** Starts an `answers` frame. Each answer follows as its event's index in the frame, and its bytes. */
export interface AnswersHead {
  readonly frame: number;
  /** The clients whose flows fill the node's mailboxes. The nodes that feed it should let in less of theirs. */
  readonly backlogged: readonly string[];
  /** The rest of this frame's answers come in another. */
  readonly partial: boolean;
  /** That rest waits only for a slow backup. */
  readonly deferred: boolean;
}

export function writeAnswersHead(writer: Writer, head: AnswersHead): void {
  writer.u8(Kind.answers);
  writer.uint(head.frame);
  writer.u8((head.partial ? 1 : 0) | (head.deferred ? 2 : 0));
  writer.uint(head.backlogged.length);
  for (const client of head.backlogged) writer.text(client);
}

export function readAnswersHead(reader: Reader): AnswersHead {
  if (reader.u8() !== Kind.answers) throw new SlotmeshError('BAD_FRAME', 'a frame of answers was expected');
  const [frame, flags] = [reader.uint(), reader.u8()];
  const backlogged: string[] = [];
  for (let left = reader.uint(); left > 0; left--) backlogged.push(reader.text());
  return { frame, backlogged, partial: (flags & 1) !== 0, deferred: (flags & 2) !== 0 };
}
