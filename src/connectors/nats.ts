import { readFile } from 'node:fs/promises';
import type { ConsumerConfig, JetStreamManager, StreamState } from '@nats-io/jetstream';
import type { NodeConnectionOptions } from '@nats-io/transport-node';
import { messageOf, SlotmeshError } from '../base/errors.ts';
import { checkFormat, contentOf, type RecordFormat } from './content.ts';
import { peer } from './peer.ts';
import { serverUrl } from './server-url.ts';
import type { ReadOptions, Source, SourceRecord } from './source.ts';

export interface NatsSourceOptions {
  /** `nats://` or `tls://`, with `USER:PASSWORD@` or `TOKEN@` if needed. */
  readonly url: string;
  readonly stream: string;
  /** Only the messages of this subject, which may hold wildcards. */
  readonly subject?: string | undefined;
  /** A `.creds` file, for servers that take those. */
  readonly credsFile?: string | undefined;
  /** `json` by default. */
  readonly format?: RecordFormat | undefined;
}

export interface NatsPosition {
  readonly sequence: number;
  /** When the stream stored that message. It tells the message from one of the same number in a stream made anew. */
  readonly storedMs: number;
}

type NatsRecord = SourceRecord<NatsPosition>;

const fetchMessages = 500;
/** The shortest that the client allows. */
const fetchMs = 1000;
/** How long the server keeps the consumer of a connector that has gone. */
const consumerIdleNanos = 60e9;
const pingMs = 5000;
const packages = '@nats-io/transport-node @nats-io/jetstream';

/**
 * Reads a NATS JetStream stream from its oldest message, through a consumer that lasts as long as the connection.
 *
 * @example
 * natsSource({ url: 'nats://127.0.0.1:4222', stream: 'ORDERS', subject: 'orders.paid' });
 */
export function natsSource(options: NatsSourceOptions): Source<NatsPosition> {
  const { stream, subject, credsFile, format = 'json' } = options;
  const url = serverUrl(options.url, ['nats', 'tls']);
  checkFormat(format);
  return {
    origin: `the NATS stream ${JSON.stringify(stream)}${subject ? `, subject ${JSON.stringify(subject)}` : ''}`,
    async *read(after, reading) {
      const { connect, credsAuthenticator } = await peer(import('@nats-io/transport-node'), 'a NATS source', packages);
      const { jetstreamManager } = await peer(import('@nats-io/jetstream'), 'a NATS source', packages);
      try {
        const creds = credsFile ? { authenticator: credsAuthenticator(await readFile(credsFile)) } : {};
        const nats = await connect({ ...connectionOf(url), ...creds });
        const close = (): void => void nats.close();
        reading.signal.addEventListener('abort', close);
        try {
          yield* readStream(await jetstreamManager(nats), { ...options, format }, after, reading);
        } finally {
          close();
        }
      } catch (error) {
        if (error instanceof SlotmeshError) throw error;
        const code = /authorization|permissions violation/i.test(messageOf(error)) ? 'UNAUTHORIZED' : 'UNREACHABLE';
        throw new SlotmeshError(code, `NATS at ${url.host}: ${messageOf(error)}`);
      }
    },
  };
}

function connectionOf({ host, protocol, username, password }: URL): NodeConnectionOptions {
  const [user, pass] = [decodeURIComponent(username), decodeURIComponent(password)];
  const login = pass ? { user, pass } : user ? { token: user } : {};
  return { servers: host, reconnect: false, pingInterval: pingMs, ...login, ...(protocol === 'tls:' && { tls: {} }) };
}

async function* readStream(
  manager: JetStreamManager,
  { stream, subject, format }: NatsSourceOptions & { readonly format: RecordFormat },
  after: NatsPosition | undefined,
  { signal, follow }: ReadOptions,
): AsyncGenerator<NatsRecord> {
  let { state, config } = await manager.streams.info(stream);
  if (config.retention !== 'limits') {
    throw new SlotmeshError(
      'BAD_SETTING',
      `the stream "${stream}" has ${config.retention} retention; a source needs "limits"`,
    );
  }
  let position = after ?? { sequence: Math.max(state.first_seq - 1, 0), storedMs: 0 };
  if (!after) yield { position };
  else if (await isRenumbered(manager, stream, state, after)) {
    position = { sequence: await lastStoredBy(manager, stream, state, after.storedMs), storedMs: 0 };
    yield { position, gap: 'the stream was made anew or rolled back, perhaps with messages that were never read' };
  }
  const info = await manager.consumers.add(stream, consumerAfter(position.sequence, subject));
  const consumer = manager.jetstream().consumers.getConsumerFromInfo(info);

  for (let delivered = 0; !signal.aborted; { state } = await manager.streams.info(stream)) {
    if (state.first_seq > position.sequence + 1) {
      const record = removedBefore(state.first_seq, position, subject);
      position = record.position;
      yield record;
    }
    const pending = await consumer.info();
    // Nothing is acknowledged, so nothing is sent twice: a message lost on its way calls for a new consumer.
    if (pending.delivered.consumer_seq !== delivered) throw new Error('a message was lost on its way');
    if (pending.num_pending === 0) {
      // Passing other subjects' messages keeps their removal from looking like a gap.
      if (subject && state.last_seq > position.sequence) {
        position = { sequence: state.last_seq, storedMs: Date.parse(state.last_ts) };
        yield { position };
      }
      if (!follow) return;
    }
    const wanted = follow ? fetchMessages : Math.min(fetchMessages, pending.num_pending);
    for await (const message of await consumer.fetch({ max_messages: wanted, expires: fetchMs })) {
      if (message.info.deliverySequence !== ++delivered) throw new Error('a message was lost on its way');
      if (!subject && message.seq > position.sequence + 1) yield removedBefore(message.seq, position, subject);
      position = { sequence: message.seq, storedMs: Number(message.timestampNanos / 1_000_000n) };
      yield { position, place: `message ${message.seq}`, ...contentOf(message.data, format) };
    }
  }
}

function consumerAfter(sequence: number, subject: string | undefined): Partial<ConsumerConfig> {
  return {
    deliver_policy: 'by_start_sequence',
    opt_start_seq: sequence + 1,
    ack_policy: 'none',
    inactive_threshold: consumerIdleNanos,
    ...(subject && { filter_subject: subject }),
  };
}

function removedBefore(next: number, { sequence }: NatsPosition, subject: string | undefined): NatsRecord {
  const which = `messages ${sequence + 1} to ${next - 1}${subject ? ', of any subject,' : ''}`;
  return { position: { sequence: next - 1, storedMs: 0 }, gap: `${which} were removed before they were read` };
}

/** Whether the position's number now belongs to another message, or to none yet. */
async function isRenumbered(
  manager: JetStreamManager,
  stream: string,
  state: StreamState,
  position: NatsPosition,
): Promise<boolean> {
  if (state.last_seq < position.sequence) return true;
  if (position.storedMs === 0 || position.sequence < state.first_seq) return false;
  const message = await manager.streams.getMessage(stream, { seq: position.sequence });
  return message !== null && message.time.getTime() !== position.storedMs;
}

/** The number of the last message that is old enough to have been read. */
async function lastStoredBy(
  manager: JetStreamManager,
  stream: string,
  state: StreamState,
  storedMs: number,
): Promise<number> {
  const { name, delivered } = await manager.consumers.add(stream, {
    deliver_policy: 'by_start_time',
    opt_start_time: new Date(storedMs + 1).toISOString(),
    ack_policy: 'none',
  });
  await manager.consumers.delete(stream, name);
  return Math.min(delivered.stream_seq, state.last_seq);
}
