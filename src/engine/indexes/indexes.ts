import { type App, unknownName } from '../../app/app.ts';
import { shown } from '../../app/name.ts';
import { shownName } from '../../app/renames.ts';
import type { UnitDefinition } from '../../app/unit.ts';
import { SlotmeshError } from '../../base/errors.ts';
import { hashText } from '../../base/hash.ts';
import type { Cancel, Log } from '../../base/world.ts';
import type { Storage } from '../../storage/contract.ts';
import type { IndexTrouble } from '../../wire/index-calls.ts';
import { news } from '../admin/reads.ts';
import type { Limits } from '../admission.ts';
import type { Code } from '../code.ts';
import type { StateSource } from '../execute/keyed-state.ts';
import type { Served } from '../served.ts';
import type { StateListener } from '../tables/rows.ts';
import { UnitIndexes, type UnitIndexesParts } from './unit-indexes.ts';

/** Failures that are logged in a period. `status` counts them all. */
const linesMax = 5;
const linesPeriodMs = 10_000;
/** They travel in the node's record. */
const troublesMax = 20;
const evictionLinePeriodMs = 10 * 60_000;
/** How long the indexes of a deploy are kept after their wait, in case that it still goes through. */
const comingMs = 60_000;

export interface IndexesParts extends StateSource {
  readonly log: Log;
  readonly code: Code;
  readonly storage: Storage;
  readonly served: Served;
  readonly limits: Limits;
  readonly slotCount: number;
  readonly incarnation: string;
}

/**
 * All indexes of a node. None is stored: a function's source does not tell what it gives, so a value that other code or
 * another process computed could be trusted only after computing it again. They are built in the background whenever a
 * slot or new code arrives, and change in the batch that writes a state.
 */
export class Indexes {
  readonly #parts: IndexesParts;
  readonly #unitParts: UnitIndexesParts;
  /** Of the code that runs, and of the code that a deploy is about to switch to. Both follow writes. */
  #running: UnitIndexes[] = [];
  #coming: UnitIndexes[] = [];
  /** In the order in which they are built. */
  #all: UnitIndexes[] = [];
  #cancelExpiry: Cancel | undefined;
  readonly #waiters = new Map<() => void, UnitIndexes>();
  #isBuilding = false;
  #sliceEndMs = 0;
  #lines = 0;
  #linesEndMs = 0;
  #nextEvictionLineMs = 0;

  constructor(parts: IndexesParts) {
    this.#parts = parts;
    this.#unitParts = {
      ...parts,
      seed: hashText(parts.incarnation) | 0,
      pause: () => this.#pause(),
      isOverfull: (indexes) =>
        bytesOf(this.#coming.includes(indexes) ? this.#coming : this.#running) > parts.limits.indexBytes,
      onFailure: (from, index, key, cause) => this.#logFailure(from, index, key, cause),
      onEviction: (from) => this.#logEviction(from),
      onUnbuilt: () => void this.#build(),
    };
    this.followCode();
  }

