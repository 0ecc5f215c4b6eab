import { decode, encode } from '../base/codec.ts';
import type { SlotmeshError } from '../base/errors.ts';
import { randomId } from '../base/random.ts';
import type { World } from '../base/world.ts';
import { Breaker } from './breaker.ts';
import { Contents } from './contents.ts';
import type { Storage } from './contract.ts';
import { Notes } from './dedup/notes.ts';
import { type Disk, damaged, type Store } from './disk.ts';
import { LayeredRows } from './layered-rows.ts';
import { Log, segmentsMax } from './log/log.ts';
import { replayLog } from './log/recovery.ts';
import { listSegments, segmentsIn } from './log/segment.ts';
import { type Checkpoint, type CrashMarker, LoggedStorage, type RecordLog } from './logged-storage.ts';
import type { PositionList } from './positions.ts';
import { markPurged, purgedEpochIn } from './purge-mark.ts';
import { defaultSizes, type StorageSizes } from './sizes.ts';
import { Slices } from './slices.ts';
import { Mark, markName, openCrashMarker, type Synced } from './small-files.ts';
import { MemoryStore } from './store/memory-store.ts';
import { checkpointKey } from './store/store-keys.ts';
import { UndoLog } from './store/undo-log.ts';

type StorageWorld = Pick<World, 'clock' | 'random' | 'log'>;

export interface StorageOptions extends Partial<StorageSizes> {
  /** Called once, with `DISK_FAILED` or `DATA_DAMAGED`. No `sync` calls back afterwards; close the storage. */
  onFailure(error: SlotmeshError): void;
}

/** Recovers what the disk holds, or starts a new copy on an empty one. Rejects with `DISK_FAILED` or `DATA_DAMAGED`. */
export async function openStorage(disk: Disk, world: StorageWorld, options: StorageOptions): Promise<Storage> {
  const sizes = { ...defaultSizes, ...options };
  const breaker = new Breaker(disk.pathOf(''));
  const opened: { close(): Promise<void> }[] = [];
  try {
    const store = await disk.openStore((error) => breaker.trip(error));
    opened.push(store);
    const mark = new Mark(await disk.open(markName));
    opened.push(mark);
    const { checkpoint, synced } = await findStart(disk, store, mark, world);
    const { copy } = checkpoint;
    const contents = contentsOver(store, world, sizes);
    await contents.rows.load();
    await contents.notes.load(store, checkpoint);
    // Only segments that are known to be on disk are spilled from, and nothing else needs the event loop yet.
    const slices = new Slices(store, sizes.sliceEntries, { async logged() {}, async pause() {} });
    await UndoLog.discardAll(store, slices);
    const names = await disk.list();
    const segments = await replayLog(disk, segmentsIn(names), checkpoint, synced, contents, slices, world.clock.now());
    const replayed = segments.filter(({ number }) => number >= checkpoint.segment);
    // A node that restarts often and writes little must still be rid of its segments.
    const unsavedBytes = replayed.length > segmentsMax ? Infinity : replayed.reduce((sum, { bytes }) => sum + bytes, 0);
    const purgedEpoch = purgedEpochIn(names);
    const crashMarker = await openCrashMarker(disk);
    opened.push(crashMarker);

    const positions = (): PositionList => contents.positions.list();
    const journal = new Log({ disk, copy, mark, segments, breaker, sizes, world, positions });
    opened[opened.indexOf(mark)] = journal;
    // A new segment, so that nothing is ever written next to the remains of a torn tail.
    journal.roll();
    await breaker.until((done) => journal.sync(done));
    if (breaker.error) throw breaker.error;
    breaker.onFailure = (error) => options.onFailure(error);
    const parts = { copy, contents, journal, crashMarker, breaker, sizes, world, unsavedBytes, purgedEpoch };
    return new LoggedStorage({ ...parts, markPurged: (epoch) => markPurged(disk, epoch) });
  } catch (thrown) {
    const error = breaker.trip(thrown);
    await Promise.allSettled(opened.map((part) => part.close()));
    throw error;
  }
}

/** Storage that lasts as long as the process. */
export function memoryStorage(world: StorageWorld, given: Partial<StorageSizes> = {}): Storage {
  // There is no log to bound, and spilling would free no memory.
  const sizes = {
    ...defaultSizes,
    checkpointLogBytes: Infinity,
    memtableBytes: Infinity,
    reclaimBytes: Infinity,
    ...given,
  };
  const breaker = new Breaker('memory');
  breaker.onFailure = (error) => world.log.error({ error: error.message }, 'storage in memory failed');
  return new LoggedStorage({
    copy: randomId(world.random),
    contents: contentsOver(new MemoryStore(), world, sizes),
    journal: noJournal,
    crashMarker: noCrashMarker,
    breaker,
    sizes,
    world,
    unsavedBytes: 0,
    purgedEpoch: Infinity,
    async markPurged() {},
  });
}

const noJournal: RecordLog = {
  append() {},
  sync: (done) => done(),
  roll: () => 0,
  async release() {},
  changedSince: async () => new Map(),
  async close() {},
};

const noCrashMarker: CrashMarker = { last: undefined, write() {}, async close() {} };

function contentsOver(store: Store, { clock, random }: StorageWorld, sizes: StorageSizes): Contents {
  return new Contents(new LayeredRows(store, random() * 2 ** 32, sizes), new Notes(clock.now()));
}

/**
 * A new copy is made in this order: the mark, the first checkpoint, the first segment. Each vouches for those before
 * it, so one that is missing is never taken for a fresh start.
 */
async function findStart(
  disk: Disk,
  store: Store,
  mark: Mark,
  { random }: StorageWorld,
): Promise<{ checkpoint: Checkpoint; synced: Synced }> {
  const saved = store.get(checkpointKey);
  const synced = await mark.read();
  if (saved) {
    if (!synced) throw damaged(disk.pathOf(markName), 'is missing or damaged');
    return { checkpoint: decode(saved), synced };
  }
  if (synced?.segment || (await listSegments(disk)).length > 0) {
    throw damaged(disk.pathOf('store'), 'is missing or has lost its checkpoint');
  }
  const checkpoint: Checkpoint = { copy: randomId(random), segment: 1, nextId: 1, floors: new Map() };
  const start = { checkpoint, synced: { segment: 0, bytes: 0 } };
  mark.write(start.synced);
  await mark.sync();
  await disk.syncFolder();
  const batch = store.batch();
  batch.put(checkpointKey, encode(checkpoint));
  await batch.commit();
  return start;
}
