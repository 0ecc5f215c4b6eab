import type { Random } from '../../src/base/random.ts';
import type { Clock } from '../../src/base/world.ts';
import { type Disk, type DiskFile, damaged, type Store } from '../../src/storage/disk.ts';
import type { StorageSizes } from '../../src/storage/sizes.ts';
import { MemoryStore } from '../../src/storage/store/memory-store.ts';

/** Takes a short run through many checkpoints and segments. */
export const tinySizes: StorageSizes = {
  memtableBytes: 8192,
  partitionBytes: 2048,
  backlogBytes: 512,
  checkpointLogBytes: 8192,
  sliceEntries: 16,
  segmentBytes: 2048,
  retainedLogBytes: 16_384,
  paddingBytes: 256,
  changesBytes: 1024 * 1024,
  reclaimBytes: 8192,
  reclaimLookMs: 2000,
};

/** A power cut keeps or loses each sector whole. Far below a real one, so that small records tear too. */
const sectorBytes = 32;

/** How soon a call that hung goes on, once the disk answers again. */
export const hungPollMs = 50;

interface Write {
  readonly at: number;
  readonly bytes: Buffer;
}

/** Bytes that grow as they are written to. */
class Image {
  size = 0;
  #bytes = Buffer.alloc(0);

  get bytes(): Buffer {
    return this.#bytes.subarray(0, this.size);
  }

  write({ at, bytes }: Write): void {
    const end = at + bytes.length;
    if (end > this.#bytes.length) this.#bytes = Buffer.concat([this.#bytes], end * 2);
    if (at > this.size) this.#bytes.fill(0, this.size, at);
    this.#bytes.set(bytes, at);
    this.size = Math.max(this.size, end);
  }
}

interface File {
  /** What reads see, and what a power cut is sure to leave. */
  cached: Image;
  readonly durable: Image;
  unsynced: Write[];
}

/** One machine's disk. It outlives processes: each start mounts it anew. */
export class SimulatedDisk {
  /** A sync takes up to this long, and a read a tenth of it. */
  syncMs = 2;
  /** Added to every sync. */
  delayMs = 0;
  /** What gives no answer, for as long as this is set. */
  hung: 'all' | 'store' | undefined;
  /** Nothing can grow: a write stops partway, and a commit to the store fails. */
  isFull = false;
  /** Syncs fail, and what they covered stays readable but never reaches the disk, as on Linux. */
  failsSyncs = false;
  /** A planted fault: syncs report success and do nothing. */
  skipsSyncs = false;
  readonly #random: Random;
  #files = new Map<string, File>();
  /** The folder as of its last sync. */
  #durableFiles = new Map<string, File>();
  #store = new MemoryStore();
  #isStoreDamaged = false;
  /** All that was written to the store since it was last rewritten. A real one may keep any of it in its files. */
  #debris: string[] = [];
  /** Commits on their way, which a crash may or may not let through. */
  #commits = new Set<() => void>();
  /** Rises with each crash, which ends the work of earlier mounts. */
  #incarnation = 0;

  constructor(random: Random) {
    this.#random = random;
  }

