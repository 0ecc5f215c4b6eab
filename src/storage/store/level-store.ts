// The store on disk: LevelDB, and the checks that it leaves out.
//
// The LevelDB in classic-level is 1.20, which can compact a key's newer version past its older one when the two lie in
// neighbouring tables (google/leveldb#320). A compaction keeps two versions only for a snapshot that is older than a
// write. So we take no snapshots, and never write while an iterator is open, as each holds one. `get`, `getMany` and
// `has` hold one too; `getSync` does not.
import { access } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { type BatchOperation, ClassicLevel } from 'classic-level';
import { messageOf, SlotmeshError } from '../../base/errors.ts';
import { damaged, diskFailure, type Entries, type Entry, type Store, type StoreBatch } from '../disk.ts';
import { unlessMissing } from '../files.ts';
import { crc32c } from './crc32c.ts';
import { adoptSuccessor, hasRoom, makeSuccessor, markWhole, removeFolder } from './level-folders.ts';
import { adoptRewrite, isMarkedSound, type Level, markSound, rewrite } from './level-rewrite.ts';
import { isTableSound, listTables, type TableFile } from './level-tables.ts';
import { ReadWriteLock } from './read-write-lock.ts';
import { keyAfter, pagesOf } from './store-keys.ts';

export const levelOptions = {
  keyEncoding: 'buffer',
  valueEncoding: 'buffer',
  // Uncompressed blocks are read in place, and can be checked without a decompressor.
  compression: false,
  // Both set the size of tables.
  writeBufferSize: 2 * 1024 * 1024,
  maxFileSize: 1024 * 1024,
  // A point read walks less of a small block.
  blockSize: 2048,
  // Open tables are mapped into memory. This is the fewest that LevelDB allows: 64, and ten other files.
  maxOpenFiles: 74,
} as const;

const checksumBytes = 4;
const largeValueBytes = 512;

/** Entries fetched by one call, which are turned into objects without a pause. */
const rangeEntriesMax = 2000;

/** What a rewrite copies while writes to the store wait. */
const copyPageBytes = 512 * 1024;

/** Tables that are checked before the store opens, newest first. The rest are checked right after. */
const openingCheckBytes = 256 * 1024 * 1024;

/** So that some tables are read while another is checked. */
const openingChecksAtOnce = 4;

/** Checks in the background read about 20 MB a second, and start over this long after they finish. */
const scrubBytesPerMs = 20_000;
const defaultScrubPeriodMs = 60 * 60 * 1000;

/** An entry counts as this many bytes more, so that small ones do not keep the event loop busy. */
const scrubEntryBytes = 512;

/**
 * LevelDB passes over damage in its own log in silence. So every batch leaves its number in one of this many keys,
 * and a lost batch shows as a gap.
 */
const batchKeyCount = 1024;

