import { decode } from '../../src/base/codec.ts';
import { slotOf } from '../../src/base/hash.ts';
import { Writer } from '../../src/base/writer.ts';
import type { Limits } from '../../src/engine/admission.ts';
import { Engine } from '../../src/engine/engine.ts';
import { type RequestBatch, readRequestBatch } from '../../src/engine/inbound/request-batch.ts';
import { defineApp, event, unit } from '../../src/index.ts';
import { Journal } from '../../src/replication/journal.ts';
import { memoryStorage } from '../../src/storage/open.ts';
import { Connection } from '../../src/wire/connection.ts';
import { Suspicion, writeEventsHead } from '../../src/wire/events-frame.ts';
import { answersFrame, entryOf, readAnswers } from './frames.ts';
import { linkTo, Transcript } from './transcript.ts';

const slotCount = 2;
/** The engine serves the one, and the test plays the owner of the other. */
export const ownSlot = 0;
const farSlot = 1;

export function keyOf(name: string, slot = ownSlot): string {
  let key = name;
  while (slotOf(key, slotCount) !== slot) key += "'";
  return key;
}

/** What the handlers of one kind of event do. */
export interface Work {
  readonly costMs?: number;
  readonly emits?: number;
  /** A second unit takes the event too. */
  readonly isAudited?: boolean;
  /** The engine is closed under its handler, as when a read or a crash marker meets a failed disk. */
  readonly failsDisk?: boolean;
}

/** An engine with no backups. Each event has a name, such as `slow1`: its kind and a number. The name is its key too. */
export class LoneEngine extends Transcript {
  readonly storage = memoryStorage(this.world);
  /** The events whose handlers have run, in order. */
  readonly ran: string[] = [];

  readonly #engine: Engine;
  readonly #client = new Connection(linkTo((frame) => this.#noteAnswers(frame)));
  readonly #far = new Connection(linkTo((frame) => this.#noteEmitted(frame)));
  readonly #requests: string[][] = [];
  readonly #unanswered: RequestBatch[] = [];

  constructor(kinds: Record<string, Work>, limits: Partial<Limits>) {
    super();
    const { world, storage } = this;
    const journal = new Journal(storage, this.clock, 'a1', () => this.#engine.onCommitted());
    this.#engine = new Engine({
      world: { ...world, network: { dial: () => this.#far.link } },
      storage,
      journal,
      slotCount,
      incarnation: 'a1',
      app: this.#appOf(kinds),
      switches: 0,
      supervision: { guard: (task) => task(), limits },
      connect: () => this.#far,
    });
    const lineage = { clusters: [1], rewoundAt: 0 };
    this.#engine.place({ epoch: 1, owned: [ownSlot], addresses: ['own', 'far'], switches: 0, lineage });
    journal.epoch = 1;
    journal.lease(Number.POSITIVE_INFINITY);
  }

  static async start(kinds: Record<string, Work>, limits: Partial<Limits>): Promise<LoneEngine> {
    const node = new LoneEngine(kinds, limits);
    await node.input('open', () => node.#engine.open([ownSlot]));
    node.take();
    return node;
  }

  /** As one request batch of a client. `quick1@slow1` is sent to the key of `slow1`. */
  send(events: string): Promise<void> {
    const names = events.split(' ');
    const before = this.#requests.flat().length;
    const frame = this.#requests.push(names);
    const writer = new Writer();
    writeEventsHead(writer, { frame, sender: 'client', lowWatermark: 0, suspicion: Suspicion.none, resumed: [] });
    for (const [index, given] of names.entries()) {
      const [name, key = name] = given.split('@');
      writer.u16(ownSlot);
      writer.uint(index === 0 ? before + 1 : 1);
      const entry = entryOf(name.replace(/\d+$/, ''), { key: keyOf(key), name });
      writer.raw(entry, 0, entry.length);
    }
    return this.input(`send ${events}`, () => this.#engine.receive(this.#client, writer.take()));
  }

  /** Lets the engine learn what these kinds cost, and forgets the lines. */
  async warmUp(...kinds: string[]): Promise<void> {
    await this.send(kinds.flatMap((kind) => [101, 102, 103, 104].map((number) => kind + number)).join(' '));
    this.ran.length = 0;
    this.take();
  }

  answerEmitted(): Promise<void> {
    return this.input('the other node answers', () => {
      for (const { head, events } of this.#unanswered.splice(0)) {
        const answers = events.map((_, index) => [index, 'done']);
        this.#far.link.onFrame(answersFrame({ frame: head.frame }, answers));
      }
    });
  }

  #appOf(kinds: Record<string, Work>) {
    const Echo = event('echo', { key: 'key' });
    let worker = unit('worker', { state: () => ({ runs: 0 }) }).on(Echo, () => {});
    let auditor = unit('auditor', { state: () => ({ runs: 0 }) }).on(Echo, () => {});
    for (const [kind, { costMs = 0, emits = 0, isAudited, failsDisk }] of Object.entries(kinds)) {
      const Kind = event(kind, { key: 'key' });
      worker = worker.on(Kind, ({ name }, { state, emit }) => {
        this.effect(`run ${name}`);
        this.ran.push(name);
        this.clock.spend(costMs);
        state.runs++;
        if (failsDisk) this.#engine.close();
        for (let made = 0; made < emits; made++) emit(Echo, { key: keyOf(name, farSlot), name });
      });
      if (isAudited) auditor = auditor.on(Kind, (_, { state }) => void state.runs++);
    }
    return defineApp({ units: [worker, auditor] });
  }

  #noteAnswers(bytes: Buffer): void {
    const { frame, partial, answers } = readAnswers(bytes);
    const names = answers.map(([index]) => this.#requests[frame - 1]![index]);
    const refusals = answers.filter(([, status]) => ['refused', 'busy', 'rejected'].includes(status));
    const notes = [...refusals.map(([, status]) => status), ...(partial ? ['more to come'] : [])];
    this.effect([`answer ${names.join(' ')}`, ...notes].join(', '));
  }

  #noteEmitted(frame: Buffer): void {
    const request = readRequestBatch(frame, this.#far.link, slotCount);
    const names = request.events.map(({ source, start, end }) => decode(source, start, end).name);
    this.#unanswered.push(request);
    for (const name of new Set(names)) this.effect(`emit ${names.filter((it) => it === name).length} from ${name}`);
  }
}
