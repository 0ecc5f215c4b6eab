const megabyte = 1024 * 1024;

/** The simulator shrinks these, so that a short run passes through many checkpoints and segments. */
export interface StorageSizes {
  /** A checkpoint starts when the memtable is this large, or a third of it once it has been full. Two are kept. */
  readonly memtableBytes: number;
  /** It also starts after this much log, which bounds what a restart replays. */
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
}

export const defaultSizes: StorageSizes = {
  memtableBytes: 60 * megabyte,
  checkpointLogBytes: 192 * megabyte,
  sliceEntries: 2000,
  segmentBytes: 16 * megabyte,
  retainedLogBytes: 128 * megabyte,
  paddingBytes: megabyte / 4,
  changesBytes: 32 * megabyte,
};
