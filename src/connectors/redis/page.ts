// A stream's entries, and what its counts say of those that are gone.
import { SlotmeshError } from '../../base/errors.ts';
import type { SourceRecord } from '../source.ts';
import type { Command } from './servers.ts';

export interface RedisPosition {
  readonly id: string;
  /** The entries ever added up to that one, which tells how many a trim took unread. Unknown after a reset. */
  readonly count: number | undefined;
}

type Entry = [id: Buffer, fields: Buffer[]];

export interface Page {
  readonly added: number;
  readonly length: number;
  readonly firstId: string | undefined;
  readonly lastId: string;
  readonly entries: readonly Entry[];
}

export const noStream: Page = { added: 0, length: 0, firstId: undefined, lastId: '0-0', entries: [] };

/** The stream's counts and its next entries, both of one instant. */
export async function pageAfter(command: Command, stream: string, id: string, count: number): Promise<Page> {
  if (!(await command('EXISTS', stream))) return noStream;
  const replies = await Promise.all([
    command('MULTI'),
    command('XINFO', 'STREAM', stream),
    command('XRANGE', stream, `(${id}`, '+', 'COUNT', String(count)),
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
export function startOf(page: Page, position: RedisPosition | undefined): SourceRecord<RedisPosition> | undefined {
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

export function pairsOf<Value>(flat: readonly Value[]): [string, Value][] {
  return Array.from({ length: flat.length / 2 }, (_, pair) => [String(flat[2 * pair]), flat[2 * pair + 1]!]);
}
