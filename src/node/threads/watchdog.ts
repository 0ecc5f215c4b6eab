// Membership has its own thread so that a busy handler does not look like death. The price is that a handler which
// never returns would not look like death either, so that thread watches a counter which the main thread raises.
import { type Cancel, type Clock, every } from '../../base/world.ts';

export type Pulse = Int32Array<SharedArrayBuffer>;

/** Seldom enough to cost an idle node nothing, and several times within any limit. */
const beatMs = (stuckMs: number): number => Math.min(1000, stuckMs / 5);

export function newPulse(): Pulse {
  return new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));
}

/** Only one thread writes it, so a plain store does, and costs a handler nothing. */
export function beat(pulse: Pulse): void {
  pulse[0]!++;
}

/** For the thread that is watched. */
export function keepBeating(pulse: Pulse, stuckMs: number): Cancel {
  const timer = setInterval(() => {
    beat(pulse);
    Atomics.notify(pulse, 0);
  }, beatMs(stuckMs));
  return () => clearInterval(timer);
}

/** Calls back when the pulse has stood still for `stuckMs`, with a call that blocks this thread until it moves. */
export function watch(clock: Clock, pulse: Pulse, stuckMs: number, onStuck: (awaitBeat: () => void) => void): Cancel {
  const periodMs = beatMs(stuckMs);
  let seen = Atomics.load(pulse, 0);
  let stillMs = 0;
  return every(clock, periodMs, () => {
    const count = Atomics.load(pulse, 0);
    // Looks are counted and the clock is not read, so time for which the whole process was stopped adds nothing.
    stillMs = count === seen ? stillMs + periodMs : 0;
    seen = count;
    if (stillMs >= stuckMs) onStuck(() => Atomics.wait(pulse, 0, count));
  });
}
