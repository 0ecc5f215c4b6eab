import { storedName } from '../../app/renames.ts';
import type { UnitDefinition } from '../../app/unit.ts';
import { viewOf } from '../../base/bytes.ts';
import { failureOf, SlotmeshError } from '../../base/errors.ts';
import { limits } from '../../base/limits.ts';
import { earliestWall } from '../../base/world.ts';
import { Writer } from '../../base/writer.ts';
import {
  type Coverage,
  type IndexCalls,
  type IndexPage,
  type IndexQuery,
  type IndexRow,
  mergePages,
} from '../../wire/index-calls.ts';
import { catchUpMs, news, type ReadsParts } from '../admin/reads.ts';
import { guarded, stateOf, UnreadableState } from '../admin/shown-state.ts';
import { KeyedState, stateRowName } from '../execute/keyed-state.ts';
import type { Indexes } from './indexes.ts';
import { merged } from './merge.ts';
import type { Extent, SlotIndex } from './slot-index.ts';

/** A call that has waited this long for states to be read answers for the slots that it can, to show its progress. */
const patienceMs = 1000;
/** One answer stops here, so that it holds up no batch. Its client asks for the rest. */
const rowsMax = 2048;
const rowsBytesMax = 4 * 1024 * 1024;
/** The last state of an answer leaves room in its frame for the rows before it. */
const stateBytesMax = limits.frameBytes - 2 * rowsBytesMax;

export interface QueriesParts extends ReadsParts {
  readonly indexes: Indexes;
  readonly slotCount: number;
}

/** Gathers an answer from the slots, some at a time. */
interface Collector {
  /** Called within a batch. */
  add(unit: UnitDefinition, slots: readonly SlotIndex[]): void;
  /** Puts the slots that have to be read again in the order in which they may be needed. */
  compare(a: Extent, b: Extent): number;
  /** Whether an entry of this extent could still change the answer. */
  needs(extent: Extent): boolean;
}

