import { isUtf8 } from 'node:buffer';
import { messageOf, SlotmeshError } from '../base/errors.ts';
import { checkFormat, contentOf, notUtf8, type RecordFormat } from './content.ts';
import { peer } from './peer.ts';
import { serverUrl } from './server-url.ts';
import type { Content, ReadOptions, Source, SourceRecord } from './source.ts';

export interface RedisSourceOptions {
  /** `redis://` or `rediss://`, with a user, password and database if needed. */
  readonly url: string;
  readonly stream: string;
  /** The field that holds the record. Without it the payload is all of an entry's fields, as strings. */
  readonly field?: string | undefined;
  /** Of that field. `json` by default. */
  readonly format?: RecordFormat | undefined;
}

export interface RedisPosition {
  readonly id: string;
  /** The entries ever added up to that one, which tells how many a trim took unread. Unknown after a reset. */
  readonly count: number | undefined;
}

type Entry = [id: Buffer, fields: Buffer[]];
type Command = (...words: string[]) => Promise<unknown>;

interface Page {
  readonly added: number;
  readonly length: number;
  readonly firstId: string | undefined;
  readonly lastId: string;
  readonly entries: readonly Entry[];
}

const pageEntries = 500;
const blockMs = 2000;
/** Several waits for news: a connection that is silent for this long is dead. */
const silenceMaxMs = 5 * blockMs;

/**
 * Reads a Redis stream from its oldest entry. It uses no consumer group and changes nothing in Redis.
 *
 * @example
 * redisSource({ url: 'redis://127.0.0.1:6379', stream: 'orders', field: 'json' });
 */
export function redisSource({ url, stream, field, format = 'json' }: RedisSourceOptions): Source<RedisPosition> {
  const { host } = serverUrl(url, ['redis', 'rediss']);
  checkFormat(format);
  return {
    origin: `the Redis stream ${JSON.stringify(stream)}`,
    async *read(after, options) {
      const { createClient, RESP_TYPES } = await peer(import('@redis/client'), 'a Redis source', '@redis/client');
      const redis = createClient({ url, RESP: 2, socket: { reconnectStrategy: false, socketTimeout: silenceMaxMs } });
      const typeMapping = { [RESP_TYPES.BLOB_STRING]: Buffer };
      const close = (): void => void (redis.isOpen && redis.destroy());
      // The command that was waiting fails too.
      redis.on('error', () => {});
      options.signal.addEventListener('abort', close);
      try {
        await redis.connect();
        const command: Command = (...words) => redis.sendCommand(words, { typeMapping });
        yield* readStream(command, stream, after, options, (fields) => contentOfEntry(fields, field, format));
      } catch (error) {
        throw error instanceof SlotmeshError ? error : explained(host, messageOf(error));
      } finally {
        close();
      }
    },
  };
}

async function* readStream(
  command: Command,
  stream: string,
  after: RedisPosition | undefined,
  { signal, follow }: ReadOptions,
  content: (fields: readonly Buffer[]) => Content,
): AsyncGenerator<SourceRecord<RedisPosition>> {
  let position = after;
  while (!signal.aborted) {
    const page = await pageAfter(command, stream, position?.id ?? '0-0');
    const start = startOf(page, position);
    if (start) yield start;
    position = start?.position ?? position!;
    for (const [bytes, fields] of page.entries) {
      const id = bytes.toString();
      const counted: number | undefined = position.count === undefined ? undefined : position.count + 1;
      position = { id, count: id === page.lastId ? page.added : counted };
      yield { position, place: `entry ${id}`, ...content(fields) };
    }
    if (page.entries.length === pageEntries) continue;
    if (!follow) return;
    await command('XREAD', 'COUNT', '1', 'BLOCK', String(blockMs), 'STREAMS', stream, position.id);
  }
}

/** The stream's counts and its next entries, both of one instant. */
async function pageAfter(command: Command, stream: string, id: string): Promise<Page> {
  if (!(await command('EXISTS', stream)))
    return { added: 0, length: 0, firstId: undefined, lastId: '0-0', entries: [] };
  const replies = await Promise.all([
    command('MULTI'),
    command('XINFO', 'STREAM', stream),
    command('XRANGE', stream, `(${id}`, '+', 'COUNT', String(pageEntries)),
    command('EXEC'),
  ]);
  const [pairs, entries] = replies[3] as [unknown[] | Error, Entry[]];
  if (pairs instanceof Error) throw pairs;
  const info = Object.fromEntries(pairsOf(pairs));
  if (!('entries-added' in info)) throw new SlotmeshError('BAD_SETTING', 'a Redis source needs Redis 7 or later');
  return {
    added: Number(info['entries-added']),
    length: Number(info.length),
    firstId: (info['first-entry'] as Entry | null)?.[0].toString(),
    lastId: String(info['last-generated-id']),
    entries,
  };
}

/** The record that must come before the page's entries, if they do not simply follow the position. */
function startOf(page: Page, position: RedisPosition | undefined): SourceRecord<RedisPosition> | undefined {
  const removed = page.added - page.length;
  if (!position) return { position: { id: '0-0', count: removed } };
  const { id, count } = position;
  if (count === undefined) return undefined;
  const next = page.entries[0]?.[0].toString();
  const isAllUnread = page.firstId === next;
  if (page.added < count + page.entries.length) {
    const gap = `the stream was deleted or rolled back, perhaps with entries that were never read; going on after ${id}`;
    return { position: { id, count: isAllUnread ? removed : undefined }, gap };
  }
  if (!isAllUnread || removed <= count) return undefined;
  return {
    position: { id, count: removed },
    gap: `${removed - count} entries after ${id} were trimmed before they were read`,
  };
}

function contentOfEntry(fields: readonly Buffer[], field: string | undefined, format: RecordFormat): Content {
  const pairs = pairsOf(fields);
  if (field === undefined) {
    if (!fields.every((bytes) => isUtf8(bytes))) return notUtf8;
    return { payload: Object.fromEntries(pairs.map(([name, value]) => [name, value.toString()])) };
  }
  const value = pairs.find(([name]) => name === field)?.[1];
  return value ? contentOf(value, format) : { problem: `it has no field ${JSON.stringify(field)}` };
}

function pairsOf<Value>(flat: readonly Value[]): [string, Value][] {
  return Array.from({ length: flat.length / 2 }, (_, pair) => [String(flat[2 * pair]), flat[2 * pair + 1]!]);
}

function explained(host: string, cause: string): SlotmeshError {
  const isDenied = /^(WRONGPASS|NOAUTH|NOPERM)/.test(cause);
  const code = isDenied ? 'UNAUTHORIZED' : /^(WRONGTYPE|MOVED)/.test(cause) ? 'BAD_SETTING' : 'UNREACHABLE';
  return new SlotmeshError(code, `Redis at ${host}: ${cause}`);
}
