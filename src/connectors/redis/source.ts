import { isUtf8 } from 'node:buffer';
import { messageOf, SlotmeshError } from '../../base/errors.ts';
import { lookForEnd } from '../caught-up.ts';
import { checkFormat, contentOf, contentOfFields, type Decoding, notUtf8, type RecordFormat } from '../content.ts';
import { checkTlsFiles, type TlsFiles, tlsAdvice } from '../credentials.ts';
import { checkDateOrder, type DateOrder } from '../files/dates.ts';
import { shapeOf } from '../files/schema.ts';
import { type Diagnosis, ServerErrors } from '../server-errors.ts';
import { serverUrl } from '../server-url.ts';
import type { Content, Source, SourceRecord } from '../source.ts';
import { noStream, type Page, pageAfter, pairsOf, type RedisPosition, startOf } from './page.ts';
import { type Command, Servers } from './servers.ts';

export interface RedisSourceOptions extends TlsFiles {
  /** `redis://` or `rediss://`, with a user, password and database if needed. */
  readonly url: string;
  readonly stream: string;
  /** The field that holds the record. Without it the payload is all of an entry's fields, as strings. */
  readonly field?: string | undefined;
  /** Of that field. `json` by default. */
  readonly format?: RecordFormat | undefined;
  /** Of dates that do not show it, such as `04.03.2024`. */
  readonly dateOrder?: DateOrder | undefined;
}

const pageEntriesFirst = 8;
const pageEntriesMax = 500;
/** What a page should weigh. Redis limits a reply only by its entries, so their number follows from the last page's. */
const pageBytes = 4 * 1024 * 1024;
/** An idle source must find twice a second or so that it is caught up. */
const blockMs = 500;

/**
 * Reads a Redis stream from its oldest entry. It uses no consumer group and changes nothing in Redis.
 *
 * @example
 * redisSource({ url: 'redis://127.0.0.1:6379', stream: 'orders', field: 'json' });
 */
export function redisSource(options: RedisSourceOptions): Source<RedisPosition> {
  const { stream, field, format = 'json', dateOrder } = options;
  const url = serverUrl(options.url, ['redis', 'rediss']);
  checkTlsFiles(options, url, 'rediss');
  checkFormat(format);
  checkDateOrder(dateOrder);
  const servers = new Servers(url, options);
  const errors: ServerErrors = new ServerErrors(`Redis at ${url.host}`, tlsAdvice, (error) =>
    diagnose(error, errors.hasWorked),
  );
  const missing = `Redis at ${url.host} has no stream ${JSON.stringify(stream)}`;
  let wasMissing = false;
  return {
    origin: `the Redis stream ${JSON.stringify(stream)}`,
    tellsCaughtUp: true,
    async *read(after, { signal, follow, jsonSchema, onCaughtUp }) {
      const decoding = { format, dateOrder, shape: shapeOf(jsonSchema) };
      let position = after;
      let wanted = pageEntriesFirst;

      async function* readOn(command: Command): AsyncGenerator<SourceRecord<RedisPosition>> {
        while (!signal.aborted) {
          const tellCaughtUp = lookForEnd({ onCaughtUp });
          const page = await pageAfter(command, stream, position?.id ?? '0-0', wanted);
          errors.worked();
          if (position || page !== noStream) {
            // A stream that was waited for has been ours from its first entry, so a trim of that one is a gap.
            const start = startOf(page, position ?? (wasMissing ? { id: '0-0', count: 0 } : undefined));
            if (start) yield start;
            position = start?.position ?? position ?? { id: '0-0', count: 0 };
          } else if (!follow) {
            throw new SlotmeshError('BAD_SETTING', `${missing}; check its name and the URL's database`);
          } else if (!wasMissing) {
            // Redis makes a stream at its first entry, so this need not be a mistake. It is said once.
            wasMissing = true;
            throw new SlotmeshError('NOT_READY', `${missing} yet`);
          }
          for (const [bytes, fields] of page.entries) {
            const id = bytes.toString();
            const counted = position?.count === undefined ? undefined : position.count + 1;
            position = { id, count: id === page.lastId ? page.added : counted };
            yield { position, place: `entry ${id}`, ...contentOfEntry(fields, field, decoding) };
          }
          const isAtEnd = page.entries.length < wanted;
          if (page.entries.length > 0) wanted = entriesThatFit(page);
          if (!isAtEnd) continue;
          if (!follow) return;
          tellCaughtUp();
          await command('XREAD', 'COUNT', '1', 'BLOCK', String(blockMs), 'STREAMS', stream, position?.id ?? '0-0');
        }
      }

      try {
        yield* servers.on(signal, readOn);
      } catch (error) {
        throw errors.explain(error);
      }
    },
  };
}

function entriesThatFit({ entries }: Page): number {
  const bytes = entries.flatMap(([, fields]) => fields).reduce((sum, { length }) => sum + length, 1);
  return Math.min(Math.ceil((pageBytes * entries.length) / bytes), pageEntriesMax);
}

function contentOfEntry(fields: readonly Buffer[], field: string | undefined, decoding: Decoding): Content {
  const pairs = pairsOf(fields);
  if (field === undefined) {
    if (!fields.every((bytes) => isUtf8(bytes))) return notUtf8;
    return contentOfFields(Object.fromEntries(pairs.map(([name, value]) => [name, value.toString()])), decoding);
  }
  const value = pairs.find(([name]) => name === field)?.[1];
  return value ? contentOf(value, decoding) : { problem: `it has no field ${JSON.stringify(field)}` };
}

function diagnose(error: unknown, hasWorked: boolean): Diagnosis {
  const message = messageOf(error);
  if (/^(WRONGPASS|NOAUTH|NOPERM)/.test(message)) return { kind: 'login' };
  if (message.startsWith('WRONGTYPE')) return { kind: 'setting', advice: 'give the name of a stream' };
  // Such as a database that is out of range, or a password for a server that has none.
  if (/^(ERR (?!max number of clients|no such key)|DENIED)/.test(message)) return { kind: 'suspect' };
  // A server with the other scheme hangs up or stays silent, as a proxy does before a server that is down.
  const isUnanswered = !hasWorked && /ECONNRESET|closed unexpectedly|timeout|before secure TLS/i.test(message);
  return {
    kind: 'outage',
    advice: isUnanswered ? 'check that the URL has rediss:// for TLS and redis:// otherwise' : undefined,
  };
}