export async function openLevelStore(
  path: string,
  onDamage: (error: SlotmeshError) => void,
  scrubPeriodMs: number = defaultScrubPeriodMs,
): Promise<Store> {
  await adoptRewrite(path);
  await adoptSuccessor(path);
  const oldTables = (await unlessMissing(listTables(path))) ?? [];
  // LevelDB would take a folder without this file for a new store, and delete the tables in it.
  if (oldTables.length > 0) {
    await access(join(path, 'CURRENT')).catch(() => Promise.reject(damaged(join(path, 'CURRENT'), 'is missing')));
  }
  // Before LevelDB opens, since a compaction would copy damage into a new table under fresh checksums.
  let checkedBytes = 0;
  const unsound: TableFile[] = [];
  const unchecked = oldTables.values();
  const checkInTurn = async (): Promise<void> => {
    for (const table of unchecked) {
      if (checkedBytes >= openingCheckBytes) return;
      checkedBytes += table.bytes;
      if (!(await isTableSound(table))) unsound.push(table);
    }
  };
  await Promise.all(Array.from({ length: openingChecksAtOnce }, checkInTurn));
  const level: Level = new ClassicLevel(path, levelOptions);
  try {
    await level.open();
    const isOld = !isMarkedSound(level) && tablesInUse(level).size > 0;
    const checkTables = async (): Promise<void> => {
      const inUse = tablesInUse(level);
      for (const table of await listTables(path)) {
        // A crash leaves half-written tables too. Those LevelDB has deleted by now, or written again.
        if (unsound.some((old) => old.path === table.path && old.changedMs === table.changedMs)) throw badTable(table);
        // A rewrite would hide damage in any table.
        if (isOld && inUse.has(labelOf(table)) && !(await isTableSound(table))) throw badTable(table);
      }
    };
    if (isOld) {
      await rewrite(level, levelOptions, checkTables);
      await level.close();
      return await openLevelStore(path, onDamage, scrubPeriodMs);
    }
    await checkTables();
    if (!isMarkedSound(level)) await markSound(level);
    const store = new LevelStore(level, path);
    await store.findLastBatch();
    store.scrub(checkedBytes >= openingCheckBytes ? 0 : scrubPeriodMs, scrubPeriodMs, onDamage);
    return store;
  } catch (error) {
    await level.close().catch(() => {});
    throw translate(path, error);
  }
}

class LevelStore implements Store {
  #level: Level;
  /** Gets every write too, for as long as a restart might open either: the copy during a rewrite, and then the original. */
  #second: Level | undefined;
  #rewrites = 0;
  #bytes: number | undefined;
  #rewriting: Promise<unknown> | undefined;
  /** For each batch that has changes and is not committed yet, those who wait for that. */
  readonly #openBatches = new Set<(() => void)[]>();
  readonly #path: string;
  readonly #closed = new AbortController();
  readonly #lock = new ReadWriteLock();
  #lastBatch = -1;

  constructor(level: Level, path: string) {
    this.#level = level;
    this.#path = path;
  }

