import type { Publication } from '../client/publication.ts';

/**
 * A store that can keep a topic's cursor in the same transaction as its publications. It does not reconnect: when
 * anything throws, the session is closed and another is opened.
 */
export interface Sink<Value = unknown> {
  open(context: SinkContext): Promise<SinkSession<Value>>;
}

export interface SinkContext {
  readonly name: string;
  /** Its first name, if it has been renamed, so that a stored position goes on matching. */
  readonly topic: string;
  /** Tells the user of something that stops nothing. The text follows the sink's name. */
  readonly warn?: ((text: string) => void) | undefined;
}

export interface SinkSession<Value = unknown> {
  /** The cursor stored under the sink's name, if there is one. */
  readonly cursor: string | undefined;
  /**
   * In one transaction: if the stored cursor is still `from`, stores the publications and the cursor `to`, and gives
   * those that the store refused. Otherwise changes nothing, and gives `'stale'`.
   */
  write(batch: SinkBatch<Value>): Promise<readonly Refusal[] | 'stale'>;
  close(): Promise<void>;
}

export interface SinkBatch<Value = unknown> {
  readonly from: string | undefined;
  readonly to: string;
  readonly publications: readonly Publication<Value>[];
}

export interface Refusal {
  readonly key: string;
  readonly cause: string;
}
