import type { AnyEvent } from '../app/event.ts';
import type { Client } from '../client/client.ts';
import type { WaitOptions } from '../client/deadline.ts';
import { feedsOf } from '../client/feeds.ts';
import { type TaggedOptions, tagOption } from '../client/posting.ts';

/** A feed that behaves as a source does: it is caught up, unless it is paused. */
export interface TestFeed<Input> {
  /** While it is paused, the payloads wait in it. */
  send(...payloads: Input[]): Promise<void>;
  /** As when a source is down: the windows that it reaches stay open. */
  pause(): Promise<void>;
  /** Sends what has waited, and catches up. */
  resume(): Promise<void>;
}

/** `rest` runs all that is under way. */
export async function openTestFeed(
  client: Client,
  name: string,
  event: AnyEvent,
  rest: () => Promise<void>,
  wait?: WaitOptions,
): Promise<TestFeed<unknown>> {
  const waiting: unknown[] = [];
  let isPaused = false;
  let sending = 0;
  const beforeReport = (): void => void (!isPaused && sending === 0 && feed.atEnd()());
  const feed = client[feedsOf].open(name, event?.name, { beforeReport });
  await client[feedsOf].report();

  async function deliver(isBacklog: boolean): Promise<void> {
    const options: TaggedOptions = { ...wait, [tagOption]: feed.tag(isBacklog) };
    sending++;
    try {
      await Promise.all(waiting.splice(0).map((payload) => client.send(event, payload, options)));
    } finally {
      sending--;
    }
    await rest();
  }

  return {
    async send(...payloads) {
      waiting.push(...payloads);
      if (!isPaused) await deliver(false);
    },
    async pause() {
      await rest();
      isPaused = true;
    },
    resume() {
      isPaused = false;
      return deliver(true);
    },
  };
}
