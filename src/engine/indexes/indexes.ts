import { type App, unknownName } from '../../app/app.ts';
import { shown } from '../../app/name.ts';
import { shownName } from '../../app/renames.ts';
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
  /** Of the code that runs, by unit. */
  #running = new Map<string, UnitIndexes>();
  /** Those that follow writes, in the order in which they are built. */
  #all: UnitIndexes[] = [];
  readonly #waiters = new Map<() => void, UnitIndexes>();
  #isBuilding = false;
  #sliceEndMs = 0;
  #lines = 0;
  #linesEndMs = 0;

  constructor(parts: IndexesParts) {
    this.#parts = parts;
    this.#unitParts = {
      ...parts,
      seed: hashText(parts.incarnation) | 0,
      pause: () => this.#pause(),
      isOverfull: () => this.#all.reduce((sum, { bytes }) => sum + bytes, 0) > parts.limits.indexBytes,
      onFailure: (from, index, key, cause) => this.#logFailure(from, index, key, cause),
      onUnbuilt: () => void this.#build(),
    };
    this.followCode();
  }

  get troubles(): IndexTrouble[] {
    return [...this.#running.values()].flatMap((unit) => unit.troubles()).slice(0, troublesMax);
  }

  /** The unit's indexes under the code that runs, and the place of this one among them. */
  find(unit: string, name: string): [indexes: UnitIndexes, index: number] {
    const { units } = this.#parts.code.app;
    const definition = units.get(unit);
    if (!definition) throw unknownName('unit', unit, units.keys());
    const indexes = this.#running.get(definition.name);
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
    const running = this.#indexesOf(this.#parts.code.app);
    this.#running = new Map(running.map((indexes) => [indexes.unit.name, indexes]));
    this.#keep(running);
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
      .map((unit) => new UnitIndexes(unit, this.#unitParts));
  }

  /** Drops all others. */
  #keep(kept: UnitIndexes[]): void {
    const { served, rows } = this.#parts;
    const before = this.#all;
    this.#all = kept;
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
        const indexes = [...this.#waiters.values(), ...this.#all].find(({ unbuilt }) => unbuilt.size > 0);
        if (!indexes) break;
        await indexes.hold(indexes.unbuilt.values().next().value!, () => {});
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

  #logFailure({ unit }: UnitIndexes, index: string, key: string, cause: string): void {
    const { clock, log } = this.#parts;
    if (clock.now() >= this.#linesEndMs) [this.#lines, this.#linesEndMs] = [0, clock.now() + linesPeriodMs];
    if (++this.#lines > linesMax) return;
    const message = `index "${index}" of unit "${shownName(unit)}" leaves out key ${JSON.stringify(key)}: ${cause}`;
    log.warn({ unit: shownName(unit), index, key }, message);
  }
}
