import { checkName } from '../../app/name.ts';
import { SlotmeshError } from '../../base/errors.ts';
import { type Cancel, earliestWall } from '../../base/world.ts';
import type { Journal } from '../../replication/journal.ts';
import type { Connection } from '../../wire/connection.ts';
import { isClient } from '../../wire/entry.ts';
import {
  type FeedCalls,
  type FeedStatus,
  type Holdup,
  type PollAnswer,
  type TimekeepingCalls,
  timekeeperSlot,
} from '../../wire/event-time.ts';
import type { Timers } from '../tables/timers.ts';
import type { ClientReport } from './feed-registry.ts';
import { Timekeeper, type TimekeeperParts } from './timekeeper.ts';

/** Between rounds, while something waits for one. A window closes about four rounds after it is due. */
const busyRoundMs = 50;
/** And this much for each owner, so that a large cluster's timekeeper does not only poll. */
const roundPerOwnerMs = 2;
const idleRoundMs = 500;
/** An owner that takes longer is dialled anew. */
const pollMaxMs = 5000;
const ageMaxMs = 100 * 365 * 86_400_000;

export interface TimekeepingParts extends Omit<TimekeeperParts, 'pollAll' | 'hasOutages'> {
  readonly timers: Timers;
  readonly journal: Journal;
  /** Rounds then run only for `keepTime` and for reports. */
  readonly isManual: boolean;
  connect(address: string): Connection<unknown>;
  /** The epoch, whether every slot that the node owns in it is served, and by slot, where each is. */
  steadiness(): { epoch: number; isSteady: boolean; addresses: readonly string[] };
}

/** Runs a timekeeper while this node serves its slot, and answers its polls on any node. */
export class Timekeeping {
  readonly #parts: TimekeepingParts;
  readonly #connections = new Map<string, Connection<TimekeepingCalls>>();
  #keeper: Timekeeper | undefined;
  #running: Promise<void> | undefined;
  /** Those who wait for a round that has not begun. */
  #waiting: (() => void)[] = [];
  #endedMs = Number.NEGATIVE_INFINITY;
  #next: { readonly atMs: number; readonly cancel: Cancel } | undefined;

  constructor(parts: TimekeepingParts) {
    this.#parts = parts;
  }

