import { expect, test } from 'vitest';
import { decode, encode } from '../../src/base/codec.ts';
import { Journal } from '../../src/replication/journal.ts';
import { ReplicaManager } from '../../src/replication/replica-manager.ts';
import { memoryStorage } from '../../src/storage/open.ts';
import { apply } from '../../src/topology/apply.ts';
import { foundTopology } from '../../src/topology/members.ts';
import { foundingSettings } from '../../src/topology/settings.ts';
import { Dialler } from '../../src/wire/dialler.ts';
import { Kind } from '../../src/wire/kinds.ts';
import { linkTo, Transcript } from './transcript.ts';

const slot = 0;
const table = 1;

const identity = (id, capacity) => {
  const ids = { incarnation: `${id}-1`, folder: `${id}-folder`, copy: `${id}-copy` };
  return { id, ...ids, address: id, host: id, zone: '', capacity };
};
const [a, b] = [identity('a', 100), identity('b', 1)];

/** The replica manager of `a`, which owns the one slot. The test plays the engine, the keeper, and the other node, `b`. */
class Owner extends Transcript {
  readonly #storage = memoryStorage(this.world);
  readonly #copy = memoryStorage(this.world);
  readonly #journal = new Journal(this.#storage, this.clock, a.incarnation, () => {});
  readonly #manager: ReplicaManager;
  readonly #rows: string[] = [];
  #topology;
  #request;
  #link;
  #calls = [];
  #records = [];
  #kept = 0;
  #hasHandlers = false;
  #isWindingDown = false;

