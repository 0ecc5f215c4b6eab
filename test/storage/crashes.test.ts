import { deepStrictEqual, ok, strictEqual } from 'node:assert';
import { expect, test } from 'vitest';
import { SlotmeshError } from '../../src/base/errors.ts';
import { silentLog } from '../../src/base/world.ts';
import { comparePositions, emptyPosition } from '../../src/storage/contract.ts';
import { memoryStorage } from '../../src/storage/open.ts';
import { tinySizes } from '../simulator/disk.ts';
import {
  type Change,
  countingSlot,
  linesOf,
  Model,
  names,
  pick,
  randomChanges,
  readAll,
  senders,
  slots,
  tables,
} from './model.ts';
import { Rig } from './rig.ts';

const seeds = (count: number): number[] =>
  Array.from({ length: count * Number(process.env.STORAGE_SEED_FACTOR ?? 1) }, (_, index) => index + 1);

/** Storage beside the model, both given the same random records. */
class Trial extends Rig {
  model = new Model();
  records: Change[][] = [];
  syncedCount = 0;
  historiesFound = 0;
  readonly #checks: Promise<unknown>[] = [];

  /** Writes, and reads at the same time as the log and checkpoints work. */
  async work(recordCount: number): Promise<void> {
    const { random, storage } = this;
    for (let left = recordCount; left > 0 && this.failures.length === 0; left--) {
      const changes = randomChanges(random, this.records.length);
      const count = this.records.push(changes);
      this.model.apply(
        changes,
        this.append((writeBatch) => changes.map((change) => change(writeBatch)), count),
      );
      if (random() < 0.6) {
        storage.sync(() => {
          ok(count > this.syncedCount, 'syncs call back in order');
          this.syncedCount = count;
        });
      }
      const choice = random();
      const check =
        choice < 0.2
          ? this.#checkPage()
          : choice < 0.23
            ? this.#checkCut()
            : choice < 0.3
              ? this.#checkHistory()
              : undefined;
      if (choice > 0.98)
        storage
          .purge(count)
          .catch((error) => error instanceof SlotmeshError || this.#checks.push(Promise.reject(error)));
      check?.catch((error) => error instanceof SlotmeshError || this.#checks.push(check));
      await this.scheduler.run(random() * 3);
      await Promise.all(this.#checks);
    }
  }

  /** Opens again, and finds a prefix of the records that holds all the synced ones. */
  async recover(): Promise<void> {
    const copy = this.storage.copy;
    this.failures.length = 0;
    await this.open();
    strictEqual(this.storage.copy, copy);
    const count = this.storage.position(countingSlot).batch;
    ok(count >= this.syncedCount, `${this.syncedCount} records were synced, and ${count} are left`);
    // What recovery shows counts as synced from now on.
    this.syncedCount = count;
    this.records.length = count;
    this.model = new Model();
    for (const [index, changes] of this.records.entries()) this.model.apply(changes, { epoch: 1, batch: index + 1 });
    await this.checkAll();
  }

  async checkAll(): Promise<void> {
    const { storage, model } = this;
    for (const slot of slots) {
      deepStrictEqual(storage.position(slot), model.positions.get(slot) ?? emptyPosition);
      deepStrictEqual(await this.scheduler.settle(readAll(storage, { slot, maxBytes: 300 })), model.lines(slot));
      const table = pick(tables, this.random);
      for (const name of names) {
        strictEqual(storage.get(slot, table, name)?.toString('hex'), model.rows.get(`${slot} ${table} ${name}`)?.[3]);
      }
    }
    deepStrictEqual(storage.lowWatermarks(), model.lowWatermarks);
    deepStrictEqual(storage.notes(new Set(slots)), model.notes);
    for (const sender of senders) {
      const dedupRecords = model.notes.filter((note) => note.kind === 'receipt' && note.sender === sender);
      const first = this.records.length - 10;
      const wanted = dedupRecords.filter(({ slot, number }) => slot !== 1 && number >= first && number <= first + 20);
      const found = storage.dedupRecords(sender, first, first + 20, (slot) => slot !== 1);
      deepStrictEqual(new Set(found.keys()), new Set(wanted.map(({ number }) => number)));
      for (const [number, value] of found)
        ok(wanted.some((note) => note.number === number && note.value.equals(value)));
      ok(dedupRecords.every(({ number }) => number <= storage.highestDedupRecord(sender)));
    }
  }

  #checkPage(): Promise<void> {
    const slot = pick(slots, this.random);
    const range = { slot, tables: [pick([0, 1], this.random), pick([7, 255], this.random)] as const, maxBytes: 100 };
    return this.storage.scan(range, (page) => {
      const lines = this.model.lines(slot, range.tables);
      deepStrictEqual(linesOf(slot, page), page.next ? lines.slice(0, page.rows.length) : lines);
    });
  }

  async #checkCut(): Promise<void> {
    const cut = this.storage.cut(new Set([...slots, countingSlot]));
    const expected = slots.map((slot) => this.model.lines(slot));
    deepStrictEqual([cut.notes, cut.lowWatermarks], [this.model.notes, this.model.lowWatermarks]);
    for (const [index, slot] of slots.entries()) {
      // Spills and wipes pass under the cut meanwhile.
      await new Promise<void>((resolve) => this.clock.after(this.random() * 20, resolve));
      deepStrictEqual(await readAll(cut, { slot, maxBytes: 50 }), expected[index], 'a cut shows one instant');
    }
    await cut.close();
  }

  async #checkHistory(): Promise<void> {
    const slot = pick(slots, this.random);
    const history = this.model.history.get(slot) ?? [];
    const index = Math.floor(this.random() * history.length);
    const position = history[index]?.position;
    if (!position || comparePositions(position, this.storage.position(slot)) === 0) return;
    const expected = history.slice(index + 1).flatMap(({ rows }) => rows.map(({ table, name }) => `${table} ${name}`));
    const rows = (await this.storage.changedSince(new Map([[slot, position]]))).get(slot);
    if (!rows) return;
    deepStrictEqual(new Set(rows.map(({ table, name }) => `${table} ${name}`)), new Set(expected));
    this.historiesFound++;
  }
}

