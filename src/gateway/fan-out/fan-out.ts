import type { SlotmeshError } from '../../base/errors.ts';
import type { StateChange } from '../../base/state-change.ts';
import type { Clock } from '../../base/world.ts';
import type { Client } from '../../client/client.ts';
import { closed } from '../../client/deadline.ts';
import type { Publication } from '../../client/subscription.ts';
import type { Listener, Listening, ListenOptions } from './listener.ts';

/** Gives topics' publications and states' changes to the listeners on one node. */
export class FanOut {
  readonly #client: Client;
  readonly #clock: Clock;
  readonly #open = new Set<AbortController>();

  constructor(client: Client, clock: Clock) {
    this.#client = client;
    this.#clock = clock;
  }

  subscribe(topic: string, options: ListenOptions, listener: Listener<Publication<unknown>>): Listening {
    const read = (signal: AbortSignal) => this.#client.subscribe(topic, { ...options, signal });
    return this.#pump(read, listener, options.follow ?? true);
  }

  watch(unit: string, key: string, listener: Listener<StateChange>): Listening {
    const client = this.#client;
    async function* read(signal: AbortSignal): AsyncGenerator<StateChange> {
      for await (const state of client.watch(unit, key, { signal })) yield { state };
    }
    return this.#pump(read, listener, true);
  }

  /** Ends every listener with `CLOSED`. */
  close(): void {
    for (const ending of this.#open) ending.abort(closed());
  }

  #pump<Item>(
    read: (signal: AbortSignal) => AsyncIterable<Item>,
    listener: Listener<Item>,
    isEndless: boolean,
  ): Listening {
    const ending = new AbortController();
    let wake: (() => void) | undefined;
    const run = async (): Promise<void> => {
      for await (const item of read(ending.signal)) {
        while (!listener.isReady && !ending.signal.aborted) await new Promise<void>((resolve) => (wake = resolve));
        if (!ending.signal.aborted) listener.onItem(item);
      }
      if (isEndless) throw closed();
    };
    const end = (error?: SlotmeshError): void => {
      if (this.#open.delete(ending)) listener.onEnd(ending.signal.reason ?? error);
    };
    this.#open.add(ending);
    ending.signal.addEventListener('abort', () => wake?.());
    this.#clock.soon(() => void run().then(() => end(), end));
    return {
      resume: () => wake?.(),
      stop: () => {
        this.#open.delete(ending);
        ending.abort();
      },
    };
  }
}
