import { SlotmeshError } from '../base/errors.ts';
import type { Client } from '../client/client.ts';
import type { Publication, SubscribeOptions } from '../client/publication.ts';

/** A subscription that its signal ends rather than fails. */
export async function* publicationsOf(
  client: Client,
  topic: string,
  options: SubscribeOptions,
): AsyncGenerator<Publication<unknown>> {
  try {
    yield* client.subscribe(topic, options);
  } catch (error) {
    if (!(error instanceof SlotmeshError && error.code === 'ABORTED')) throw error;
  }
}

/**
 * All of a topic up to the moment when the cluster has `settled`. It is read as it comes, since a topic may keep a
 * publication for less time than the input takes.
 */
export async function* allPublications(client: Client, topic: string, settled: AbortSignal): AsyncGenerator<object> {
  let from = 'start';
  for (const reading of [{ signal: settled }, { follow: false }]) {
    const options = { ...reading, from, timeoutMs: Number.POSITIVE_INFINITY };
    for await (const { key, value, cursor } of publicationsOf(client, topic, options)) {
      from = cursor;
      yield { topic, key, value };
    }
  }
}