  /** Empty on any node but the timekeeper's. */
  get status(): { feeds: FeedStatus[]; holdups: Holdup[] } {
    return { feeds: this.#keeper?.feeds ?? [], holdups: this.#keeper?.holdups ?? [] };
  }

  readonly open: FeedCalls = {
    reportFeeds: async (report) => {
      const keeper = this.#require();
      keeper.report(checked(report));
      await this.keepTime();
      if (this.#keeper !== keeper) throw moved();
      return { round: keeper.round, hasEventTime: this.#parts.localTime.isOn };
    },
  };

  readonly admin: TimekeepingCalls = {
    forgetFeed: ({ name }) => this.#require().forget(name),
    // Within a batch, so that the answer waits until all that it has seen is committed.
    pollTime: ({ round, answered, clocks }) =>
      this.#parts.loop.write((): PollAnswer => {
        const { localTime, timers, steadiness } = this.#parts;
        const { epoch, isSteady } = steadiness();
        return { ...localTime.poll(round, answered, clocks), epoch, isSteady, alarms: timers.alarms.summary() };
      }),
  };

  adopt(slot: number): void {
    if (slot !== timekeeperSlot) return;
    const pollAll: TimekeeperParts['pollAll'] = (args) => this.#pollAll(args);
    this.#keeper = new Timekeeper({ ...this.#parts, pollAll, hasOutages: !this.#parts.isManual });
    this.#schedule();
  }

  forget(slots: ReadonlySet<number>): void {
    if (!slots.has(timekeeperSlot)) return;
    this.#keeper = undefined;
    this.#running = undefined;
    this.#next?.cancel();
    this.#next = undefined;
    for (const connection of this.#connections.values()) connection.close();
    for (const go of this.#waiting.splice(0)) go();
  }

  /** Resolves after a round that begins from now on. */
  keepTime(): Promise<void> {
    if (!this.#keeper) return Promise.resolve();
    return new Promise((resolve) => {
      this.#waiting.push(resolve);
      this.#schedule();
    });
  }

  #require(): Timekeeper {
    if (this.#keeper) return this.#keeper;
    throw moved();
  }

  #schedule(): void {
    const { clock, isManual } = this.#parts;
    const keeper = this.#keeper;
    const isWanted = this.#waiting.length > 0;
    if (!keeper || this.#running || (isManual && !isWanted)) return;
    if (isManual) {
      this.#run(keeper);
      return;
    }
    const isBusy = isWanted || keeper.nextAlarmMs < earliestWall(clock) + idleRoundMs;
    const gapMs = (isBusy ? busyRoundMs : idleRoundMs) + roundPerOwnerMs * this.#connections.size;
    const atMs = Math.max(this.#endedMs + gapMs, clock.now());
    if (this.#next && this.#next.atMs <= atMs) return;
    this.#next?.cancel();
    this.#next = { atMs, cancel: clock.after(atMs - clock.now(), () => this.#run(keeper)) };
  }

  #run(keeper: Timekeeper): void {
    const waiting = this.#waiting;
    const count = waiting.length;
    this.#next = undefined;
    const running: Promise<void> = keeper
      .keepTime()
      .catch((error) => {
        // The slot has moved, and its next owner has a timekeeper of its own.
        if (!(error instanceof SlotmeshError)) throw error;
      })
      .then(() => {
        if (this.#running !== running) return;
        this.#running = undefined;
        this.#endedMs = this.#parts.clock.now();
        for (const go of waiting.splice(0, count)) go();
        this.#schedule();
      });
    this.#running = running;
  }

  async #pollAll(args: Parameters<TimekeepingCalls['pollTime']>[0]): Promise<PollAnswer[] | undefined> {
    const { clock, steadiness, journal } = this.#parts;
    const { epoch, addresses } = steadiness();
    const owners = new Set(addresses);
    for (const [address, connection] of this.#connections) if (!owners.has(address)) connection.close();
    if (owners.has('') || !journal.hasLease) return undefined;
    const connections = [...owners].map((address) => this.#connectionTo(address));
    const cancel = clock.after(pollMaxMs, () => {
      for (const connection of connections) connection.close();
    });
    try {
      const answers = await Promise.all(connections.map((connection) => connection.call('pollTime', args)));
      return answers[0]!.epoch === epoch ? answers : undefined;
    } catch (error) {
      if (!(error instanceof SlotmeshError)) throw error;
      return undefined;
    } finally {
      cancel();
    }
  }

  #connectionTo(address: string): Connection<TimekeepingCalls> {
    let connection = this.#connections.get(address);
    if (!connection) {
      connection = this.#parts.connect(address) as Connection<TimekeepingCalls>;
      connection.onClose(() => this.#connections.delete(address));
      this.#connections.set(address, connection);
    }
    return connection;
  }
}

const moved = (): SlotmeshError => new SlotmeshError('REFUSED', 'the timekeeper is not on this node');

/** A report comes from any holder of a token, and is stored. */
function checked(report: ClientReport): ClientReport {
  const { client, lastNumber, feeds } = report;
  const isRound = (round: unknown): boolean => round === undefined || (typeof round === 'number' && round >= 0);
  const isSound =
    typeof client === 'string' &&
    isClient(client) &&
    client.length <= 65 &&
    Number.isSafeInteger(lastNumber) &&
    Array.isArray(feeds) &&
    feeds.every(
      (it) =>
        Number.isSafeInteger(it?.number) &&
        it.ageMs >= 0 &&
        it.ageMs <= ageMaxMs &&
        isRound(it.caughtUp) &&
        isRound(it.flushed),
    );
  if (!isSound) throw new SlotmeshError('BAD_INPUT', 'a report of feeds is malformed');
  for (const { name, event } of report.feeds) {
    checkName("a feed's event", event, 'BAD_INPUT');
    if (name !== undefined) checkName("a feed's name", name, 'BAD_INPUT');
  }
  return report;
}
