/**
 * Something that can be read again from any position that it has given. It keeps no position itself and does not
 * reconnect: when `read` throws, it is called again with the last position that the cluster committed.
 *
 * @example
 * const numbers: Source<number> = {
 *   origin: 'the first thousand numbers',
 *   async *read(after = 0) {
 *     for (let n = after + 1; n <= 1000; n++) yield { position: n, place: `number ${n}`, payload: { n } };
 *   },
 * };
 */
export interface Source<Position = unknown> {
  /** What is read, for messages. It is stored with the position, so it holds no password and does not change. */
  readonly origin: string;
  /**
   * Whether `read` calls `onCaughtUp`. If not, a second without a record counts as caught up, and a server that hangs
   * cannot be told from one that has nothing.
   */
  readonly tellsCaughtUp?: boolean;
  /** The records after a position, or from the beginning. Ends, or throws, soon after the signal aborts. */
  read(after: Position | undefined, options: ReadOptions): AsyncIterable<SourceRecord<Position>>;
}

export interface ReadOptions {
  readonly signal: AbortSignal;
  /** Whether to wait for more records at the end. */
  readonly follow: boolean;
  /** To be called, at least once a second, whenever the records given so far are all that there were `agoMs` ago. */
  readonly onCaughtUp?: ((agoMs?: number) => void) | undefined;
  /** The JSON Schema of the event's input, if its schema can give one. */
  readonly jsonSchema?: object | undefined;
}

/** `position` is plain data, and says where to go on after this record. `place` names the record in messages. */
export type SourceRecord<Position = unknown> = { readonly position: Position } & (
  | ({ readonly place: string } & Content)
  /** Records may be gone that were never read. The text says which. */
  | { readonly gap: string }
  /** Only the position moves. */
  | { readonly payload?: never }
);

/** An event's input, or why the record gives none. */
export type Content = { readonly payload: unknown } | { readonly problem: string };
