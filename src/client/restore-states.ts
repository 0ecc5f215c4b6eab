// Puts states from a snapshot back into a live cluster, each as a repair of its own.
import { setMaxListeners } from 'node:events';
import { type Key, toKey } from '../app/event.ts';
import { shown } from '../app/name.ts';
import { refuseUndefined } from '../app/options.ts';
import type { UnitDefinition } from '../app/unit.ts';
import { errorFrom, SlotmeshError } from '../base/errors.ts';
import { slotOf } from '../base/hash.ts';
import { randomId } from '../base/random.ts';
import type { StoredRow } from '../wire/calls.ts';
import { type SavedCollection, type SavedRow, SavedTable } from '../wire/saved-states.ts';
import type { WaitOptions } from './deadline.ts';
import { type KeyFailureOptions, KeyFailures } from './key-failures.ts';
import type { Peers } from './peers.ts';
import type { Posting } from './posting.ts';
import { type Named, nameOf } from './reading.ts';
import { repair } from './repairing.ts';
import type { SnapshotHead, SnapshotPart } from './snapshot.ts';
import { Pool } from './stream.ts';

export interface RestoreStatesOptions extends WaitOptions, KeyFailureOptions {
  readonly unit: Named<UnitDefinition> | readonly Named<UnitDefinition>[];
  /** By default, every key that the snapshot has a state of. */
  readonly key?: Key | readonly Key[] | undefined;
}

export interface RestoredStates {
  readonly restored: number;
  /** When the snapshot was taken, in epoch milliseconds. */
  readonly time: number;
}

/** Gives a snapshot's parts from the start, each time that it is called. */
export type SnapshotReader = () => AsyncIterable<SnapshotPart>;

/** The calls under way, and their bytes. Enough to fill batches, and little beside the cluster's own work. */
const callsMax = 1024;
const bytesMax = 16 * 1024 * 1024;

interface Saved extends SavedRow {
  readonly unit: string;
  readonly key: string;
}

/** A state on its way. */
interface Arriving extends Saved {
  readonly collections: readonly SavedCollection[];
  /** Their new ids. The old ones may still be in use, or be on their way to the trash. */
  readonly ids: readonly string[];
  entriesLeft: number;
  readonly uploads: Promise<void>[];
}

/** The snapshot is read twice, so that one which is cut short or damaged changes nothing. */
export async function restoreStates(
  peers: Peers,
  posting: Posting,
  read: SnapshotReader,
  options: RestoreStatesOptions,
): Promise<RestoredStates> {
  const units = [options?.unit].flat().map(nameOf);
  refuseUndefined(options, ['key']);
  const keys = options?.key === undefined ? undefined : new Set([options.key].flat().map((key) => toKey(key)));
  // Each of many calls at once listens to it.
  const signal = AbortSignal.any(options?.signal ? [options.signal] : []);
  setMaxListeners(0, signal);
  const restore = new StateRestore(peers, posting, { units, keys }, { ...options, signal });
  let head: SnapshotHead;
  try {
    head = await restore.check(read());
  } catch (error) {
    throw error instanceof SlotmeshError ? errorFrom(error, 'not-applied') : error;
  }
  try {
    return { restored: await restore.write(read(), head), time: head.time };
  } catch (error) {
    throw error instanceof SlotmeshError ? errorFrom(error, 'unknown') : error;
  }
}

interface Choice {
  readonly units: readonly string[];
  readonly keys: ReadonlySet<string> | undefined;
}

/** The names that a unit's rows may have in a snapshot, which may be of a cluster with other renames. */
function savedNames({ manifest, renames = [] }: SnapshotHead, names: readonly string[]): readonly string[] {
  for (const name of names) {
    const declared = manifest?.find((it) => it.kind === 'unit' && it.name === name);
    const saved = declared
      ? (declared.storedAs ?? name)
      : renames.find((it) => it[0] === 'unit' && it[1] === name)?.[2];
    if (saved !== undefined) return [saved];
  }
  // Format 1 names no units, and later code may have dropped this one and kept its rows.
  return names;
}

