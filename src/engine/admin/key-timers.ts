import { toKey } from '../../app/event.ts';
import { shownNameIn } from '../../app/renames.ts';
import { Reader } from '../../base/reader.ts';
import type { Page, RowId } from '../../storage/contract.ts';
import type { PendingTimer, TimerCalls } from '../../wire/repair.ts';
import { stateRowName } from '../execute/keyed-state.ts';
import { evictInlineTimer } from '../tables/inline-timer.ts';
import { type Rows, separator, Table } from '../tables/rows.ts';
import { readTimerRow } from '../tables/timer-row.ts';
import { keyOfTimer, unitOfTimer } from '../tables/timers.ts';
import { news, type ReadsParts } from './reads.ts';

const pageBytes = 128 * 1024;
/** How long it waits for the key's earlier events. An operator needs an answer most when there is a backlog. */
const catchUpMs = 2000;

/** The names of a key's timers' rows. Those of a unit that the app no longer has are among them. */
export async function timerRowsOf({ storage, served }: ReadsParts, slot: number, key: string): Promise<string[]> {
  const names: string[] = [];
  let after: RowId | undefined;
  do {
    served.require(slot);
    const range = { slot, tables: [Table.timer, Table.timer] as const, after, maxBytes: pageBytes };
    const page: Page = await storage.scan(range, (it) => it);
    for (const { name } of page.rows) {
      if (keyOfTimer(name) === key) names.push(name);
    }
    after = page.next;
  } while (after);
  return names;
}

export function timerCalls(parts: ReadsParts): TimerCalls {
  const { clock, code, rows, served, loop, mailboxes } = parts;
  return {
    async timers({ slot, key }) {
      served.require(slot);
      const behind = mailboxes.before(slot, undefined, toKey(key));
      if (behind.length > 0) await news(clock, (go) => mailboxes.catchUp(behind, undefined, go), catchUpMs);
      const names = await timerRowsOf(parts, slot, key);
      return loop.read(slot, () => {
        served.require(slot);
        const { units, routes } = code.app;
        return names
          .flatMap((name) => timerIn(rows, slot, key, name) ?? [])
          .map((it) => ({ ...it, unit: shownNameIn(units, it.unit), event: shownNameIn(routes, it.event) }))
          .sort((a, b) => a.dueAt - b.dueAt);
      });
    },
  };
}

/** Nothing if it has fired since its row was found. */
export function timerIn(rows: Rows, slot: number, key: string, rowName: string): PendingTimer | undefined {
  const row = rows.get(slot, Table.timer, rowName);
  if (!row) return undefined;
  const [unit, name] = [unitOfTimer(rowName), rowName.slice(rowName.lastIndexOf(separator) + 1)];
  // The row of a timer that was put off keeps its earlier time and event.
  const state = rows.get(slot, Table.state, stateRowName(unit, key));
  const [inline] = (state && evictInlineTimer(state, name)) ?? [];
  if (inline?.isAhead) {
    return { unit, name, event: new Reader(inline.source, inline.start, inline.end).text(), dueAt: inline.firesMs };
  }
  const { when, event, recurrence } = readTimerRow(row);
  const repeats = recurrence && { cron: recurrence.cron, timeZone: recurrence.timeZone };
  return { unit, name, event, dueAt: typeof when === 'number' ? when : when.atMs, ...repeats };
}
