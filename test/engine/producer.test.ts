import { expect, test } from 'vitest';
import { PendingEvent } from '../../src/delivery/pending-event.ts';
import { Producer } from '../../src/delivery/producer.ts';
import { readRequestBatch } from '../../src/engine/inbound/request-batch.ts';
import { Connection } from '../../src/wire/connection.ts';
import { ownEvents } from '../../src/wire/entry.ts';
import { frameEventsMax, Suspicion } from '../../src/wire/events-frame.ts';
import { answersFrame, entryOf, type StatusName } from './frames.ts';
import { linkTo, numbered, Transcript } from './transcript.ts';

const entry = entryOf('add', null);
const times = (count, slot = 0) => Array.from({ length: count }, () => slot);

/** A producer whose nodes are played by the test. Its events are numbered from 1. */
class Sender extends Transcript {
  readonly #events: PendingEvent[] = [];
  readonly #nodes = new Map<string, { connection: Connection; frames: number[][] }>();
  readonly #finished: number[] = [];
  readonly #producer = new Producer({
    clock: this.clock,
    sender: 'client',
    connect: (address) => this.#connect(address),
    onAnswer: ({ number }) => void this.#finished.push(number),
    onProgress: () => this.#finished.length > 0 && this.effect(`finish ${numbered(this.#finished.splice(0))}`),
  });

  /** By slot: its node. */
  constructor(...addresses: string[]) {
    super();
    this.#producer.route(addresses);
  }

  /** One event for each slot that is named. */
  post(slots: number[]) {
    const first = this.#events.length + 1;
    const events = slots.map((slot, at) => new PendingEvent('client', first + at, slot, entry, 0, entry.length, null));
    this.#events.push(...events);
    const bySlot = [...new Set(slots)].map(
      (slot) => `${numbered(events.filter((it) => it.slot === slot).map(({ number }) => number))} for slot ${slot}`,
    );
    return this.input(`post ${bySlot.join(', ')}`, () => {
      for (const event of events) this.#producer.post(event);
    });
  }

  /** By default, all of the frame's events are done. */
  answer(address: string, frame: number, given?: Partial<Record<StatusName, number[]>>, rest?: 'partial' | 'deferred') {
    const { connection, frames } = this.#nodes.get(address);
    const byStatus = Object.entries(given ?? { done: frames[frame] });
    const answers = byStatus.flatMap(([status, numbers]) => numbers.map((it) => [frames[frame].indexOf(it), status]));
    const head = { frame, partial: rest !== undefined, deferred: rest === 'deferred' };
    const said = [...byStatus.map(([status, numbers]) => `${numbered(numbers)} ${status}`), ...(rest ? [rest] : [])];
    return this.input(`${address} answers frame ${frame}: ${said.join(', ')}`, () =>
      connection.link.onFrame(answersFrame(head, answers)),
    );
  }

  lose(address: string) {
    return this.input(`the connection to ${address} is lost`, () => this.#nodes.get(address).connection.close());
  }

  route(...addresses: string[]) {
    const owners = addresses.map((address, slot) => `slot ${slot} is at ${address || 'no node'}`);
    return this.input(owners.join(', '), () => this.#producer.route(addresses));
  }

  giveUp(number: number) {
    return this.input(`give up #${number}`, () =>
      this.effect(this.#producer.giveUp(this.#events[number - 1]) ? 'it may have been applied' : 'it was not applied'),
    );
  }

  #connect(address: string) {
    const frames = [];
    const link = linkTo((frame) => {
      const { head, events } = readRequestBatch(frame, link, 2);
      frames[head.frame] = events.map(({ number }) => number);
      const notes = [
        ...events.filter(({ name }) => name === ownEvents.void).map(({ number }) => `#${number} is void`),
        ...head.resumed.map((slot) => `slot ${slot} starts over`),
        ...(head.suspicion === Suspicion.none ? [] : ['as suspects']),
      ];
      this.effect([`frame ${head.frame} to ${address}: ${numbered(frames[head.frame])}`, ...notes].join(', '));
    });
    const connection = new Connection(link);
    this.#nodes.set(address, { connection, frames });
    this.effect(`connect to ${address}`);
    return connection;
  }
}

test("no more than a window is in flight to a node, only a frame's last answer frees it, and other nodes go on", async () => {
  const sender = new Sender('a', 'b');
  await sender.post(times(6 * frameEventsMax));
  await sender.post([1]);
  await sender.answer('a', 1, { done: [1] }, 'partial');
  await sender.answer('a', 2);
  expect(sender.take()).toMatchInlineSnapshot(`
    "
    > post #1..#24576 for slot 0
        connect to a
        frame 1 to a: #1..#4096
        frame 2 to a: #4097..#8192
        frame 3 to a: #8193..#12288
        frame 4 to a: #12289..#16384
    > post #24577 for slot 1
        connect to b
        frame 1 to b: #24577
    > a answers frame 1: #1 done, partial
        finish #1
    > a answers frame 2: #4097..#8192 done
        finish #4097..#8192
        frame 5 to a: #16385..#20480
    "
  `);
});

test('a refused slot starts over from its first unanswered event, and other slots are not sent again', async () => {
  const sender = new Sender('a', 'a');
  await sender.post([0, 0, 1]);
  await sender.post([0, 1]);
  await sender.answer('a', 1, { done: [1, 3], refused: [2] });
  await sender.answer('a', 2, { done: [5], refused: [4] });
  await sender.answer('a', 3);
  expect(sender.take()).toMatchInlineSnapshot(`
    "
    > post #1 #2 for slot 0, #3 for slot 1
        connect to a
        frame 1 to a: #1 #2 #3
    > post #4 for slot 0, #5 for slot 1
        frame 2 to a: #4 #5
    > a answers frame 1: #1 #3 done, #2 refused
        finish #1 #3
        frame 3 to a: #2 #4, slot 0 starts over
    > a answers frame 2: #5 done, #4 refused
        finish #5
    > a answers frame 3: #2 #4 done
        finish #2 #4
    "
  `);
});

test('what had no answer on a lost connection is sent again in order, as suspects', async () => {
  const sender = new Sender('a', 'a');
  await sender.post([0, 1, 0, 1]);
  await sender.answer('a', 1, { done: [1] }, 'partial');
  await sender.lose('a');
  await sender.answer('a', 1);
  expect(sender.take()).toMatchInlineSnapshot(`
    "
    > post #1 #3 for slot 0, #2 #4 for slot 1
        connect to a
        frame 1 to a: #1 #2 #3 #4
    > a answers frame 1: #1 done, partial
        finish #1
    > the connection to a is lost
        connect to a
        frame 1 to a: #2 #3 #4, slot 1 starts over, slot 0 starts over, as suspects
    > a answers frame 1: #2 #3 #4 done
        finish #2 #3 #4
    "
  `);
});

test("a slot that moves starts over at its new owner, and the old owner's late answer counts for nothing", async () => {
  const sender = new Sender('a', 'a');
  await sender.post([0, 1]);
  await sender.route('', 'a');
  await sender.post([0]);
  await sender.route('b', 'a');
  await sender.answer('a', 1);
  await sender.answer('b', 1);
  expect(sender.take()).toMatchInlineSnapshot(`
    "
    > post #1 for slot 0, #2 for slot 1
        connect to a
        frame 1 to a: #1 #2
    > slot 0 is at no node, slot 1 is at a
    > post #3 for slot 0
    > slot 0 is at b, slot 1 is at a
        connect to b
        frame 1 to b: #1 #3, slot 0 starts over
    > a answers frame 1: #1 #2 done
        finish #2
    > b answers frame 1: #1 #3 done
        finish #1 #3
    "
  `);
});

test('a small frame waits behind a large one, but not for answers that are deferred to a slow backup', async () => {
  const sender = new Sender('a');
  await sender.post(times(8));
  await sender.post([0]);
  await sender.answer('a', 1, { done: [1] }, 'partial');
  await sender.answer('a', 1, { done: [2] }, 'deferred');
  await sender.answer('a', 1, { done: [3, 4, 5, 6, 7, 8] });
  expect(sender.take()).toMatchInlineSnapshot(`
    "
    > post #1..#8 for slot 0
        connect to a
        frame 1 to a: #1..#8
    > post #9 for slot 0
    > a answers frame 1: #1 done, partial
        finish #1
    > a answers frame 1: #2 done, deferred
        finish #2
        frame 2 to a: #9
    > a answers frame 1: #3..#8 done
        finish #3..#8
    "
  `);
});

test('an event that is given up is dropped if it never left, and goes again as a void if it may have arrived', async () => {
  const sender = new Sender('a');
  await sender.post([0]);
  await sender.route('');
  await sender.post([0, 0]);
  await sender.giveUp(1);
  await sender.giveUp(2);
  await sender.route('b');
  await sender.answer('b', 1);
  await sender.answer('b', 2);
  expect(sender.take()).toMatchInlineSnapshot(`
    "
    > post #1 for slot 0
        connect to a
        frame 1 to a: #1
    > slot 0 is at no node
    > post #2 #3 for slot 0
    > give up #1
        it may have been applied
    > give up #2
        it was not applied
    > slot 0 is at b
        connect to b
        frame 1 to b: #1, #1 is void, slot 0 starts over, as suspects
        frame 2 to b: #3
    > b answers frame 1: #1 done
    > b answers frame 2: #3 done
        finish #3
    "
  `);
});