  async findLastBatch(): Promise<void> {
    const { entries } = await this.range(Buffer.of(0), Buffer.of(1), 1024 * 1024);
    const numbers = entries.map(([, value]) => value.readDoubleLE());
    this.#lastBatch = Math.max(-1, ...numbers);
    const count = Math.min(this.#lastBatch + 1, batchKeyCount);
    if (numbers.length !== count || numbers.some((number) => number <= this.#lastBatch - count)) {
      throw damaged(this.#path, 'has lost a part of its own log');
    }
  }

  get(key: Buffer): Buffer | undefined {
    try {
      const sealed = this.#level.getSync(key);
      return sealed && this.#unseal(key, sealed);
    } catch (error) {
      throw translate(this.#path, error);
    }
  }

  range(from: Buffer, before: Buffer, maxBytes: number): Promise<Entries> {
    return this.#lock.read(() => this.#range(from, before, maxBytes));
  }

  batch(): StoreBatch {
    let changes: Changes[] | undefined;
    const waiters: (() => void)[] = [];
    const begin = (valueBytes: number): Changes[] => {
      this.#openBatches.add(waiters);
      const levels = this.#second ? [this.#level, this.#second] : [this.#level];
      return levels.map((level) => changesFor(level, valueBytes));
    };
    const put = (key: Buffer, value: Buffer): void => {
      const sealed = seal(key, value);
      changes ??= begin(value.length);
      for (const each of changes) each.put(key, sealed);
    };
    return {
      put,
      delete: (key) => {
        changes ??= begin(0);
        for (const each of changes) each.del(key);
      },
      commit: async () => {
        const number = Buffer.alloc(8);
        number.writeDoubleLE(++this.#lastBatch);
        const place = this.#lastBatch % batchKeyCount;
        put(Buffer.of(0, place >>> 8, place & 0xff), number);
        try {
          await this.#lock.write(async () => {
            for (const each of changes!) await each.write({ sync: true });
          });
        } catch (error) {
          throw translate(this.#path, error);
        } finally {
          this.#bytes = undefined;
          this.#openBatches.delete(waiters);
          for (const done of waiters) done();
        }
      },
    };
  }

  bytes(): number {
    this.#bytes ??= [...tablesInUse(this.#level)].reduce((sum, label) => sum + Number(label.split(':')[1]), 0);
    return this.#bytes;
  }

  /** Compacting would not do: LevelDB keeps deleted keys in its last level, its manifest and its log of messages. */
  rewrite(): Promise<boolean> {
    const rewriting = this.#rewrite().catch((error: unknown) => Promise.reject(translate(this.#path, error)));
    this.#rewriting = rewriting.catch(() => {});
    return rewriting;
  }

  async close(): Promise<void> {
    this.#closed.abort();
    for (const waiters of this.#openBatches) for (const done of waiters) done();
    await this.#rewriting;
    await this.#lock.write(() => Promise.all([this.#level.close(), this.#second?.close()]));
  }

  async #rewrite(): Promise<boolean> {
    const { signal } = this.#closed;
    signal.throwIfAborted();
    const old = this.#level;
    // The copy would hide damage under fresh checksums.
    for (const table of await listTables(old.location)) {
      signal.throwIfAborted();
      await this.#check(table);
    }
    const successor: Level = new ClassicLevel(await makeSuccessor(this.#path, ++this.#rewrites), levelOptions);
    let spent: Level | undefined = successor;
    try {
      await successor.open();
      this.#second = successor;
      await this.#batchesEnded();
      if (!(await this.#copyTo(successor))) return false;
      await markSound(successor);
      await this.#lock.write(async () => {
        signal.throwIfAborted();
        // If the mark fails, it is not known which of the two counts, so both stay.
        this.#level = successor;
        this.#second = old;
        this.#bytes = undefined;
        spent = undefined;
        await markWhole(successor.location);
        spent = old;
      });
      return true;
    } finally {
      if (spent) await this.#letGo(spent);
    }
  }

  async #letGo(spent: Level): Promise<void> {
    this.#second = undefined;
    await this.#batchesEnded();
    await this.#lock.write(() => spent.close());
    await removeFolder(spent.location);
  }

  /** A page is read and written while no batch is, so the copy never gets an entry after a newer one. */
  async #copyTo(successor: Level): Promise<boolean> {
    for (let from: Buffer | undefined = Buffer.of(0); from; ) {
      this.#closed.signal.throwIfAborted();
      if (!(await hasRoom(successor.location))) return false;
      const start: Buffer = from;
      from = await this.#lock.read(async () => {
        const { entries, more } = await this.#range(start, Buffer.of(0xff), copyPageBytes);
        const changes = changesFor(successor, entries[0]?.[1].length ?? 0);
        for (const [key, value] of entries) changes.put(key, seal(key, value));
        await changes.write({ sync: true });
        return more ? keyAfter(entries.at(-1)![0]) : undefined;
      });
    }
    return true;
  }

  /** A batch goes to the LevelDBs that were written to when it began. */
  async #batchesEnded(): Promise<void> {
    if (this.#closed.signal.aborted) return;
    await Promise.all([...this.#openBatches].map((waiters) => new Promise<void>((done) => waiters.push(done))));
  }

  /** Only a table in use is known to be complete. */
  async #check(table: TableFile): Promise<void> {
    if (tablesInUse(this.#level).has(labelOf(table)) && !(await isTableSound(table))) throw badTable(table);
  }

  /** Checks every table and every entry again and again, until the store is closed. */
  scrub(firstDelayMs: number, periodMs: number, onDamage: (error: SlotmeshError) => void): void {
    const { signal } = this.#closed;
    const pause = (delayMs: number): Promise<void> => delay(delayMs, undefined, { signal, ref: false });
    const run = async (): Promise<void> => {
      for (await pause(firstDelayMs); ; await pause(periodMs)) {
        // A rewrite may take the folder away.
        for (const table of ((await unlessMissing(listTables(this.#level.location))) ?? []).reverse()) {
          await this.#check(table);
          await pause(table.bytes / scrubBytesPerMs);
        }
        // A compaction gives a damaged key fresh block checksums, but the entry's own checksum still fails.
        for await (const entries of pagesOf(this, Buffer.of(0), Buffer.of(0xff))) {
          await pause(entries.reduce((sum, [, value]) => sum + scrubEntryBytes + value.length, 0) / scrubBytesPerMs);
        }
      }
    };
    run().catch((error: unknown) => signal.aborted || onDamage(translate(this.#path, error)));
  }

  async #range(gte: Buffer, lt: Buffer, maxBytes: number): Promise<Entries> {
    const highWaterMarkBytes = Math.min(maxBytes, 2 ** 30);
    try {
      const iterator = this.#level.iterator({ gte, lt, highWaterMarkBytes });
      try {
        const found = await iterator.nextv(rangeEntriesMax);
        const bytes = found.reduce((sum, [key, sealed]) => sum + key.length + sealed.length, 0);
        const entries = found.map(([key, sealed]): Entry => [key, this.#unseal(key, sealed)]);
        return { entries, more: found.length === rangeEntriesMax || (found.length > 0 && bytes >= highWaterMarkBytes) };
      } finally {
        await iterator.close();
      }
    } catch (error) {
      throw translate(this.#path, error);
    }
  }

  #unseal(key: Buffer, sealed: Buffer): Buffer {
    const end = sealed.length - checksumBytes;
    if (end < 0 || sealed.readInt32LE(end) !== checksum(key, sealed, end)) {
      throw damaged(this.#path, 'holds an entry that does not match its checksum');
    }
    return sealed.subarray(0, end);
  }
}

interface Changes {
  put(key: Buffer, value: Buffer): unknown;
  del(key: Buffer): unknown;
  write(options: { sync: boolean }): Promise<void>;
}

function changesFor(level: Level, firstValueBytes: number): Changes {
  return firstValueBytes < largeValueBytes ? level.batch() : listedChanges(level);
}

/**
 * For large values. A chained batch's native copy stays until the collector happens to come by, where this one's goes
 * at once. For many small values it is the other way round: the list itself would swell the heap.
 */
function listedChanges(level: Level): Changes {
  const changes: BatchOperation<Level, Buffer, Buffer>[] = [];
  return {
    put: (key, value) => changes.push({ type: 'put', key, value }),
    del: (key) => changes.push({ type: 'del', key }),
    write: (options) => level.batch(changes, options),
  };
}

function checksum(key: Buffer, value: Buffer, end: number): number {
  return crc32c(value, 0, end, crc32c(key, 0, key.length));
}

function seal(key: Buffer, value: Buffer): Buffer {
  const sealed = Buffer.allocUnsafe(value.length + checksumBytes);
  sealed.set(value);
  sealed.writeInt32LE(checksum(key, value, value.length), value.length);
  return sealed;
}

/** Each as LevelDB lists it: its number and its size. */
function tablesInUse(level: Level): Set<string> {
  return new Set(level.getProperty('leveldb.sstables').match(/(?<=^ )\d+:\d+/gm));
}

function labelOf({ path, bytes }: TableFile): string {
  return `${Number.parseInt(basename(path), 10)}:${bytes}`;
}

function badTable({ path }: TableFile): SlotmeshError {
  return damaged(path, 'does not match its checksums');
}

function translate(path: string, thrown: unknown): SlotmeshError {
  if (thrown instanceof SlotmeshError) return thrown;
  const cause = (thrown as Error).cause ?? thrown;
  const message = messageOf(cause);
  // LevelDB says "Invalid argument" of a read past the end of a table.
  const isDamage = /^(Corruption|NotFound|Invalid argument)|No such file|: Invalid argument$/.test(message);
  return isDamage ? damaged(path, `is damaged (${message})`) : diskFailure(path, cause);
}
