import type { Search } from '../../app/manifest.ts';
import { shown } from '../../app/name.ts';
import { unit } from '../../app/unit.ts';
import { holdsWindows } from '../../app/windows/ledger.ts';
import { holdsEvent } from '../../app/workflows/record.ts';
import { recordOf, type StoredRun } from '../../app/workflows/stored-run.ts';
import { decode } from '../../base/codec.ts';
import { Reader } from '../../base/reader.ts';
import type { Page, Row, RowId } from '../../storage/contract.ts';
import type { DeadLetter } from '../../wire/calls.ts';
import type { CensusCalls } from '../../wire/census.ts';
import { Entry, isClient } from '../../wire/entry.ts';
import type { Span } from '../../wire/generations.ts';
import { KeyedState } from '../execute/keyed-state.ts';
import { isAppSchedule } from '../tables/app-schedules.ts';
import { singleNotes } from '../tables/emit-run.ts';
import type { Outbox } from '../tables/outbox.ts';
import { separator, Table } from '../tables/rows.ts';
import { timerIn } from './key-timers.ts';
import type { ReadsParts } from './reads.ts';

/** Most searches end at their first row. */
const pageBytes = 16 * 1024;
const callMs = 1000;

const keyIn = ({ name }: Row): string => name.slice(name.indexOf(separator) + 1);

/** Looks for the data that new code would strand. It reads rows as they are, since the code that wrote them may be gone. */
export function censusCalls(parts: ReadsParts & { readonly outbox: Outbox }): CensusCalls {
  const { clock, code, storage, rows, served, mailboxes, outbox } = parts;
  const reader = new KeyedState(unit('census'), 0, '', parts);

  /** What `describe` first says of a row of the table, among those of one unit or topic if `owner` is given. */
  async function first(
    slot: number,
    table: number,
    owner: string | undefined,
    describe: (row: Row) => string | false,
  ): Promise<string | undefined> {
    const prefix = owner === undefined ? '' : owner + separator;
    let after: RowId | undefined = owner === undefined ? undefined : { table, name: owner };
    do {
      const page: Page = await storage.scan({ slot, tables: [table, table], after, maxBytes: pageBytes }, (it) => it);
      for (const row of page.rows) {
        const found = row.name.startsWith(prefix) && describe(row);
        if (found) return found;
      }
      after = page.next?.name.startsWith(prefix) ? page.next : undefined;
    } while (after);
    return undefined;
  }

  async function inRows(slot: number, search: Search): Promise<string | undefined> {
    const { name } = search;
    const states = (what: (row: Row) => string | false) =>
      first(slot, Table.state, name, (row) => {
        const found = what(row);
        return found && `${found}, as for key ${shown(keyIn(row))}`;
      });
    switch (search.of) {
      case 'unit':
        return (await states(() => 'states')) ?? first(slot, Table.timer, name, () => 'pending timers');
      case 'states':
        return states(() => 'states');
      case 'open-windows':
        return states(({ value }) => holdsWindows(reader.peek(value).state()) && 'open windows');
      case 'versions':
        return states(({ value }) => {
          const { version } = reader.peek(value);
          return (version < search.readable[0] || version > search.readable[1]) && `states of version ${version}`;
        });
      case 'topic':
        return first(slot, Table.partition, name, ({ value }) => {
          const span = decode<Span>(value);
          return span.first < span.end && 'publications';
        });
      case 'event':
        return (
          (await first(
            slot,
            Table.timer,
            undefined,
            (row) => !isAppSchedule(row) && eventOf(slot, row) === name && 'pending timers',
          )) ??
          (await inRuns(slot, name)) ??
          first(
            slot,
            Table.letter,
            undefined,
            ({ value }) => decode<DeadLetter>(value).event === name && 'dead letters',
          )
        );
    }
  }

  async function inRuns(slot: number, event: string): Promise<string | undefined> {
    for (const workflow of code.app.units.values()) {
      if (!workflow.isWorkflow) continue;
      const found = await first(slot, Table.state, workflow.name, (row) => {
        const stored = reader.peek(row.value, workflow.codec).state() as StoredRun | undefined;
        if (stored?.status !== 'running' || !stored.packed) return false;
        const whole = new KeyedState(workflow, slot, keyIn(row), parts).state as StoredRun | null;
        return (
          !!whole && holdsEvent(recordOf(whole), event) && `events or undos in runs, as for key ${shown(keyIn(row))}`
        );
      });
      if (found) return found;
    }
    return undefined;
  }

  function eventOf(slot: number, timer: Row): string | undefined {
    const rest = keyIn(timer);
    return timerIn(rows, slot, rest.slice(0, rest.lastIndexOf(separator)), timer.name)?.event;
  }

  function underWay(event: string): string | undefined {
    if (mailboxes.weights.get(event)) return 'events in mailboxes';
    for (const { kind, sender, number, value } of singleNotes(storage.notes(served.slots))) {
      if (kind !== 'outbox' || isClient(sender)) continue;
      // The note of a delivered event lasts a moment longer.
      if (sender === outbox.sender && number < outbox.producer.unfinished.lowWatermark) continue;
      if (new Entry(new Reader(value, 2), 0, sender, number).name === event) return 'events between two hops';
    }
    return undefined;
  }

  return {
    async census({ searches, slots }) {
      const endMs = clock.now() + callMs;
      const found = new Map<number, string>();
      const searched: number[] = [];
      const note = (index: number, what: string | undefined): unknown => what && found.set(index, what);
      const own = slots.filter(served.has);
      if (own.length === 0) return { slots: [], found };
      for (const [index, { of, name }] of searches.entries()) if (of === 'event') note(index, underWay(name));
      for (const slot of own) {
        if (found.size === searches.length || (searched.length > 0 && clock.now() > endMs)) break;
        for (const [index, search] of searches.entries())
          if (!found.has(index)) note(index, await inRows(slot, search));
        if (served.has(slot)) searched.push(slot);
      }
      return { slots: searched, found };
    },
  };
}
