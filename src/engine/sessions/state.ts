import { type BigList, list } from '../../app/big-list.ts';
import { type BigMap, map } from '../../app/big-map.ts';
import type { UnitDefinition } from '../../app/unit.ts';
import type { Failure } from '../../base/errors.ts';
import { sessionKeepMs } from '../../wire/session.ts';
import type { Allowed } from './check.ts';
import { ownUnit, SessionEvent } from './events.ts';

/** What became of a number, for as long as the page may send it again. */
export interface Taken {
  readonly number: number;
  readonly atMs: number;
  readonly failure?: Failure;
  /** Where its call went, and under which idempotency key. */
  readonly went?: readonly [slot: number, event: string, key: string | undefined, idempotencyKey: string];
}

export interface Leave extends Allowed {
  readonly subject: string;
}

export interface Session {
  /** The highest number that has been taken. A lower one is never taken after it. */
  last: number;
  readonly taken: BigList<Taken>;
  seenMs: number;
  /** By number. */
  readonly leaves: BigMap<Leave>;
  sentThrough: number;
  /** The page's latest connection, and that gateway's lease; `''` once it is lost. */
  connection: number;
  gateway: string;
  /** The lease that lists it; or `true` while a timer waits for the page to return. */
  watchedBy: string | boolean;
}

export const sessions: UnitDefinition = {
  ...ownUnit<Session>(SessionEvent, () => ({
    last: 0,
    taken: list(),
    seenMs: 0,
    leaves: map(),
    sentThrough: 0,
    connection: 0,
    gateway: '',
    watchedBy: false,
  })),
  idleSince: ({ leaves, seenMs }: Session) => (leaves.size > 0 ? undefined : seenMs),
};

/** More than one call adds, and few enough for one turn. */
const forgottenMax = 1024;

export function forgetBelow({ taken }: Session, lowWatermark: number, nowMs: number): void {
  for (let left = forgottenMax; left > 0; left--) {
    const oldest = taken.at(0);
    if (!oldest || (oldest.number >= lowWatermark && oldest.atMs > nowMs - sessionKeepMs)) return;
    taken.shift();
  }
}

export function findTaken({ taken }: Session, number: number): Taken | undefined {
  for (let [low, high] = [0, taken.length]; low < high; ) {
    const middle = (low + high) >>> 1;
    const found = taken.at(middle)!;
    if (found.number === number) return found;
    if (found.number < number) low = middle + 1;
    else high = middle;
  }
  return undefined;
}
