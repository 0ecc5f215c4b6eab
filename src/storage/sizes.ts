const megabyte = 1024 * 1024;

/** The simulator shrinks these, so that a short run passes through many checkpoints and segments. */
export interface StorageSizes {
  /** The memory for rows. Past it, the least used partitions spill into the store. */
  readonly memtableBytes: number;
  /** A larger partition spills too, since it would hold up the event loop each time that it is rebuilt or saved. */
  readonly partitionBytes: number;
  /** Other owners' rows that are entered together. If each outgrows its place, a megabyte of them takes 70 ms. */
  readonly backlogBytes: number;
  /**
   * A checkpoint starts after this much log, which bounds what a restart replays. Since it may write all the rows in
   * memory, it waits for as much log as those take, if that is more.
   */
  readonly checkpointLogBytes: number;
  /** Entries that a checkpoint writes before it lets the event loop run: a few milliseconds' worth. */
  readonly sliceEntries: number;
  /** The log is dropped a segment at a time. */
  readonly segmentBytes: number;
  /** Log kept so that a copy that was briefly away can catch up. */
  readonly retainedLogBytes: number;
  /** Zeros written ahead of small records, so that their syncs need not record a new file size. */
  readonly paddingBytes: number;
  /** Memory that the answer of one `changedSince` may take. */
  readonly changesBytes: number;
  /** Deleted rows that are too few to purge for. */
  readonly reclaimBytes: number;
  /** How long a node must be calm before it purges to win disk back. */
  readonly reclaimLookMs: number;
}

export const defaultSizes: StorageSizes = {
  memtableBytes: 160 * megabyte,
  partitionBytes: 16 * megabyte,
  backlogBytes: megabyte / 2,
  checkpointLogBytes: 192 * megabyte,
  sliceEntries: 2000,
  segmentBytes: 16 * megabyte,
  retainedLogBytes: 128 * megabyte,
  paddingBytes: megabyte / 4,
  changesBytes: 32 * megabyte,
  reclaimBytes: megabyte,
  reclaimLookMs: 10_000,
};

/** For a node that is given this much memory for rows. */
export function sizesFor(memtableMb: number): Pick<StorageSizes, 'memtableBytes'> {
  return { memtableBytes: memtableMb * megabyte };
}
