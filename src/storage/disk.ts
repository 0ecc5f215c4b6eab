// All that storage knows of the outside: a folder of files and an ordered store. The simulator hands in fake ones.
import { adviceOn } from '../base/advice.ts';
import { messageOf, SlotmeshError } from '../base/errors.ts';

export interface DiskFile {
  size(): Promise<number>;
  /** Fewer bytes only at the end of the file. */
  read(at: number, count: number): Promise<Buffer>;
  /** Survives the death of the process once it returns. May have written a part if it throws. */
  write(parts: readonly Uint8Array[], at: number): void;
  /** What was written before the call survives a power cut once `done` is called without an error. */
  sync(done: (error?: Error | null) => void): void;
  close(): Promise<void>;
}

export interface Disk {
  list(): Promise<string[]>;
  /**
   * Creates the file if it is missing. It stays readable if it is removed while open.
   * A file opened `forLog` is not read, each write to it is synced before the next, and none need survive until then.
   */
  open(name: string, use?: 'forLog'): Promise<DiskFile>;
  remove(name: string): Promise<void>;
  /** Makes the creation and removal of files survive a power cut. */
  syncFolder(): Promise<void>;
  /** For messages. */
  pathOf(name: string): string;
  /** `onDamage` reports damage that no call ran into. */
  openStore(onDamage: (error: SlotmeshError) => void): Promise<Store>;
}

export type Entry = readonly [key: Buffer, value: Buffer];

export interface Entries {
  /** At least one, if there may be more. */
  readonly entries: readonly Entry[];
  readonly more: boolean;
}

export interface StoreView {
  /** In the order of their keys' bytes, stopping at about `maxBytes`. */
  range(from: Buffer, before: Buffer, maxBytes: number): Promise<Entries>;
}

/** Changes that reach the disk together. Values are copied at once, and keys must stay as they are. */
export interface StoreBatch {
  put(key: Buffer, value: Buffer): void;
  delete(key: Buffer): void;
  /** Resolves once the changes are synced. Batches that are under way together share no key. */
  commit(): Promise<void>;
}

/** Where checkpoints go. Keys that start with the byte 0 or 255 are the store's own. */
export interface Store extends StoreView {
  get(key: Buffer): Buffer | undefined;
  batch(): StoreBatch;
  /** About what it takes on disk. */
  bytes(): number;
  /**
   * Replaces its files by ones that hold only the present entries, while it is in use. Resolves with false, and has
   * changed nothing, if the disk is too full. One at a time.
   */
  rewrite(): Promise<boolean>;
  close(): Promise<void>;
}

export function syncFile(file: DiskFile): Promise<void> {
  return new Promise((resolve, reject) => file.sync((error) => (error ? reject(error) : resolve())));
}

export function damaged(path: string, finding: string): SlotmeshError {
  return new SlotmeshError('DATA_DAMAGED', `${path} ${finding}; its data must come from another copy or a snapshot`);
}

/** Whatever the file system or the store threw, as one of our errors. */
export function diskFailure(path: string, thrown: unknown): SlotmeshError {
  if (thrown instanceof SlotmeshError) return thrown;
  return new SlotmeshError(
    'DISK_FAILED',
    `cannot use ${path}: ${messageOf(thrown)}; ${adviceOn(thrown, 'check the disk')}`,
  );
}