  /** The disk as one process sees it. All waiting is on that process's clock. */
  mount(clock: Clock): Disk {
    const incarnation = this.#incarnation;
    const laterUnless =
      (isHung: () => boolean): Later =>
      (share, work) =>
        new Promise((resolve, reject) => {
          const answer = (): void => {
            if (incarnation !== this.#incarnation) return;
            if (isHung()) clock.after(hungPollMs, answer);
            else (async () => work())().then(resolve, reject);
          };
          clock.after(this.#random() * this.syncMs * share + (share === 1 ? this.delayMs : 0), answer);
        });
    const later = laterUnless(() => this.hung === 'all');
    const laterInStore = laterUnless(() => this.hung !== undefined);
    return {
      list: () => later(0.1, () => this.names()),
      open: (name) =>
        later(0.1, () => {
          const file = this.#files.get(name) ?? { cached: new Image(), durable: new Image(), unsynced: [] };
          this.#files.set(name, file);
          return this.#handle(file, incarnation, later);
        }),
      remove: (name) => later(0.1, () => void this.#files.delete(name)),
      syncFolder: () =>
        later(1, () => {
          this.#durableFiles = new Map(this.#files);
        }),
      pathOf: (name) => `disk/${name}`,
      openStore: () => laterInStore(1, () => this.#openStore(laterInStore)),
    };
  }

  names(): string[] {
    return [...this.#files.keys()].sort();
  }

  /** Of all files, without the store. */
  get bytes(): number {
    return [...this.#files.values()].reduce((sum, file) => sum + file.cached.size, 0);
  }

  /** The files that hold the text, or would after a power cut. The name `store` stands for the store. */
  holding(text: string): string[] {
    const files = [...this.#files, ...this.#durableFiles];
    const found = files.filter(([, { cached, durable }]) =>
      [cached, durable].some(({ bytes }) => bytes.includes(text)),
    );
    const isInStore = this.#debris.some((bytes) => bytes.includes(text));
    return [...new Set(found.map(([name]) => name)), ...(isInStore ? ['store'] : [])];
  }

  /** The process died. All that it wrote is still there, though no safer than before. */
  crash(): void {
    this.#incarnation++;
    for (const commit of this.#commits) if (this.#random() < 0.5) commit();
    this.#commits = new Set();
  }

  /** Each unsynced sector and each unsynced change to the folder is kept or lost by itself. */
  powerCut(): void {
    this.crash();
    const keptShare = [0, 0.5, 0.9, 1][Math.floor(this.#random() * 4)]!;
    const isKept = (): boolean => this.#random() < keptShare;
    const files = new Map<string, File>();
    for (const name of new Set([...this.#durableFiles.keys(), ...this.#files.keys()])) {
      const file = (isKept() ? this.#files : this.#durableFiles).get(name);
      if (!file) continue;
      for (const write of file.unsynced.flatMap(sectorsOf)) if (isKept()) file.durable.write(write);
      file.unsynced = [];
      file.cached = new Image();
      file.cached.write({ at: 0, bytes: file.durable.bytes });
      files.set(name, file);
    }
    this.#files = files;
    this.#durableFiles = new Map(files);
  }

  /** Harms the named file, or one picked at random, and returns its name. The name `store` stands for the store. */
  damage(harm: 'flip' | 'truncate' | 'remove', name: string = this.#pick([...this.names(), 'store'])): string {
    const file = this.#files.get(name);
    if (name === 'store') {
      if (harm === 'remove') [this.#store, this.#debris] = [new MemoryStore(), []];
      else this.#isStoreDamaged = true;
    } else if (harm === 'remove') {
      this.#files.delete(name);
      this.#durableFiles.delete(name);
    } else if (file) {
      // Not in the zeros at the end of a segment, where it would be no damage.
      const at = Math.floor(this.#random() * (file.cached.bytes.findLastIndex((byte) => byte !== 0) + 1));
      for (const image of [file.cached, file.durable].filter(({ size }) => at < size)) {
        if (harm === 'flip') image.bytes[at]! ^= 0x10;
        else image.size = at;
      }
    }
    return name;
  }

  /** All that reads see at this instant, as `cp -r` or a snapshot of the volume has it. */
  async copy(): Promise<SimulatedDisk> {
    const copy = new SimulatedDisk(this.#random);
    for (const [name, { cached }] of this.#files) {
      const file = { cached: new Image(), durable: new Image(), unsynced: [] };
      for (const image of [file.cached, file.durable]) image.write({ at: 0, bytes: cached.bytes });
      copy.#files.set(name, file);
    }
    copy.#durableFiles = new Map(copy.#files);
    copy.#isStoreDamaged = this.#isStoreDamaged;
    copy.#debris = [...this.#debris];
    const batch = copy.#store.batch();
    const { entries } = await this.#store.range(Buffer.of(0), Buffer.of(255), Infinity);
    for (const [key, value] of entries) batch.put(key, value);
    await batch.commit();
    return copy;
  }

  /** As `DataFolder.setAside`, or a new disk: the next storage starts empty. */
  wipe(): void {
    this.#files = new Map();
    this.#durableFiles = new Map();
    this.#store = new MemoryStore();
    this.#debris = [];
    this.#isStoreDamaged = false;
  }

  #pick<T>(items: readonly T[]): T {
    return items[Math.floor(this.#random() * items.length)]!;
  }

  #handle(file: File, incarnation: number, later: Later): DiskFile {
    return {
      size: async () => file.cached.size,
      read: (at, count) => later(0.1, () => Buffer.from(file.cached.bytes.subarray(at, at + count))),
      write: (parts, at) => {
        if (incarnation !== this.#incarnation) return;
        const whole = Buffer.concat(parts);
        const room = this.isFull ? Math.max(0, file.cached.size - at) : Infinity;
        const write = { at, bytes: whole.subarray(0, room) };
        file.cached.write(write);
        file.unsynced.push(write);
        if (room < whole.length) throw new Error('ENOSPC: no space left on device');
      },
      sync: (done) => {
        const last = file.unsynced.at(-1);
        later(1, () => {
          if (this.skipsSyncs) return;
          const covered = file.unsynced.splice(0, last ? file.unsynced.indexOf(last) + 1 : 0);
          if (this.failsSyncs) throw new Error('EIO: i/o error');
          for (const write of covered) file.durable.write(write);
        }).then(() => done(), done);
      },
      async close() {},
    };
  }

  #openStore(later: Later): Store {
    const store = this.#store;
    const check = (): void => {
      if (this.#isStoreDamaged) throw damaged('disk/store', 'does not match its checksums');
    };
    check();
    return {
      async range(from, before, maxBytes) {
        // Read now and answered later, so that the caller meets whatever happens in between.
        const entries = store.range(from, before, maxBytes);
        await later(0.3, check);
        return entries;
      },
      bytes: () => 0,
      rewrite: async () => {
        const from = this.#debris.length;
        const { entries } = await store.range(Buffer.of(0), Buffer.of(255), Infinity);
        return later(1, () => {
          check();
          if (this.isFull) return false;
          this.#debris = [...entries.flat().map((bytes) => bytes.toString('latin1')), ...this.#debris.slice(from)];
          return true;
        });
      },
      async close() {},
      get(key) {
        check();
        return store.get(key);
      },
      batch: () => {
        const batch = store.batch();
        const written: string[] = [];
        const commit = (): void => {
          this.#debris.push(written.join('\n'));
          void batch.commit();
        };
        return {
          put(key, value) {
            written.push(key.toString('latin1'), value.toString('latin1'));
            batch.put(key, value);
          },
          delete(key) {
            written.push(key.toString('latin1'));
            batch.delete(key);
          },
          commit: () => {
            if (this.isFull) return Promise.reject(new Error('ENOSPC: no space left on device'));
            this.#commits.add(commit);
            return later(1, () => {
              this.#commits.delete(commit);
              commit();
              if (this.failsSyncs) throw new Error('EIO: i/o error');
            });
          },
        };
      },
    };
  }
}

/** Does the work after a share of a sync's time, unless the process has died. */
type Later = <T>(share: number, work: () => T | Promise<T>) => Promise<T>;

function sectorsOf({ at, bytes }: Write): Write[] {
  const sectors: Write[] = [];
  for (let start = at; start < at + bytes.length; ) {
    const end = start - (start % sectorBytes) + sectorBytes;
    sectors.push({ at: start, bytes: bytes.subarray(start - at, end - at) });
    start = end;
  }
  return sectors;
}
