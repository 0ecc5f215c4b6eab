import type { Publication } from '../../client/publication.ts';
import type { Place, Span } from '../../wire/generations.ts';
import type { ListenOptions } from './listener.ts';
import type { Recipient } from './recipient.ts';

/** One listener's reading of a topic. */
export class Subscriber {
  readonly recipient: Recipient<Publication<unknown>>;
  readonly key: string | undefined;
  readonly options: ListenOptions;
  /** By partition, where it is not in step with the shared read. A listener to a key has a place in one at most. */
  readonly places = new Map<number, Place>();
  /** With `follow: false`: the spans to read to the end of, and the count of those that it has yet to finish. */
  ending: { readonly spans: readonly Span[]; left: number } | undefined;
  /** Of the last cursor that a listener to a key was given. */
  toldChunk = 0;
  /** Set once it has started. */
  resume: (() => void) | undefined;

  constructor(recipient: Recipient<Publication<unknown>>, key: string | undefined, options: ListenOptions) {
    this.recipient = recipient;
    this.key = key;
    this.options = options;
  }

  tell(cursor: string): void {
    try {
      this.options.onStart(cursor);
    } catch (error) {
      this.recipient.fail(error);
    }
  }
}
