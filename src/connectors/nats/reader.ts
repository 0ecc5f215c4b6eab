import { setTimeout as sleep } from 'node:timers/promises';
import type { JetStreamApiError, StreamConfig, StreamInfo } from '@nats-io/jetstream';
import { lookForEnd } from '../caught-up.ts';
import { contentOf, type Decoding, type RecordFormat } from '../content.ts';
import type { DateOrder } from '../files/dates.ts';
import { shapeOf } from '../files/schema.ts';
import type { ReadOptions, SourceRecord } from '../source.ts';
import type { Consumer, Message } from './consumer.ts';
import type { NatsPosition } from './position.ts';
import type { Stream } from './stream.ts';
import { hasWildcard, matches } from './subjects.ts';

type NatsRecord = SourceRecord<NatsPosition>;

/** A message, or a number up to which there is none to deliver. */
type Step = Message | { readonly sequence: number; readonly storedMs: number };

/** Sequence numbers, both included. */
interface Range {
  readonly first: number;
  readonly last: number;
}

export interface Selection {
  readonly subject?: string | undefined;
  readonly format: RecordFormat;
  readonly dateOrder?: DateOrder | undefined;
}

/** Lets a trickle of messages gather, so that the stream's leader is not asked about each one. */
const lingerMs = 20;
/** NATS 2.9 takes no filter that merely overlaps the stream's subjects, or names one that it no longer has. */
const filterRefused = 10093;

/** Reads on from a position, and passes no sequence number without knowing what became of it. */
export class Reader {
  readonly #stream: Stream;
  readonly #consumer: Consumer;
  readonly #selection: Selection;
  #position: NatsPosition;
  /**
   * The subject by which the server filters. Once messages are missing from the middle of the stream, it sends all
   * subjects: behind a filter, a message that was removed looks like one of another subject.
   */
  #filter: string | undefined;

  constructor(stream: Stream, consumer: Consumer, selection: Selection, position: NatsPosition) {
    this.#stream = stream;
    this.#consumer = consumer;
    this.#selection = selection;
    this.#position = position;
  }

  async *read({ config, state }: StreamInfo, options: ReadOptions): AsyncGenerator<NatsRecord> {
    const { signal, follow, jsonSchema } = options;
    const { format, dateOrder } = this.#selection;
    const decoding = { format, dateOrder, shape: shapeOf(jsonSchema) };
    const isOver = (): boolean => signal.aborted || (!follow && this.#position.sequence >= state.last_seq);
    if (isOver()) return;
    await this.#start(config, state.num_deleted ? undefined : this.#selection.subject);
    // A steady stream is seldom found with nothing left, so reaching what was its last number just now counts too.
    let target: { readonly sequence: number; readonly tell: () => void } | undefined;
    const tellIfCaughtUp = (): void => {
      if (!target || this.#position.sequence < target.sequence) return;
      target.tell();
      target = undefined;
    };
    while (!isOver()) {
      if (this.#consumer.isDrained) {
        const tell = lookForEnd(options);
        const info = await this.#stream.info();
        target = { sequence: info.state.last_seq, tell };
        const end = await this.#end(info);
        if (end) yield* this.#advance([end], config, decoding);
        tellIfCaughtUp();
        if (isOver()) return;
        await sleep(lingerMs);
      }
      yield* this.#advance(await this.#consumer.pull(), config, decoding);
      tellIfCaughtUp();
    }
  }

  async #start(config: StreamConfig, filter: string | undefined): Promise<void> {
    this.#filter = filter;
    try {
      await this.#consumer.start(config, this.#position.sequence, filter);
    } catch (error) {
      if (!filter || (error as JetStreamApiError).code !== filterRefused) throw error;
      return this.#start(config, undefined);
    }
    // It may have been made on a stream that has just replaced the one of the position.
    await this.#stream.info();
  }

  /**
   * The stream's last number, if nothing up to it is left to deliver: all that exists has then been read. Moving there
   * keeps the later removal of other subjects' messages from looking like a gap.
   */
  async #end({ state, cluster }: StreamInfo): Promise<Step | undefined> {
    const { sequence, storedMs } = this.#position;
    if (state.last_seq > sequence) {
      if (await this.#stream.firstFrom(sequence + 1, this.#filter)) return undefined;
      // A new leader may have answered without the old one's last messages.
      if (cluster?.leader !== (await this.#stream.info()).cluster?.leader) return undefined;
    }
    // A last message that was removed may have left no time.
    return { sequence: state.last_seq, storedMs: Date.parse(state.last_ts) > 0 ? Date.parse(state.last_ts) : storedMs };
  }

  async *#advance(offered: readonly Step[], config: StreamConfig, decoding: Decoding): AsyncGenerator<NatsRecord> {
    const { subject } = this.#selection;
    // A consumer on a replica that is behind starts at that replica's end, before the number it was given.
    const steps = offered.filter(({ sequence }) => sequence > this.#position.sequence);
    let removed = unseen(this.#position.sequence, steps);
    if (this.#filter && removed.length > 0) {
      // Asked after the delivery, so that it covers whatever was removed before.
      const { state } = await this.#stream.info();
      if (state.num_deleted) return await this.#start(config, undefined);
      removed = removed
        .filter(({ first }) => first < state.first_seq)
        .map(({ first, last }) => ({ first, last: Math.min(last, state.first_seq - 1) }));
    }
    const lost = await this.#perhapsWanted(removed, config);
    for (const step of steps) {
      if (lost[0]?.first === this.#position.sequence + 1) {
        this.#position = { ...this.#position, sequence: lost[0].last };
        yield { position: this.#position, gap: gapOf(lost, subject) };
      }
      const position = { sequence: step.sequence, storedMs: step.storedMs };
      this.#position = position;
      if ('data' in step && (!subject || matches(subject, step.subject))) {
        yield { position, place: `message ${step.sequence}`, ...contentOf(step.data, decoding) };
      } else if (step === steps.at(-1)) yield { position };
    }
  }

  /** A limit per subject takes a subject's oldest message first, so it has taken none after one that is still there. */
  async #perhapsWanted(removed: Range[], config: StreamConfig): Promise<Range[]> {
    const { subject } = this.#selection;
    if (removed.length === 0 || !subject || hasWildcard(subject) || config.max_msgs_per_subject <= 0) return removed;
    const oldest = await this.#stream.firstFrom(1, subject);
    return oldest ? removed.filter(({ first }) => first < oldest.seq) : removed;
  }
}

/** The numbers that the steps pass with no message. */
function unseen(after: number, steps: readonly Step[]): Range[] {
  return steps
    .map((step, at) => ({
      first: (steps[at - 1]?.sequence ?? after) + 1,
      last: 'data' in step ? step.sequence - 1 : step.sequence,
    }))
    .filter(({ first, last }) => first <= last);
}

/** One report for all of a page's ranges: a stream that keeps each subject's last message has thousands. */
function gapOf(lost: readonly Range[], subject: string | undefined): string {
  const count = lost.reduce((sum, { first, last }) => sum + last - first + 1, 0);
  const which = `${lost.length > 1 ? `${count} of the ` : ''}messages ${lost[0]!.first} to ${lost.at(-1)!.last}`;
  return `${which}${subject ? ', of any subject,' : ''} were removed before they were read`;
}