/** From nearly all rows in the store to nearly all in images. */
const memtableSizes = [2048, 8192, 16_384, 2 ** 20];

async function eachSeed(count: number, run: (trial: Trial) => Promise<void>): Promise<void> {
  for (const seed of seeds(count)) {
    await run(new Trial(seed, { memtableBytes: memtableSizes[seed % memtableSizes.length] })).catch((cause) =>
      Promise.reject(new Error(`seed ${seed}: ${cause.message}`, { cause })),
    );
  }
}

async function crashOften(trial: Trial): Promise<void> {
  const { random } = trial;
  await trial.open();
  for (let life = 0; life < 6; life++) {
    await trial.work(random() * 60);
    trial.stop(pick(['crash', 'powerCut'], random));
    while (random() < 0.4) {
      // Damage that it finds is still there for `recover`.
      trial.start().catch(() => {});
      await trial.scheduler.run(random() * 12);
      trial.stop(pick(['crash', 'powerCut'], random));
    }
    await trial.recover();
  }
}

test('crashes and power cuts, in recovery too, lose nothing synced and leave no half of a record', async () => {
  let [synced, histories] = [0, 0];
  await eachSeed(30, async (trial) => {
    await crashOften(trial);
    synced += trial.syncedCount;
    histories += trial.historiesFound;
  });
  expect(synced).toBeGreaterThan(3000);
  expect(histories).toBeGreaterThan(50);
});

test('a disk that skips its syncs is caught', async () => {
  const run = eachSeed(10, (trial) => {
    trial.disk.skipsSyncs = true;
    return crashOften(trial);
  });
  await expect(run).rejects.toThrow(/were synced|damaged/);
});

test('a power cut at any moment of the first start leaves a disk that opens', () =>
  eachSeed(60, async (trial) => {
    void trial.start();
    await trial.scheduler.run(trial.random() * 10);
    trial.stop('powerCut');
    await trial.open();
    await trial.checkAll();
  }));

test.each(['isFull', 'failsSyncs'] as const)('a disk that %s stops acknowledging and loses nothing', (fault) =>
  eachSeed(12, async (trial) => {
    await trial.open();
    await trial.work(trial.random() * 60);
    trial.disk[fault] = true;
    await trial.work(200);
    const { syncedCount } = trial;
    trial.storage.sync(() => trial.syncedCount++);
    await trial.scheduler.settle(trial.storage.close());
    expect(trial.failures.map(({ code }) => code)).toEqual(['DISK_FAILED']);
    expect(trial.syncedCount).toBe(syncedCount);
    await expect(trial.open()).rejects.toMatchObject({ code: 'DISK_FAILED' });
    trial.disk[fault] = false;
    await trial.recover();
    trial.stop('powerCut');
    await trial.recover();
  }),
);

test('damage to any file is either named or harmless', async () => {
  const named = new Set<string>();
  await eachSeed(60, async (trial) => {
    await trial.open();
    await trial.work(10 + trial.random() * 40);
    await trial.sync();
    trial.syncedCount = trial.records.length;
    trial.stop('crash');
    const name = trial.disk.damage(pick(['flip', 'truncate', 'remove'], trial.random));
    await trial.recover().catch((error) => {
      expect(error).toMatchObject({ code: 'DATA_DAMAGED', message: expect.stringContaining(name) });
      named.add(name.replace(/^\d+/, ''));
    });
  });
  expect([...named].sort()).toEqual(['.log', 'store', 'synced']);
});

test('storage in memory agrees with the model', () =>
  eachSeed(5, async (trial) => {
    trial.storage = memoryStorage({ clock: trial.clock, random: trial.random, log: silentLog }, tinySizes);
    for (let round = 0; round < 4; round++) {
      await trial.work(50);
      await trial.checkAll();
    }
    expect(trial.historiesFound).toBe(0);
  }));
