import { type BigList, list } from '../../app/big-list.ts';
import type { BigMap } from '../../app/big-map.ts';
import type { StateCodec, UnitDefinition } from '../../app/unit.ts';
import type { Failure } from '../../base/errors.ts';
import { limits } from '../../base/limits.ts';
import { type Attempted, answerLost, type Calls, sessionKeepMs } from '../../wire/session.ts';
import type { Allowed } from './check.ts';
import { ownUnit, SessionEvent } from './events.ts';

/** Where a call went, and under which idempotency key. */
export type Went = readonly [
  slot: number,
  event: string,
  key: string | undefined,
  idempotencyKey: Calls['idempotencyKey'],
];

/** Nothing for a step that is no call, and has succeeded. */
export type Fate = Went | Failure | null;

/** What became of some numbers in a row, for as long as the page may send them again. */
type Taken = readonly [first: number, last: number, atMs: number, fate: Fate];

export interface Leave extends Allowed, Pick<Attempted, 'rules'> {
  readonly subject: string;
}

/** Each collection is made when it is first needed, since every call of the page pays for those that there are. */
export interface Session {
  /** The highest number that has been taken. A lower one is never taken after it. */
  last: number;
  latest: Taken | null;
  /** Oldest first. A page that awaits each call, or keeps to one event and key, needs none. */
  earlier?: BigList<Taken>;
  seenMs: number;
  /** By number. */
  leaves?: BigMap<Leave>;
  sentThrough: number;
  /** The page's latest connection, and that gateway's lease; `''` once it is lost. */
  connection: number;
  gateway: string;
  /** The lease that lists it; or `true` while a timer waits for the page to return. */
  watchedBy: string | boolean;
}

type Stored = [number, Taken | null, number, number, number, string, string | boolean];

/** Without the names of its fields, it is small enough for the quick encoding. */
const codec: StateCodec = {
  write(writer, { last, latest, seenMs, sentThrough, connection, gateway, watchedBy }: Session) {
    const stored: Stored = [last, latest, seenMs, sentThrough, connection, gateway, watchedBy];
    writer.value(stored, 'state', limits.stateBytes);
  },
  read(reader): Session {
    const [last, latest, seenMs, sentThrough, connection, gateway, watchedBy] = reader.value<Stored>();
    return { last, latest, seenMs, sentThrough, connection, gateway, watchedBy };
  },
};

export const sessions: UnitDefinition = {
  ...ownUnit<Session>(SessionEvent, () => ({
    last: 0,
    latest: null,
    seenMs: 0,
    sentThrough: 0,
    connection: 0,
    gateway: '',
    watchedBy: false,
  })),
  idleSince: ({ leaves, seenMs }: Session) => (leaves?.size ? undefined : seenMs),
  codec,
};

/** More than one call adds, and few enough for one turn. */
const forgottenMax = 1024;

export function forgetBelow(session: Session, lowWatermark: number, nowMs: number): void {
  const isOver = (taken: Taken | null | undefined): boolean =>
    !!taken && (taken[1] < lowWatermark || taken[2] <= nowMs - sessionKeepMs);
  const { earlier } = session;
  for (let left = forgottenMax; left > 0 && isOver(earlier?.at(0)); left--) earlier!.shift();
  if (isOver(session.latest)) session.latest = null;
}

/** For a number above all that have been noted. */
export function noteFate(session: Session, number: number, nowMs: number, fate: Fate): void {
  const { latest } = session;
  const follows = latest !== null && latest[1] === number - 1 && isSameWay(latest[3], fate);
  if (latest && !follows) {
    session.earlier ??= list();
    session.earlier.push(latest);
  }
  session.latest = [follows ? latest[0] : number, number, nowMs, fate];
}

/** A number that has none was overtaken, or has been forgotten by a wrong clock, so its outcome is unknown. */
export function fateOf({ latest, earlier }: Session, number: number): Fate {
  if (latest && latest[0] <= number && number <= latest[1]) return latest[3];
  for (let [low, high] = [0, earlier?.length ?? 0]; low < high; ) {
    const middle = (low + high) >>> 1;
    const [first, last, , fate] = earlier!.at(middle)!;
    if (last < number) low = middle + 1;
    else if (first > number) high = middle;
    else return fate;
  }
  return answerLost;
}

export const isWent = (fate: Fate): fate is Went => Array.isArray(fate);

function isSameWay(one: Fate, other: Fate): boolean {
  return isWent(one) && isWent(other) && one.every((field, at) => field === other[at]);
}