class StateRestore {
  readonly #peers: Peers;
  readonly #posting: Posting;
  readonly #choice: Choice;
  readonly #wait: WaitOptions;
  readonly #failures: KeyFailures;
  /** A unit that was renamed has its rows under its first name. */
  readonly #unitsBySavedName = new Map<string, string>();
  /** The states with a timer, until their rows come. A slot's rows are in the order of their tables. */
  readonly #timed = new Set<string>();
  /** By the old id of each of their collections: the states whose entries have not all come. */
  readonly #arriving = new Map<string, Arriving>();
  /** Each call ends with its size. */
  readonly #calls = new Pool<number>();
  #bytes = 0;
  #restored = 0;
  #failedInARow = 0;

  constructor(peers: Peers, posting: Posting, choice: Choice, options: RestoreStatesOptions) {
    this.#peers = peers;
    this.#posting = posting;
    this.#choice = choice;
    this.#wait = { timeoutMs: options.timeoutMs, signal: options.signal };
    this.#failures = new KeyFailures(options);
  }

  async check(parts: AsyncIterable<SnapshotPart>): Promise<SnapshotHead> {
    const { units, keys } = this.#choice;
    const [first = ''] = keys ?? [];
    const slot = this.#slotOf(first);
    const names = await Promise.all(
      units.map((unit) => this.#peers.askOwner('restoredUnit', { slot, unit }, this.#wait)),
    );
    const missing = new Set(keys);
    let head: SnapshotHead | undefined;
    for await (const part of parts) {
      if (part.kind === 'head') {
        head = part;
        for (const [at, unit] of units.entries()) {
          for (const name of savedNames(head, names[at]!)) this.#unitsBySavedName.set(name, unit);
        }
      } else if (keys && head) for (const { key } of await this.#statesIn(part.rows, head)) missing.delete(key);
    }
    if (!head) throw new SlotmeshError('BAD_INPUT', 'the snapshot has no head');
    if (missing.size === 0) return head;
    const which = `${[...missing].map(shown).join(' or ')} in unit ${units.map(shown).join(' or ')}`;
    throw new SlotmeshError('NOT_FOUND', `the snapshot has no state of ${which}; nothing was changed`);
  }

  async write(parts: AsyncIterable<SnapshotPart>, head: SnapshotHead): Promise<number> {
    try {
      for await (const part of parts) {
        if (part.kind === 'slot') await this.#take(part.rows, head);
        else if (part.id !== head.id) throw new SlotmeshError('BAD_INPUT', 'the snapshot changed while it was read');
      }
      while (this.#calls.size > 0) await this.#calls.take();
    } catch (error) {
      // Once the caller has heard of the failure, none of its calls should still be changing states.
      while (this.#calls.size > 0) await this.#calls.take().catch(() => {});
      throw error;
    }
    for (const state of new Set(this.#arriving.values())) {
      this.#fail(
        state,
        new SlotmeshError('DATA_DAMAGED', 'the snapshot lacks entries of its collections', 'not-applied'),
      );
    }
    this.#failures.end(`${this.#restored} other states were restored`);
    return this.#restored;
  }

  async #take(rows: readonly StoredRow[], head: SnapshotHead): Promise<void> {
    for (const state of await this.#statesIn(rows, head)) {
      for (const [id, entries] of state.collections) if (entries > 0) this.#arriving.set(id, state);
      if (state.entriesLeft === 0) await this.#start(this.#put(state), state.row.length);
    }
    for (const [old, entries] of this.#entriesIn(rows)) {
      const state = this.#arriving.get(old)!;
      const [id, call] = [
        state.ids[state.collections.findIndex(([each]) => each === old)]!,
        randomId(this.#peers.world.random),
      ];
      const upload = this.#peers.askOwner('upload', { slot: this.#slotOf(state.key), id, call, entries }, this.#wait);
      state.uploads.push(upload);
      state.entriesLeft -= entries.length;
      const bytes = entries.reduce((sum, [name, value]) => sum + name.length + value.length, 0);
      // Its failure is its state's.
      await this.#start(
        upload.catch(() => {}),
        bytes,
      );
      if (state.entriesLeft > 0) continue;
      for (const [each] of state.collections) this.#arriving.delete(each);
      await this.#start(this.#put(state), state.row.length);
    }
  }

  async #statesIn(rows: readonly StoredRow[], { time }: SnapshotHead): Promise<Arriving[]> {
    const { keys } = this.#choice;
    const saved: Saved[] = [];
    for (const [table, name, row] of rows) {
      if (table !== SavedTable.timer && table !== SavedTable.state) continue;
      const stateName = table === SavedTable.timer ? name.slice(0, name.lastIndexOf('\0')) : name;
      const split = stateName.indexOf('\0');
      const [unit, key] = [this.#unitsBySavedName.get(stateName.slice(0, split)), stateName.slice(split + 1)];
      if (unit === undefined || keys?.has(key) === false) continue;
      if (table === SavedTable.timer) this.#timed.add(stateName);
      else saved.push({ unit, key, row, atMs: this.#timed.delete(stateName) ? undefined : time });
    }
    const states: Arriving[] = [];
    for (const unit of new Set(saved.map((state) => state.unit))) {
      const own = saved.filter((state) => state.unit === unit);
      const args = { slot: this.#slotOf(own[0]!.key), unit, rows: own };
      for (const [at, collections] of (await this.#peers.askOwner('savedCollections', args, this.#wait)).entries()) {
        if (!collections) continue;
        const entriesLeft = collections.reduce((sum, [, entries]) => sum + entries, 0);
        const ids = collections.map(() => `r${randomId(this.#peers.world.random)}`);
        states.push({ ...own[at]!, collections, ids, entriesLeft, uploads: [] });
      }
    }
    return states;
  }

  /** By the old id of their collection. */
  #entriesIn(rows: readonly StoredRow[]): Map<string, [name: string, value: Buffer][]> {
    const entries = new Map<string, [string, Buffer][]>();
    for (const [table, name, value] of rows) {
      const id = name.slice(0, name.indexOf('/'));
      if (table !== SavedTable.entry || !this.#arriving.has(id)) continue;
      if (!entries.has(id)) entries.set(id, []);
      entries.get(id)!.push([name.slice(id.length + 1), value]);
    }
    return entries;
  }

  async #put(state: Arriving): Promise<void> {
    const { unit, key, row, ids, uploads } = state;
    try {
      await Promise.all(uploads);
      await repair(this.#posting, unit, key, { kind: 'restore', row, ids }, this.#wait);
      this.#restored++;
      this.#failedInARow = 0;
    } catch (error) {
      if (!(error instanceof SlotmeshError) || error.code === 'ABORTED' || error.code === 'CLOSED') throw error;
      this.#fail(state, error);
      if (++this.#failedInARow < callsMax) return;
      const stop = `the restore stopped after ${this.#restored} states, since ${callsMax} in a row failed`;
      throw new SlotmeshError(error.code, `${stop}: ${error.message}`);
    }
  }

  #fail({ unit, key }: Saved, { code, message, outcome }: SlotmeshError): void {
    const verdict = outcome === 'not-applied' ? 'was not restored' : 'may not have been restored';
    const text = `key ${JSON.stringify(key)} of unit "${unit}" ${verdict}: ${message}`;
    this.#failures.add(new SlotmeshError(code, text, outcome), key);
  }

  /** Resolves once there is room for another call. */
  async #start(call: Promise<void>, bytes: number): Promise<void> {
    this.#calls.add(call.then(() => bytes));
    this.#bytes += bytes;
    while (this.#calls.size >= callsMax || this.#bytes > bytesMax) this.#bytes -= await this.#calls.take();
  }

  #slotOf(key: string): number {
    return slotOf(key, this.#peers.routes.owners.length);
  }
}
