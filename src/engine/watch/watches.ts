import { toKey } from '../../app/event.ts';
import { storedName } from '../../app/renames.ts';
import { hashBytes } from '../../base/hash.ts';
import type { StateChange } from '../../base/state-change.ts';
import { type Cancel, earliestWall, every } from '../../base/world.ts';
import type { SlotCalls, StateName, StateNews, StateWatch } from '../../wire/calls.ts';
import { news, type ReadsParts, unitOf } from '../admin/reads.ts';
import { guarded, shownBy, stateOf } from '../admin/shown-state.ts';
import type { Limits } from '../admission.ts';
import { KeyedState, stateRowName } from '../execute/keyed-state.ts';
import { prefixOfEntry } from '../execute/stored-collections.ts';
import { type RowWatcher, Table } from '../tables/rows.ts';
import { type Budget, ChangeLog } from './change-log.ts';
import { type Bases, basesOf, difference } from './differences.ts';

/** Also how late a watcher sees a deploy, or a key go idle. One timer serves all waits, so that each costs little. */
const sweepMs = 1000;
const waitMaxMs = 60_000;
/** A watcher that has not asked again by then gets the whole state. */
const keptMs = 10_000;
/** How many keys may fill their logs at once. */
const fullLogsMax = 32;

const noBases: Bases = new Map();

type Args = StateName & StateWatch;

interface Wait {
  readonly untilMs: number;
  end(hasNews: boolean): void;
}

interface WatchedKey {
  readonly unit: string;
  /** By watcher. */
  readonly waits: Map<string, Wait>;
  /** Of the state that was read last. */
  bases: Bases;
  /** Only while that state has collections. */
  log: ChangeLog | undefined;
  /** On the wall clock. */
  idleAtMs: number;
  usedMs: number;
}

/** Lasts while the slot is served without a break by the same code, since it misses what happens otherwise. */
interface WatchedSlot {
  readonly opening: number;
  readonly switches: number;
  /** One for each unit. By key first, so that a write of another key costs one look-up, and builds no name. */
  readonly keys: Map<string, WatchedKey[]>;
  /** By the prefix of a collection's rows. */
  readonly logs: Map<string, ChangeLog>;
}

/** The keys that clients are watching here. It answers `watch` with what has changed, once that is committed. */
export class Watches implements RowWatcher {
  readonly calls: Pick<SlotCalls, 'watch'> = { watch: (args) => this.#watch({ ...args, key: toKey(args.key) }) };

  readonly #parts: ReadsParts;
  readonly #budget: Budget;
  readonly #slots = new Map<number, WatchedSlot>();
  #stopSweeping: Cancel | undefined;

  constructor(parts: ReadsParts & { readonly limits: Limits }) {
    const { changeLogSize } = parts.limits;
    this.#parts = parts;
    this.#budget = { keyMax: changeLogSize, left: fullLogsMax * changeLogSize };
  }

  onState(slot: number, unit: string, key: string): void {
    const units = this.#slots.get(slot)?.keys.get(key);
    if (units) for (const watched of units) if (watched.unit === unit) wake(watched);
  }

  onEntry(slot: number, name: string): void {
    const logs = this.#slots.get(slot)?.logs;
    if (logs?.size) logs.get(prefixOfEntry(name))?.add(name);
  }

  close(): void {
    this.#stopSweeping?.();
  }

  async #watch(args: Args): Promise<StateNews> {
    const { clock, loop } = this.#parts;
    const { slot, watcher, stamp, wantsWhole } = args;
    if (wantsWhole) await this.#catchUp(args);
    let waiting: Promise<boolean> | undefined;
    const found = await loop.read(slot, () => {
      const [watched, first] = this.#read(args);
      watched.waits.get(watcher)?.end(false);
      if (first.stamp !== stamp || wantsWhole || !(args.waitMs > 0)) return first;
      const untilMs = clock.now() + Math.min(args.waitMs, waitMaxMs) - sweepMs;
      waiting = new Promise((resolve) => {
        const end = (hasNews: boolean): void => {
          watched.waits.delete(watcher);
          resolve(hasNews);
        };
        watched.waits.set(watcher, { untilMs, end });
      });
      return first;
    });
    return (await waiting) ? loop.read(slot, () => this.#read(args)[1]) : found;
  }

  /** Gives the key's earlier events their turn. Only for a while, since the watcher will hear of them in any case. */
  async #catchUp({ slot, unit, key }: Args): Promise<void> {
    const { clock, code, served, mailboxes } = this.#parts;
    served.require(slot);
    const stored = storedName(code.app.units, unit);
    const behind = mailboxes.before(slot, stored, key);
    if (behind.length > 0) await news(clock, (listener) => mailboxes.catchUp(behind, stored, listener));
  }

