// What a source connector and the built-in unit that keeps its position say to each other.

/** The name under which `get` and `scan` find every source's `Progress`. No user's unit starts with `$`. */
export const sourcesUnit = '$sources';

/** How far a source has been read. Part of the stored format. */
export interface Progress {
  /** Batches committed so far. Compared in place of the position, which may be any data and may recur. */
  readonly version: number;
  /** What the source reads, so that its position is never applied to something else. */
  readonly origin: string;
  /** The stored name of the event that it last sent. 0.1.0 did not keep it. */
  readonly event?: string;
  readonly position: unknown;
  readonly accepted: number;
  readonly rejected: number;
}

/** The records between two positions of a source. */
export interface SourceBatch {
  readonly source: string;
  readonly origin: string;
  /** The version from whose position these records were read. */
  readonly from: number;
  readonly to: unknown;
  readonly event: string;
  /** Inputs of the event, each written by `Writer.value`. */
  readonly payloads: Buffer;
  /** Records that the connector itself rejected. */
  readonly unreadable: number;
  /** Set by the node that takes it from a token with scopes, which must not move the position of another event. */
  readonly isScoped?: boolean;
}

export type SourceBatchAnswer =
  | { readonly outcome: 'committed'; readonly rejections: readonly (readonly [index: number, cause: string])[] }
  /** The position has moved since the records were read. */
  | { readonly outcome: 'stale' }
  | { readonly outcome: 'unknown-event' }
  | { readonly outcome: 'query' };
