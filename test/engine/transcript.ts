// One part of a node, alone: a test gives it inputs, and reads what it did as lines of text.
import { seededRandom } from '../../src/base/random.ts';
import { type Link, silentLog, type World } from '../../src/base/world.ts';
import { Scheduler, SimulatedClock } from '../simulator/clock.ts';

/** Longer than any retry or poll, and shorter than the chores that come once a second. */
const restMs = 110;

/** Inputs start with `>`, and the effects of each follow it. */
export class Transcript {
  readonly clock = new SimulatedClock(new Scheduler());
  readonly world: Omit<World, 'network'> = { clock: this.clock, random: seededRandom(1), log: silentLog };
  #lines: string[] = [];

  /** Resolves once the part has come to rest. */
  async input(line: string, give: () => unknown): Promise<void> {
    this.#lines.push(`> ${line}`);
    give();
    await this.clock.scheduler.run(restMs);
  }

  effect(line: string): void {
    this.#lines.push(`    ${line}`);
  }

  /** The lines since the last call. */
  take(): string {
    return ['', ...this.#lines.splice(0), ''].join('\n');
  }
}

/** A link whose other end is the test, which answers by calling `onFrame`. */
export function linkTo(receive: (frame: Buffer) => void): Link {
  const send = (...parts: Uint8Array[]): void => receive(Buffer.concat(parts));
  return { role: 'secret', backlogBytes: 0, send, onFrame() {}, onClose() {}, pause() {}, resume() {}, close() {} };
}

/** Such as `#1 #2`, or `#1..#4096` for a long run with no gap. */
export function numbered(numbers: readonly number[]): string {
  const isRun = numbers.length > 4 && numbers.every((number, at) => number === numbers[0]! + at);
  return isRun ? `#${numbers[0]}..#${numbers.at(-1)}` : numbers.map((number) => `#${number}`).join(' ');
}
