import type { Cancel, Clock } from '../../base/world.ts';
import { type Disk, type DiskFile, type Store, syncFile } from '../../storage/disk.ts';
import type { DiskCondition } from '../../topology/topology.ts';

/** A quick sync can span two ticks of a busy thread, which must stay well below `slowMs`. */
const tickMs = 25;
/** Many times what a spinning disk takes. */
const slowMs = 150;
export const hungMs = 1000;
/** Slowness goes by the median of this many, so a single stall is none. */
const syncsJudged = 7;
export const probeMs = 250;
/** A verdict outlasts its evidence by this much: time for the next probe to hang too. */
const calmMs = 2000;
const probeName = 'probe';

interface Parts {
  readonly clock: Clock;
  /** Whether to test a disk that has no work and has given no cause. */
  isInDoubt(): boolean;
  onTick(): void;
}

/**
 * Times the calls that storage makes to its disk. Time is counted in ticks, so neither a long handler nor a pause of
 * the process is held against the disk. A sound disk that has no work costs no tick and no write.
 */
export class DiskWatch {
  /** Stands still between ticks. */
  nowMs = 0;

  readonly #parts: Parts;
  /** Oldest first. */
  readonly #fileCalls = new Set<{ readonly sinceMs: number }>();
  /** The store queues its calls, so what counts is the time since it last ended any. */
  readonly #storeCalls = { count: 0, sinceMs: 0 };
  readonly #syncsMs: number[] = new Array(syncsJudged).fill(0);
  #disk: Disk | undefined;
  #hungUntilMs = 0;
  #slowUntilMs = 0;
  #probeAtMs = probeMs;
  #cancelTick: Cancel | undefined;
  #isClosed = false;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  get condition(): DiskCondition {
    return this.nowMs < this.#hungUntilMs ? 'hung' : this.nowMs < this.#slowUntilMs ? 'slow' : 'ok';
  }

  /** How long the disk has kept storage waiting now. */
  get stalledMs(): number {
    const [oldest] = this.#fileCalls;
    const store = this.#storeCalls;
    return this.nowMs - Math.min(oldest?.sinceMs ?? this.nowMs, store.count > 0 ? store.sinceMs : this.nowMs);
  }

  /** The median of the latest syncs, to the nearest tick. */
  get syncMs(): number {
    return this.#syncsMs.toSorted((a, b) => a - b)[syncsJudged >> 1]!;
  }

  /** The same disk, timed. Opening the store is not, since checking a large one takes long on any disk. */
  watched(disk: Disk): Disk {
    this.#disk = {
      list: () => this.#timed(disk.list()),
      open: async (name, use) => this.#watchedFile(await this.#timed(disk.open(name, use))),
      remove: (name) => this.#timed(disk.remove(name)),
      syncFolder: () => this.#timed(disk.syncFolder()),
      pathOf: (name) => disk.pathOf(name),
      openStore: async (onDamage) => this.#watchedStore(await disk.openStore(onDamage)),
    };
    return this.#disk;
  }

  /** Call it when `isInDoubt` may have become true. */
  wake(): void {
    if (this.#disk && !this.#isClosed) this.#cancelTick ??= this.#parts.clock.after(tickMs, () => this.#tick());
  }

  close(): void {
    this.#isClosed = true;
    this.#cancelTick?.();
  }

  #tick(): void {
    this.#cancelTick = undefined;
    this.nowMs += tickMs;
    if (this.stalledMs >= hungMs) this.#hungUntilMs = this.nowMs + calmMs;
    if (this.syncMs >= slowMs) this.#slowUntilMs = this.nowMs + calmMs;
    const isBusy = this.#fileCalls.size + this.#storeCalls.count > 0;
    const isInDoubt = this.condition !== 'ok' || this.#parts.isInDoubt();
    if (isBusy || isInDoubt) this.wake();
    // Never beside another call: each one that hangs keeps one of the process's few threads for files.
    if (isBusy || !isInDoubt) this.#probeAtMs = this.nowMs + probeMs;
    else if (this.nowMs >= this.#probeAtMs) void this.#probe(this.#disk!);
    this.#parts.onTick();
  }

  /** Makes a file in place of writing to one, since a write is made on this thread and could hang it. */
  async #probe(disk: Disk): Promise<void> {
    this.#probeAtMs = this.nowMs + probeMs;
    try {
      const file = await disk.open(probeName);
      await syncFile(file).finally(() => file.close());
      await disk.remove(probeName);
    } catch {
      // A disk that refuses has answered, and storage finds such failures for itself.
    }
  }

  #watchedFile(file: DiskFile): DiskFile {
    return {
      size: () => this.#timed(file.size()),
      read: (at, count) => this.#timed(file.read(at, count)),
      write: (parts, at) => file.write(parts, at),
      sync: (done) => {
        const call = { sinceMs: this.nowMs };
        file.sync((error) => {
          this.#fileCalls.delete(call);
          this.#syncsMs.shift();
          this.#syncsMs.push(this.nowMs - call.sinceMs);
          done(error);
        });
        this.#fileCalls.add(call);
        this.wake();
      },
      close: () => this.#timed(file.close()),
    };
  }

  #watchedStore(store: Store): Store {
    return {
      get: (key) => store.get(key),
      range: (from, before, maxBytes) => this.#timedInStore(store.range(from, before, maxBytes)),
      batch: () => {
        const batch = store.batch();
        return { ...batch, commit: () => this.#timedInStore(batch.commit()) };
      },
      bytes: () => store.bytes(),
      // It takes long on any disk.
      rewrite: () => store.rewrite(),
      close: () => this.#timedInStore(store.close()),
    };
  }

  #timed<Result>(work: Promise<Result>): Promise<Result> {
    const call = { sinceMs: this.nowMs };
    this.#fileCalls.add(call);
    this.wake();
    return work.finally(() => this.#fileCalls.delete(call));
  }

  #timedInStore<Result>(work: Promise<Result>): Promise<Result> {
    const calls = this.#storeCalls;
    if (calls.count++ === 0) calls.sinceMs = this.nowMs;
    this.wake();
    return work.finally(() => {
      calls.count--;
      calls.sinceMs = this.nowMs;
    });
  }
}