  #read({ slot, unit: name, key, stamp: known, wantsWhole }: Args): [WatchedKey, StateNews] {
    const { clock, code, served, rows, topics } = this.#parts;
    served.require(slot);
    const unit = unitOf(code, name);
    const keyed = new KeyedState(unit, slot, key, this.#parts);
    const row = guarded(keyed, () => keyed.exists()) && rows.get(slot, Table.state, keyed.name);
    // The same row may be shown in another way by other code, and may stand for other entries after a loss of data.
    const stamp = row
      ? `${hashBytes(row, 1)}.${hashBytes(row, 2)}.${code.running}.${topics.lineage.rewoundAt}`
      : 'none';
    const bases = row && !unit.view && !unit.windows ? basesOf(keyed.state) : noBases;

    const home = this.#slotAt(slot);
    const watched = keyIn(home, unit.name, key);
    const since = stamp === known ? undefined : watched.log?.since(known);
    watched.usedMs = clock.now();
    watched.idleAtMs = ((row && keyed.lastEventMs) || never) + (unit.idleMs ?? never);
    this.#follow(home, watched, bases);
    watched.log?.mark(stamp, bases, watched.usedMs);

    const whole = (): StateChange => ({ state: stateOf(keyed, rows) });
    let change: StateChange | undefined;
    if (since && watched.log)
      change = shownBy((state) => difference(state, since.bases, bases, since.written), keyed, rows);
    else if (stamp !== known) change = whole();
    const lacksWhole = wantsWhole && !(change && 'state' in change);
    return [watched, { stamp, change, whole: lacksWhole ? whole() : undefined, isBase: bases.size > 0 }];
  }

  /** From now on the key's log hears of the entries of these collections, and of no others. */
  #follow({ logs }: WatchedSlot, watched: WatchedKey, bases: Bases): void {
    for (const { prefix } of watched.bases.values()) logs.delete(prefix);
    watched.bases = bases.size > 0 ? bases : noBases;
    if (bases.size === 0) {
      watched.log?.clear();
      watched.log = undefined;
      return;
    }
    watched.log ??= new ChangeLog(this.#budget);
    for (const { prefix } of bases.values()) logs.set(prefix, watched.log);
  }

  #slotAt(slot: number): WatchedSlot {
    const { clock, code, served, rows } = this.#parts;
    const known = this.#slots.get(slot);
    if (known && this.#isCurrent(slot, known)) return known;
    if (known) this.#sweepSlot(slot, known);
    const home: WatchedSlot = {
      opening: served.openingOf(slot),
      switches: code.running,
      keys: new Map(),
      logs: new Map(),
    };
    this.#slots.set(slot, home);
    this.#stopSweeping ??= every(clock, sweepMs, () => this.#sweep());
    rows.watcher = this;
    return home;
  }

  #isCurrent(slot: number, { opening, switches }: WatchedSlot): boolean {
    const { served, code } = this.#parts;
    return served.has(slot) && served.openingOf(slot) === opening && code.running === switches;
  }

  #sweep(): void {
    for (const [slot, home] of this.#slots) this.#sweepSlot(slot, home);
    if (this.#slots.size > 0) return;
    this.#stopSweeping?.();
    this.#stopSweeping = undefined;
    this.#parts.rows.watcher = undefined;
  }

  #sweepSlot(slot: number, home: WatchedSlot): void {
    const { clock, timers } = this.#parts;
    const [nowMs, wallMs, isCurrent] = [clock.now(), earliestWall(clock), this.#isCurrent(slot, home)];
    for (const [key, units] of home.keys) {
      for (let at = units.length - 1; at >= 0; at--) {
        const watched = units[at]!;
        if (watched.waits.size > 0) watched.usedMs = nowMs;
        if (!isCurrent || (wallMs >= watched.idleAtMs && !timers.anyFor(stateRowName(watched.unit, key))))
          wake(watched);
        for (const wait of watched.waits.values()) if (nowMs >= wait.untilMs) wait.end(false);
        watched.log?.trim(nowMs - keptMs);
        if (isCurrent && watched.usedMs > nowMs - keptMs) continue;
        this.#follow(home, watched, noBases);
        units.splice(at, 1);
      }
      if (units.length === 0) home.keys.delete(key);
    }
    if (home.keys.size === 0) this.#slots.delete(slot);
  }
}

const never = Number.POSITIVE_INFINITY;

function keyIn({ keys }: WatchedSlot, unit: string, key: string): WatchedKey {
  const units = keys.get(key) ?? [];
  const known = units.find((watched) => watched.unit === unit);
  if (known) return known;
  const watched = { unit, waits: new Map(), bases: noBases, log: undefined, idleAtMs: never, usedMs: 0 };
  keys.set(key, [...units, watched]);
  return watched;
}

function wake({ waits }: WatchedKey): void {
  for (const wait of waits.values()) wait.end(true);
}