/** `select` and `count`, for the slots of one owner. Neither is answered before all that it saw is committed. */
export function indexCalls(parts: QueriesParts): IndexCalls {
  const { clock, code, journal, loop, mailboxes, timers, indexes } = parts;

  async function committed<Result>(read: () => Result): Promise<Result> {
    const [result, lag] = await loop.read(undefined, (batch) => [read(), batch.lag] as const);
    if (lag) await journal.committed();
    return result;
  }

  /** A caller whose event was acknowledged expects to find its effect. */
  async function caughtUp({ slots, unit: given }: IndexQuery): Promise<void> {
    const unit = storedName(code.app.units, given);
    const behind = mailboxes.count === 0 ? [] : slots.flatMap((slot) => mailboxes.before(slot, unit));
    if (behind.length === 0 || (await news(clock, (go) => mailboxes.catchUp(behind, unit, go), catchUpMs))) return;
    throw new SlotmeshError('REFUSED', 'earlier events have yet to run');
  }

  async function collect(query: IndexQuery, collector: Collector): Promise<Coverage> {
    const { slots, from, before } = query;
    if (!Array.isArray(slots) || slots.length > parts.slotCount || !Buffer.isBuffer(from) || !Buffer.isBuffer(before)) {
      throw new SlotmeshError('BAD_INPUT', 'a bad query');
    }
    await code.whenCurrent(() => indexes.built(indexes.find(query.unit, query.index)[0], patienceMs));
    await caughtUp(query);
    const missing: number[] = [];
    const evicted: [slot: number, extent: Extent][] = [];
    const [own, index, switches] = await committed(() => {
      const [own, index] = indexes.find(query.unit, query.index);
      const held: SlotIndex[] = [];
      for (const slot of slots) {
        const found = Number.isInteger(slot) ? own.at(slot, index) : undefined;
        if (!found) missing.push(slot);
        else if (!found.isEvicted) held.push(found);
        else if (found.extent) evicted.push([slot, found.extent]);
      }
      collector.add(own.unit, held);
      return [own, index, code.running] as const;
    });

    const endMs = clock.now() + patienceMs;
    for (const [slot, extent] of evicted.sort(([, a], [, b]) => collector.compare(a, b))) {
      if (extent.most.compare(from) < 0 || extent.least.compare(before) >= 0 || !collector.needs(extent)) continue;
      const add = (): void => {
        const entries = own.at(slot, index);
        if (entries && !entries.isEvicted) collector.add(own.unit, [entries]);
        else missing.push(slot);
      };
      if (clock.now() < endMs) await own.hold(slot, () => committed(add));
      else missing.push(slot);
    }
    return { missing, switches };
  }

  /** A key that has been idle for too long is as good as cleared, though its row and its entry wait for the sweep. */
  function idleness({ name, idleMs = Number.POSITIVE_INFINITY }: UnitDefinition) {
    const nowMs = earliestWall(clock);
    const mayHaveIdle = (entries: SlotIndex): boolean => nowMs >= entries.oldestMs + idleMs;
    const isIdle = (entries: SlotIndex, rank: number): boolean =>
      nowMs >= entries.lastEventMsAt(rank) + idleMs && !timers.anyFor(stateRowName(name, entries.keyAt(rank)));
    return { mayHaveIdle, isIdle };
  }

  function shown(keyed: KeyedState, writer: Writer): IndexRow[2] | undefined {
    try {
      const state = stateOf(keyed, parts.rows);
      if (state === undefined) return undefined;
      guarded(keyed, () => writer.value(state, 'a state', stateBytesMax));
      return writer.take();
    } catch (error) {
      if (error instanceof UnreadableState) return failureOf(error, error.code);
      throw error;
    }
  }

  return {
    async select(query) {
      const { isDescending } = query;
      const limit = query.limit >= 1 ? Math.min(query.limit, rowsMax) : 1;
      const sign = isDescending ? -1 : 1;
      const firstOf = ({ least, most }: Extent): Buffer => (isDescending ? most : least);
      let page: IndexPage = { rows: [], isCut: false };

      function add(unit: UnitDefinition, slots: readonly SlotIndex[]): void {
        const { mayHaveIdle, isIdle } = idleness(unit);
        const writer = new Writer();
        const rows: IndexRow[] = [];
        let bytes = 0;
        const isFull = (): boolean => rows.length >= limit || bytes >= rowsBytesMax;
        for (const { entries, rank } of merged(slots, query, isDescending)) {
          if (mayHaveIdle(entries) && isIdle(entries, rank)) continue;
          const key = entries.keyAt(rank);
          const state = shown(new KeyedState(unit, entries.slot, key, parts), writer);
          if (state === undefined) continue;
          const row: IndexRow = [entries.entryAt(rank), key, state];
          rows.push(row);
          bytes += weightOf(row);
          if (isFull()) break;
        }
        page = withinBytes(mergePages([page, { rows, isCut: isFull() }], isDescending, limit));
      }

      const coverage = await collect(query, {
        add,
        compare: (a, b) => sign * firstOf(a).compare(firstOf(b)),
        needs: (extent) => !page.isCut || sign * firstOf(extent).compare(page.rows.at(-1)![0]) < 0,
      });
      return { ...page, ...coverage };
    },

    async count(query) {
      let count = 0;

      function add(unit: UnitDefinition, slots: readonly SlotIndex[]): void {
        const { mayHaveIdle, isIdle } = idleness(unit);
        const [from, before] = [viewOf(query.from), viewOf(query.before)];
        for (const entries of slots) {
          const [first, end] = [entries.below(from), entries.below(before)];
          count += Math.max(0, end - first);
          if (mayHaveIdle(entries)) for (let rank = first; rank < end; rank++) if (isIdle(entries, rank)) count--;
        }
      }

      const coverage = await collect(query, { add, compare: () => 0, needs: () => true });
      return { count, ...coverage };
    },
  };
}

/** A state that cannot be shown may have taken long to read, so it ends its answer. */
function weightOf([entry, key, state]: IndexRow): number {
  return Buffer.isBuffer(state) ? entry.length + key.length + state.length : rowsBytesMax;
}

function withinBytes(page: IndexPage): IndexPage {
  let bytes = 0;
  for (const [at, row] of page.rows.entries()) {
    bytes += weightOf(row);
    if (bytes >= rowsBytesMax) return { rows: page.rows.slice(0, at + 1), isCut: true };
  }
  return page;
}