  /** The memory that all entries take. */
  get bytes(): number {
    return bytesOf(this.#all);
  }

  get troubles(): IndexTrouble[] {
    // Where there is room again, the next query that needs an evicted slot keeps it.
    const wantedBytes = this.#running.reduce((sum, { bytes, evictedBytes }) => sum + bytes + evictedBytes, 0);
    const hasRoom = wantedBytes <= this.#parts.limits.indexBytes;
    return this.#running
      .flatMap((indexes) => indexes.troubles())
      .map((trouble) => (hasRoom ? { ...trouble, evicted: 0 } : trouble))
      .filter(({ unbuilt, evicted, failed }) => unbuilt > 0 || evicted > 0 || failed)
      .slice(0, troublesMax);
  }

  /** The unit's indexes under the code that runs, and the place of this one among them. */
  find(unit: string, name: string): [indexes: UnitIndexes, index: number] {
    const { units } = this.#parts.code.app;
    const definition = units.get(unit);
    if (!definition) throw unknownName('unit', unit, units.keys());
    const indexes = this.#running.find((it) => it.unit.name === definition.name);
    const index = indexes?.names.indexOf(name) ?? -1;
    if (indexes && index >= 0) return [indexes, index];
    const known = indexes ? `has ${indexes.names.join(', ')}` : 'has none; declare one in its `indexes` option';
    throw new SlotmeshError('UNKNOWN_INDEX', `unknown index ${shown(name)}: unit "${unit}" ${known}`);
  }

  /** Builds these ahead of any others, and waits a while for that. */
  built(indexes: UnitIndexes, forMs: number): Promise<unknown> | undefined {
    if (indexes.unbuilt.size === 0) return undefined;
    const listen = (listener: () => void): Cancel => {
      this.#waiters.set(listener, indexes);
      return () => this.#waiters.delete(listener);
    };
    return news(this.#parts.clock, listen, forMs);
  }

  followCode(): void {
    const coming = this.#coming;
    this.#keep(this.#indexesOf(this.#parts.code.app), []);
    for (const indexes of coming.filter((it) => this.#running.includes(it))) {
      for (const { index, failed } of indexes.troubles())
        if (failed) this.#logFailure(indexes, index, failed.key, failed.cause);
    }
  }

  /** Builds the indexes of code that may come next, so that no query has to wait after the switch. Waits a while. */
  async prepare(app: App, forMs: number): Promise<void> {
    const { clock } = this.#parts;
    const coming = this.#indexesOf(app).filter((indexes) => !this.#running.includes(indexes));
    this.#keep(this.#running, coming);
    if (coming.length > 0) this.#cancelExpiry = clock.after(forMs + comingMs, () => this.#keep(this.#running, []));
    await Promise.all(coming.map((indexes) => this.built(indexes, forMs)));
  }

  close(): void {
    this.#keep([], []);
  }

  adopt(slot: number): void {
    for (const indexes of this.#all) indexes.adopt(slot);
  }

  forget(slots: ReadonlySet<number>): void {
    for (const indexes of this.#all) for (const slot of slots) indexes.forget(slot);
  }

  #indexesOf(app: App): UnitIndexes[] {
    return [...app.units.values()]
      .filter(({ indexes }) => Object.keys(indexes).length > 0)
      .map((unit) => this.#all.find((it) => areSame(it.unit, unit)) ?? new UnitIndexes(unit, this.#unitParts));
  }

  /** Drops all others. */
  #keep(running: UnitIndexes[], coming: UnitIndexes[]): void {
    const { served, rows } = this.#parts;
    const before = this.#all;
    const kept = [...running, ...coming];
    [this.#running, this.#coming, this.#all] = [running, coming, kept];
    this.#cancelExpiry?.();
    rows.onState = kept.length > 0 ? this.#onState : undefined;
    for (const slot of served.slots) {
      for (const indexes of before) if (!kept.includes(indexes)) indexes.forget(slot);
      for (const indexes of kept) if (!before.includes(indexes)) indexes.adopt(slot);
    }
  }

  readonly #onState: StateListener = (slot, unit, key, row, start, end) => {
    for (const indexes of this.#all) if (indexes.unit.name === unit) indexes.write(slot, key, row, start, end);
  };

  async #build(): Promise<void> {
    if (this.#isBuilding) return;
    this.#isBuilding = true;
    try {
      // The caller may be in the middle of a batch.
      await this.#nextSlice();
      for (;;) {
        for (const [listener, { unbuilt }] of this.#waiters) if (unbuilt.size === 0) listener();
        const awaited = [...this.#waiters.values()].filter((indexes) => this.#running.includes(indexes));
        const indexes = [...awaited, ...this.#all].find(({ unbuilt }) => unbuilt.size > 0);
        if (!indexes) break;
        await indexes.hold(indexes.unbuilt.values().next().value!);
      }
      this.#isBuilding = false;
    } catch (error) {
      // Storage has reported its own failure, and this incarnation is over.
      if (!(error instanceof SlotmeshError)) throw error;
    }
  }

  #pause(): Promise<void> | undefined {
    return this.#parts.clock.now() < this.#sliceEndMs ? undefined : this.#nextSlice();
  }

  async #nextSlice(): Promise<void> {
    const { clock, limits } = this.#parts;
    await new Promise<void>((resolve) => clock.soon(resolve));
    this.#sliceEndMs = clock.now() + limits.indexMs;
  }

  #logFailure(from: UnitIndexes, index: string, key: string, cause: string): void {
    if (this.#coming.includes(from)) return;
    const { unit } = from;
    const { clock, log } = this.#parts;
    if (clock.now() >= this.#linesEndMs) [this.#lines, this.#linesEndMs] = [0, clock.now() + linesPeriodMs];
    if (++this.#lines > linesMax) return;
    const message = `index "${index}" of unit "${shownName(unit)}" leaves out key ${JSON.stringify(key)}: ${cause}`;
    log.warn({ unit: shownName(unit), index, key }, message);
  }

  #logEviction({ unit }: UnitIndexes): void {
    const { clock, log, limits } = this.#parts;
    if (clock.now() < this.#nextEvictionLineMs) return;
    this.#nextEvictionLineMs = clock.now() + evictionLinePeriodMs;
    const cause = `indexes have outgrown their ${Math.ceil(limits.indexBytes / 2 ** 20)} MB of memory`;
    const effect = `queries of unit "${shownName(unit)}" now read states, which is slow`;
    log.warn({ unit: shownName(unit) }, `${cause}, so ${effect}; raise --state-memory-mb or add nodes`);
  }
}

function bytesOf(all: readonly UnitIndexes[]): number {
  return all.reduce((sum, { bytes }) => sum + bytes, 0);
}

/** Whether both are copies of what one call of `unit` made, and so read a state and index it alike. */
function areSame(a: UnitDefinition, b: UnitDefinition): boolean {
  return a.name === b.name && a.defaults === b.defaults && a.indexes === b.indexes;
}
