// How much memory a node takes for state when it is not told.
import type { Machine } from '../placement/capacity.ts';

const megabyte = 1024 * 1024;

/** Fits a limit of 512 MB, together with all else that a full node takes. */
const leastMb = 160;
/** A restart loads all of it, and replays up to twice as much log, and should be over within the keeper's grace. */
const mostMb = 1024;
/** For the runtime, the buffers of traffic and the app. */
const reservedMb = 512;
/** At worst the amount is taken by rows, by a snapshot's copy of them, and by the indexes of two versions in a deploy. */
const takenTimes = 4;

/**
 * A control group's limit is for the nodes that are known to share it. A machine without one may run a node on each
 * core, and those need not know of each other.
 */
export function defaultStateMemoryMb({ cores, memoryBytes, processes }: Machine, hasLimit: boolean): number {
  const shareMb = memoryBytes / megabyte / (hasLimit ? processes : Math.max(processes, cores));
  return Math.min(mostMb, Math.max(leastMb, Math.floor((shareMb - reservedMb) / takenTimes)));
}
