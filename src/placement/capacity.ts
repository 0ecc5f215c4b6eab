// A node's capacity: given, derived or measured. On the last two, 1 is a process with a typical core to itself.
import { decode, encode } from '../base/codec.ts';
import { SlotmeshError } from '../base/errors.ts';
import { slotOf } from '../base/hash.ts';
import type { Clock } from '../base/world.ts';

export type CapacitySetting = number | 'auto' | 'measure';

export interface Machine {
  /** May be a fraction, under a container's quota. */
  readonly cores: number;
  readonly memoryBytes: number;
  /** The nodes that share them. */
  readonly processes: number;
}

/** Leaves room for any unit, such as events a second, and keeps the sum over all nodes finite. */
const capacityMax = 1e9;
/** Keeps a load per capacity finite. */
const capacityMin = 1e-6;
/** What a busy node is sized for. With less it keeps fewer keys in memory, and should be given fewer. */
const nodeMemoryBytes = 512 * 1024 * 1024;
/** Long enough for the compiler to warm up, short enough not to delay a start. */
const measureMs = 100;
/** A round is shorter than the scheduler's time slice, so some rounds run undisturbed on a busy machine. */
const roundEvents = 200;
/** Ends the measurement on a clock that stands still, as a simulated one does. */
const roundsMax = 2000;
/** The pace of `runRound` on one core of a cloud server under Node 20, which defines capacity 1. */
const typicalEventsPerMs = 1000;

/** What `isCapacity` takes, for messages. */
export const capacityRange = `a number from ${capacityMin} to ${capacityMax}`;

export function isCapacity(capacity: unknown): boolean {
  return capacity === 0 || (typeof capacity === 'number' && capacity >= capacityMin && capacity <= capacityMax);
}

/** Reads `N`, `auto` or `measure`, as a flag or an option gives it. */
export function parseCapacity(given: string | number): CapacitySetting {
  if (given === 'auto' || given === 'measure') return given;
  const capacity = /^(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/.test(String(given)) ? Number(given) : Number.NaN;
  if (isCapacity(capacity)) return capacity;
  throw new SlotmeshError(
    'BAD_SETTING',
    `capacity must be "auto", "measure", 0 (holds no slots) or ${capacityRange}, found ${JSON.stringify(String(given))}`,
  );
}

/** The figure that a setting stands for on this machine. */
export function resolveCapacity(setting: CapacitySetting, machine: Machine, clock: Clock): number {
  if (setting === 'auto') return autoCapacity(machine);
  return setting === 'measure' ? measureCapacity(machine, clock) : setting;
}

/** Takes every core for a typical one. */
export function autoCapacity(machine: Machine): number {
  return rounded(portionOf(machine));
}

/** Like `auto`, but times this core. Holds the thread for about 100 ms. */
export function measureCapacity(machine: Machine, clock: Pick<Clock, 'now'>): number {
  const totals = new Map<string, number>();
  const endMs = clock.now() + measureMs;
  let bestMs = Number.POSITIVE_INFINITY;
  // The best round counts: other processes slow the rest, and `portionOf` already allows for those that stay.
  for (let round = 0, startMs = clock.now(); round < roundsMax && startMs < endMs; round++) {
    runRound(totals);
    const nowMs = clock.now();
    if (nowMs > startMs) bestMs = Math.min(bestMs, nowMs - startMs);
    startMs = nowMs;
  }
  const speed = Number.isFinite(bestMs) ? roundEvents / bestMs / typicalEventsPerMs : 1;
  return rounded(speed * portionOf(machine));
}

/** Handlers run on one thread, so cores beyond one a process add nothing. */
function portionOf({ cores, memoryBytes, processes }: Machine): number {
  return Math.min(1, cores / processes, memoryBytes / processes / nodeMemoryBytes);
}

/** What every event costs: decoding, hashing its key, finding its state and encoding. */
function runRound(totals: Map<string, number>): void {
  for (let count = 0; count < roundEvents; count++) {
    const { key, amount } = decode<{ key: string; amount: number }>(encode({ key: `key-${count}`, amount: count }));
    totals.set(key, (totals.get(key) ?? slotOf(key, 4096)) + amount);
  }
}

/** To steps of √2 (0.5, 0.71, 1, 1.4, 2), which are wider than the noise between equal machines. Never 0. */
function rounded(capacity: number): number {
  const step = Math.round(2 * Math.log2(Math.max(capacity, 1 / 64)));
  return Number((2 ** (step / 2)).toPrecision(2));
}
