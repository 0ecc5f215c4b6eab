import { setTimeout as sleep } from 'node:timers/promises';
import type { JetStreamApiError, StreamInfo } from '@nats-io/jetstream';
import type { NatsConnection } from '@nats-io/transport-node';
import { shown } from '../../app/name.ts';
import { messageOf, SlotmeshError } from '../../base/errors.ts';
import { checkFormat, type RecordFormat } from '../content.ts';
import { checkTlsFiles, readCredential, readPems, type TlsFiles, tlsAdvice } from '../credentials.ts';
import { checkDateOrder, type DateOrder } from '../files/dates.ts';
import { peer } from '../peer.ts';
import { type Diagnosis, ServerErrors } from '../server-errors.ts';
import { partsOf, serverUrl } from '../server-url.ts';
import type { Source } from '../source.ts';
import { Consumer } from './consumer.ts';
import { type NatsPosition, resume } from './position.ts';
import { Reader } from './reader.ts';
import { Stream } from './stream.ts';
import { checkSubject, overlap } from './subjects.ts';

export interface NatsSourceOptions extends TlsFiles {
  /** `nats://` or `tls://`, with `USER:PASSWORD@` or `TOKEN@` if needed. */
  readonly url: string;
  readonly stream: string;
  /** Only the messages of this subject, which may hold wildcards. */
  readonly subject?: string | undefined;
  /** A `.creds` file, for servers that take those. */
  readonly credsFile?: string | undefined;
  /** `json` by default. */
  readonly format?: RecordFormat | undefined;
  /** Of dates that do not show it, such as `04.03.2024`. */
  readonly dateOrder?: DateOrder | undefined;
}

const pingMs = 5000;
/** How long a source that stops waits for its consumer to be deleted. */
const farewellMaxMs = 1000;
const packages = '@nats-io/transport-node @nats-io/jetstream';

/**
 * Reads a NATS JetStream stream from its oldest message, through a consumer that lasts as long as the connection.
 *
 * @example
 * natsSource({ url: 'nats://127.0.0.1:4222', stream: 'ORDERS', subject: 'orders.paid' });
 */
export function natsSource(options: NatsSourceOptions): Source<NatsPosition> {
  const { stream: name, subject, format = 'json', dateOrder } = options;
  const url = serverUrl(options.url, ['nats', 'tls']);
  checkTlsFiles(options, url, 'tls');
  checkFormat(format);
  checkDateOrder(dateOrder);
  if (subject) checkSubject(subject);
  const errors = new ServerErrors(`NATS at ${url.host}`, tlsAdvice, (error) => diagnose(error, name));
  return {
    origin: `the NATS stream ${JSON.stringify(name)}${subject ? `, subject ${JSON.stringify(subject)}` : ''}`,
    tellsCaughtUp: true,
    async *read(after, reading) {
      const { jetstreamManager } = await peer(import('@nats-io/jetstream'), 'a NATS source', packages);
      const nats = await connectTo(url, options).catch((error) => Promise.reject(errors.explain(error)));
      const manager = await jetstreamManager(nats, { checkAPI: false });
      const [stream, consumer] = [new Stream(manager, name), new Consumer(nats, manager)];
      const denial = closeAtDenial(nats);
      let closing: Promise<void> | undefined;
      const close = (): Promise<void> => {
        closing ??= Promise.race([consumer.delete(), sleep(farewellMaxMs, undefined, { ref: false })]).then(() =>
          nats.close(),
        );
        return closing;
      };
      reading.signal.addEventListener('abort', close);
      // A stream that has a position was not mistyped. If it is missing, it is being made anew.
      if (after) errors.worked();
      try {
        const info = await stream.info();
        // Before the first position is stored, which ties the source's name to this stream and subject.
        await checkStream(stream, info, subject);
        errors.worked();
        const start = await resume(stream, info, after);
        if ('gap' in start || start.position.storedMs !== after?.storedMs) yield start;
        yield* new Reader(stream, consumer, { subject, format, dateOrder }, start.position).read(info, reading);
      } catch (error) {
        throw errors.explain(denial() ?? error);
      } finally {
        await close();
      }
    },
  };
}

async function connectTo(url: URL, options: NatsSourceOptions): Promise<NatsConnection> {
  const { connect, credsAuthenticator } = await peer(import('@nats-io/transport-node'), 'a NATS source', packages);
  const { host, user, password } = partsOf(url);
  const creds = options.credsFile && (await readCredential('--creds-file', options.credsFile));
  // Without `host`, the certificate of a server that is dialled by its address is checked for the name "localhost".
  const tls = url.protocol === 'tls:' && { host, ...(await readPems(options)) };
  return connect({
    servers: url.host,
    name: 'slotmesh',
    reconnect: false,
    pingInterval: pingMs,
    ...(password ? { user, pass: password } : user ? { token: user } : {}),
    ...(options.credsFile && { authenticator: credsAuthenticator(Buffer.from(creds ?? '')) }),
    ...(tls && { tls }),
  });
}

/** A publication or subscription that the server denies fails no call, which would wait in vain. Gives the denial. */
function closeAtDenial(nats: NatsConnection): () => Error | undefined {
  let denial: Error | undefined;
  void (async () => {
    for await (const status of nats.status()) {
      if (status.type !== 'error' || status.error.name !== 'PermissionViolationError') continue;
      // A consumer that may not be deleted expires, so that right is not needed.
      if (status.error.message.includes('.CONSUMER.DELETE.')) continue;
      denial = status.error;
      await nats.close();
    }
  })();
  return () => denial;
}

async function checkStream(stream: Stream, { config }: StreamInfo, subject: string | undefined): Promise<void> {
  const { name, retention, subjects = [], mirror, sources, subject_transform } = config;
  if (retention !== 'limits') {
    throw new SlotmeshError('BAD_SETTING', `the stream "${name}" has ${retention} retention; a source needs "limits"`);
  }
  // These store subjects that they do not list.
  if (!subject || mirror || sources?.length || subject_transform) return;
  if (subjects.some((each) => overlap(each, subject)) || (await stream.firstFrom(1, subject))) return;
  const cause = `the stream "${name}" takes no subject like ${shown(subject)}`;
  throw new SlotmeshError('BAD_SETTING', `${cause}; its subjects are ${subjects.join(', ')}`);
}

/** JetStream's code for its limit on consumers, which the expiry of others lifts. */
const tooManyConsumers = 10026;

function diagnose(error: unknown, stream: string): Diagnosis {
  const { name, code, status } = (error ?? {}) as Partial<JetStreamApiError>;
  const message = messageOf(error);
  if (/authorization|permissions violation/i.test(message)) return { kind: 'login' };
  if (/parse credentials|^nkeys:/.test(message)) return { kind: 'setting', advice: 'check --creds-file' };
  if (/does not support 'tls'/.test(message)) return { kind: 'suspect', advice: 'use a URL that starts with nats://' };
  if (/unexpected response from server/.test(message)) return { kind: 'suspect', advice: "check the URL's port" };
  if (name === 'StreamNotFoundError') return { kind: 'suspect', advice: `check the name ${shown(stream)}, or make it` };
  if (name === 'JetStreamNotEnabled') return { kind: 'suspect', advice: 'enable it for this server and account' };
  if (name === 'InvalidNameError') return { kind: 'setting' };
  return { kind: status === 400 && code !== tooManyConsumers ? 'suspect' : 'outage' };
}
