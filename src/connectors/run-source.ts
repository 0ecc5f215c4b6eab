import { type AnyEvent, type EventType, event } from '../app/event.ts';
import { messageOf, SlotmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { Writer } from '../base/writer.ts';
import type { Client } from '../client/client.ts';
import { type TaggedOptions, tagOption } from '../client/posting.ts';
import { eventIn } from '../wire/calls.ts';
import { ownEvents } from '../wire/entry.ts';
import { type Progress, type SourceBatch, type SourceBatchAnswer, sourcesUnit } from '../wire/source-batch.ts';
import { batched } from './batched.ts';
import { type ConnectorOptions, Run, requireName, type Totals } from './run.ts';
import type { Source, SourceRecord } from './source.ts';
import { SourceFeed } from './source-feed.ts';

export interface SourceOptions extends ConnectorOptions {
  /** What each record is sent as. */
  readonly event: AnyEvent | string;
}

/** A batch is one event, and this leaves room in it for the names and the position. */
const batchBytesMax = limits.eventBytes - 16 * 1024;

const SourceBatchEvent: EventType<SourceBatch, SourceBatch, SourceBatchAnswer> = {
  ...event<SourceBatch>('source-batch', { key: 'source' }).returns<SourceBatchAnswer>(),
  name: ownEvents.feed,
};

interface Encoded {
  readonly record: SourceRecord;
  readonly payload?: Buffer;
  readonly bytes: number;
}

/**
 * Sends a source's records as events, each once, through crashes and outages on either side. Resolves when the
 * source ends or the signal aborts, and rejects only for what no waiting mends.
 *
 * @example
 * await runSource(client, fileSource({ path: 'access.log' }), { name: 'web-1', event: Line, signal });
 */
export async function runSource<Position>(
  client: Client,
  source: Source<Position>,
  options: SourceOptions,
): Promise<Totals> {
  const { name, follow = true } = options;
  const { origin } = source;
  const eventName = typeof options.event === 'string' ? options.event : options.event.name;
  const run = new Run('source', options);
  let isEventSeen = false;
  let feed: SourceFeed | undefined;
  let hasRun = false;

  async function attempt(signal: AbortSignal): Promise<'done' | 'again'> {
    const outline = await client.outline({ signal });
    requireName('event', eventName, outline, isEventSeen);
    const jsonSchema = eventIn(outline, eventName)?.jsonSchema;
    isEventSeen = true;
    const progress = (await client.get(sourcesUnit, name, { signal })) as Progress | undefined;
    if (progress && progress.origin !== origin) {
      throw new SlotmeshError(
        'BAD_SETTING',
        `the source "${name}" reads ${progress.origin}; give ${origin} a name of its own`,
      );
    }
    let from = progress?.version ?? 0;
    hasRun ||= from > 0;
    feed ??= new SourceFeed(client, source, name, eventName);
    const atEnd = await feed.begin(signal);
    const { onPulled, onCaughtUp } = feed.listeners();
    const records = source.read(progress?.position as Position | undefined, { signal, follow, jsonSchema, onCaughtUp });
    for await (const batch of batched(encoded(records, onPulled), batchBytesMax)) {
      const sent = { source: name, origin, event: eventName, from: from++, ...contentsOf(batch) };
      const tagged: TaggedOptions = { signal, [tagOption]: feed.tag };
      const answer = await client.request(SourceBatchEvent, sent, tagged);
      if (answer.outcome === 'query') {
        throw new SlotmeshError(
          'BAD_SETTING',
          `event "${eventName}" is a query, which changes nothing; choose another`,
        );
      }
      if (answer.outcome !== 'committed') return 'again';
      hasRun = true;
      feed.committed(batch.length);
      report(run, batch, new Map(answer.rejections));
    }
    if (signal.aborted) return 'done';
    atEnd();
    await feed.close('finished');
    feed = undefined;
    return 'done';
  }

  try {
    const totals = await run.persist(attempt);
    await feed?.close('stopped');
    return totals;
  } catch (error) {
    // A source that was set up wrongly must not go on holding windows open.
    await feed?.close(hasRun ? 'stopped' : 'abandoned');
    throw error;
  }
}

/** Each payload is encoded by itself, so that one which cannot travel is rejected alone. */
async function* encoded(records: AsyncIterable<SourceRecord>, onPulled: () => void): AsyncGenerator<Encoded> {
  const writer = new Writer();
  for await (let record of records) {
    onPulled();
    if ('place' in record && 'payload' in record) {
      try {
        writer.value(record.payload, 'the record', batchBytesMax);
      } catch (error) {
        record = { position: record.position, place: record.place, problem: messageOf(error) };
      }
    }
    yield writer.length > 0 ? { record, bytes: writer.length, payload: writer.take() } : { record, bytes: 0 };
  }
}

function contentsOf(batch: readonly Encoded[]): Pick<SourceBatch, 'to' | 'payloads' | 'unreadable'> {
  return {
    to: batch.at(-1)!.record.position,
    payloads: Buffer.concat(batch.flatMap(({ payload }) => payload ?? [])),
    unreadable: batch.filter(({ record }) => 'problem' in record).length,
  };
}

/** Only what was committed is told of: a copy that lost the race may have seen a gap that is none. */
function report(run: Run, batch: readonly Encoded[], rejections: ReadonlyMap<number, string>): void {
  let sent = 0;
  for (const { record } of batch) {
    if ('gap' in record) run.gap(record.gap);
    else if ('place' in record) {
      const cause = 'problem' in record ? record.problem : rejections.get(sent++);
      if (cause !== undefined) run.rejected(record.place, cause);
    }
  }
  run.committed(sent - rejections.size);
}
