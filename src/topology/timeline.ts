// Agreement keeps the topology's history in one line, unless a majority of the voters, or etcd, is put back to an
// older copy. Whoever carries on from there starts a new tenure, so the list of tenures tells the two branches apart.

/** One keeper's time in the role. It wrote every epoch from `from` until the next tenure's. */
export interface TenureStart {
  readonly id: string;
  readonly from: number;
}

export interface Timeline {
  readonly epoch: number;
  /** The latest ones, oldest first. Empty at founding, and after `recover` has chosen a branch. */
  readonly tenures: readonly TenureStart[];
}

/** A node that has been away for more changes of keeper than this is taken on trust. */
const tenuresMax = 32;

export const emptyTimeline: Timeline = { epoch: 0, tenures: [] };

export function withTenure({ epoch, tenures }: Timeline, id: string): TenureStart[] {
  return [...tenures, { id, from: epoch }].slice(-tenuresMax);
}

/** Whether each has epochs that the other will never have. */
export function areForked(one: Timeline, other: Timeline): boolean {
  return !passesThrough(one, other) && !passesThrough(other, one);
}

function passesThrough({ epoch, tenures }: Timeline, point: Timeline): boolean {
  const last = point.tenures.at(-1)?.id;
  const next = tenures[tenures.findIndex(({ id }) => id === last) + 1];
  return point.epoch < (next?.from ?? epoch + 1);
}