  constructor(...founders) {
    super();
    this.#topology = foundTopology('cluster', foundingSettings({ slots: 1 }), founders);
    const world = { ...this.world, network: { dial: () => this.#dial() } };
    const parts = {
      world,
      self: a,
      storage: this.#storage,
      journal: this.#journal,
      dialler: new Dialler(world),
      promises: { keptUntilMs: 0 },
      open: () => this.effect('serve the slot'),
      close: () => this.effect('stop serving it'),
      windDown: (slots) => {
        if (slots.length > 0 && !this.#isWindingDown) this.effect('wind its handlers down');
        this.#isWindingDown = slots.length > 0;
        return this.#hasHandlers ? [] : slots;
      },
      arrange: (request) => {
        this.#request = request;
        this.effect(`ask the keeper: ${request.edits.map(({ kind, node }) => `${kind} ${node}`).join(', ')}`);
      },
    };
    this.#manager = new ReplicaManager(parts, this.#topology);
    this.#journal.lease(Number.POSITIVE_INFINITY);
  }

  /** With `b` as its backup, and no lines so far. */
  static async inSync() {
    const owner = new Owner(a, b);
    await owner.change('start');
    await owner.answerCalls();
    owner.take();
    return owner;
  }

  change(line: string, ...changes) {
    return this.input(line, () => {
      this.#topology = changes.reduce(apply, this.#topology);
      this.#manager.update(this.#topology);
    });
  }

  agree() {
    return this.change('the keeper agrees', this.#request);
  }

  write(row: string) {
    this.#rows.push(row);
    return this.input(`write ${row}`, () => {
      this.#journal.writeBatchOf(slot).put(slot, table, row, Buffer.of(1), 0, 1);
      this.#journal.seal();
      this.#journal.commit(() => this.effect(`acknowledge ${row}`));
    });
  }

  runHandlers(areAtWork: boolean) {
    return this.input(areAtWork ? 'a handler is at work' : 'the handler ends', () => {
      this.#hasHandlers = areAtWork;
    });
  }

  /** As if `b` had kept a record of an earlier owner that never reached `a`. */
  putBackupAhead() {
    const writeBatch = this.#copy.ownWriteBatch();
    writeBatch.put(slot, table, 'unseen', Buffer.of(1), 0, 1);
    this.#copy.appendOwn(writeBatch.seal({ epoch: this.#topology.epoch, batch: 9 }));
  }

  answerCalls() {
    return this.input('b answers', () => {
      for (const [id, method] of this.#calls.splice(0)) {
        const result = method === 'claim' ? [this.#copy.position(slot)] : undefined;
        this.#link.onFrame(Buffer.concat([Buffer.of(Kind.result), encode([id, null, result])]));
      }
    });
  }

  /** Until no more records come, since a catch-up sends the next only when the last are kept. */
  keepRecords() {
    const keep = () => {
      if (this.#records.length === 0) return;
      const lacking = this.#rows.filter((row) => !this.#copy.get(slot, table, row));
      this.#kept += this.#records.length;
      for (const record of this.#records.splice(0)) this.#copy.append(record);
      for (const row of lacking) if (this.#copy.get(slot, table, row)) this.effect(`b has ${row}`);
      this.#link.onFrame(Buffer.of(Kind.kept, this.#kept));
      this.clock.after(1, keep);
    };
    return this.input('b keeps the records', keep);
  }

  loseLink() {
    return this.input('the link to b is lost', () => this.#link.onClose());
  }

  #dial() {
    [this.#calls, this.#records, this.#kept] = [[], [], 0];
    this.#link = linkTo((frame) => {
      if (frame[0] === Kind.record) this.#records.push(frame.subarray(1));
      if (frame[0] !== Kind.call) return;
      const call = decode(frame, 1);
      this.#calls.push(call);
      this.effect(`call b: ${call[1]}`);
    });
    return this.#link;
  }
}

const incarnationOf = ({ id, incarnation }) => ({ node: id, incarnation });
const capacity = (node, capacity) => ({ kind: 'command', id: node, command: { kind: 'capacity', node, capacity } });

test("a slot is served only once its backup's copy is claimed, and a write is acknowledged only once it is there", async () => {
  const owner = new Owner(a, b);
  await owner.change('start');
  await owner.answerCalls();
  await owner.write('x');
  await owner.keepRecords();
  expect(owner.take()).toMatchInlineSnapshot(`
    "
    > start
        call b: claim
    > b answers
        serve the slot
    > write x
    > b keeps the records
        b has x
        acknowledge x
    "
  `);
});

test('a new backup is claimed, caught up while writes go on, and admitted only when it has everything', async () => {
  const owner = new Owner(a);
  await owner.change('start');
  await owner.write('x');
  await owner.change('b joins', { kind: 'join', identity: b }, { kind: 'up', ...incarnationOf(b) });
  await owner.answerCalls();
  await owner.write('y');
  await owner.keepRecords();
  await owner.agree();
  expect(owner.take()).toMatchInlineSnapshot(`
    "
    > start
        serve the slot
    > write x
        acknowledge x
    > b joins
        call b: claim
    > b answers
    > write y
    > b keeps the records
        b has x
        b has y
        acknowledge y
        ask the keeper: admit b
    > the keeper agrees
    "
  `);
});

test('a write that a backup missed is acknowledged only once that backup is expelled, and it is then caught up', async () => {
  const owner = await Owner.inSync();
  await owner.write('x');
  await owner.loseLink();
  await owner.answerCalls();
  await owner.agree();
  await owner.keepRecords();
  expect(owner.take()).toMatchInlineSnapshot(`
    "
    > write x
    > the link to b is lost
        call b: claim
    > b answers
        ask the keeper: expel b
    > the keeper agrees
        acknowledge x
    > b keeps the records
        b has x
        ask the keeper: admit b
    "
  `);
});

test('a slot is handed over after its handlers have ended, its last write is kept, and its backup is released', async () => {
  const owner = await Owner.inSync();
  await owner.runHandlers(true);
  await owner.change('the plan gives the slot to b', capacity('b', 1000));
  await owner.write('x');
  await owner.runHandlers(false);
  await owner.keepRecords();
  await owner.answerCalls();
  await owner.agree();
  expect(owner.take()).toMatchInlineSnapshot(`
    "
    > a handler is at work
    > the plan gives the slot to b
        wind its handlers down
    > write x
    > the handler ends
        stop serving it
    > b keeps the records
        b has x
        acknowledge x
        call b: release
    > b answers
        ask the keeper: switch b
    > the keeper agrees
    "
  `);
});

test('an owner whose backup has more than it has hands the slot over, and never serves it', async () => {
  const owner = new Owner(a, b);
  owner.putBackupAhead();
  await owner.change('start');
  await owner.answerCalls();
  await owner.answerCalls();
  expect(owner.take()).toMatchInlineSnapshot(`
    "
    > start
        call b: claim
    > b answers
        wind its handlers down
        call b: release
    > b answers
        ask the keeper: switch b
    "
  `);
});
