import { shown } from '../app/name.ts';
import type { Topic } from '../app/topic.ts';
import { encode } from '../base/codec.ts';
import { SlotmeshError } from '../base/errors.ts';
import type { Client } from '../client/client.ts';
import type { Publication } from '../client/publication.ts';
import { batched } from './batched.ts';
import { type ConnectorOptions, Run, requireName, type Totals } from './run.ts';
import type { Sink } from './sink.ts';

export interface SinkOptions<Value = unknown> extends ConnectorOptions {
  readonly topic: Topic<Value> | string;
  /** Go on, and report a gap, if publications passed the topic's retention before they were written. */
  readonly skipExpired?: boolean | undefined;
}

/** Keeps a transaction short, and the connector's memory small. */
const batchBytesMax = 4 * 1024 * 1024;

/**
 * Writes a topic's publications to a sink, each once, from the oldest that is kept. Resolves when the signal aborts,
 * or at the topic's end with `follow: false`, and rejects only for what no waiting mends.
 *
 * @example
 * await runSink(client, postgresSink({ url, table: 'alerts' }), { name: 'alerts', topic: Alerts, signal });
 */
export async function runSink<Value>(client: Client, sink: Sink<Value>, options: SinkOptions<Value>): Promise<Totals> {
  const { name, follow } = options;
  const topic = typeof options.topic === 'string' ? options.topic : options.topic.name;
  const run = new Run('sink', options);
  const gap = `publications of "${topic}" passed its retention before they were written`;
  let isTopicSeen = false;
  /** The stored cursor, once it is known to be too old. */
  let expired: string | undefined;

  return run.persist(async (signal) => {
    const outline = await client.outline({ signal });
    requireName('topic', topic, outline, isTopicSeen);
    isTopicSeen = true;
    const storedAs = outline.renamedTopics?.find(({ names }) => names.includes(topic))?.storedAs ?? topic;
    const session = await sink.open({ name, topic: storedAs, warn: (text) => run.warn(text) });
    let from = session.cursor;
    let isStarted = false;
    const onStart = (): void => {
      isStarted = true;
    };
    try {
      const skipExpired = expired !== undefined && from === expired;
      const subscription = client.subscribe<Value>(topic, {
        from: from ?? 'start',
        follow,
        skipExpired,
        signal,
        onStart,
      });
      for await (const publications of batched(measured(subscription), batchBytesMax)) {
        const to = publications.at(-1)!.cursor;
        const refusals = await session.write({ from, to, publications });
        if (refusals === 'stale') return 'again';
        from = to;
        for (const { key, cause } of refusals) run.rejected(`a publication of the key ${shown(key)}`, cause);
        run.committed(publications.length - refusals.length);
      }
      return 'done';
    } catch (error) {
      if (!(error instanceof SlotmeshError)) throw error;
      // A rollback took the topic away. The next attempt waits for it.
      if (error.code === 'UNKNOWN_TOPIC') return 'again';
      if (error.code === 'BAD_INPUT' && !isStarted) {
        const advice = 'restore a snapshot of that one, or give the sink a new name to write the whole topic';
        throw new SlotmeshError(error.code, `${error.message}; ${advice}`);
      }
      if (error.code !== 'CURSOR_EXPIRED') throw error;
      // Not yet a loss if nothing was ever written, or if another copy has moved on since this one last looked.
      if (from === undefined || from !== session.cursor) return 'again';
      if (!options.skipExpired)
        throw new SlotmeshError(error.code, `${gap}; to go on without them, pass --skip-expired`);
      if (expired !== from) run.gap(gap);
      expired = from;
      return 'again';
    } finally {
      await session.close();
    }
  });
}

async function* measured<Value>(
  publications: AsyncIterable<Publication<Value>>,
): AsyncGenerator<Publication<Value> & { readonly bytes: number }> {
  for await (const publication of publications) yield { ...publication, bytes: encode(publication.value).length };
}
