import type { Random } from '../../src/base/random.ts';
import { type Clock, type Durable, sleep } from '../../src/base/world.ts';
import { hungPollMs } from './disk.ts';

/** A `Durable` that outlives its process. A write cut short by a crash has happened whole or not at all. */
export class SimulatedDurable {
  bytes: Buffer | undefined;
  syncMaxMs = 2;
  isHung = false;
  writes = 0;

  /** The view of one process, whose clock decides whether a write ever finishes. */
  open(clock: Clock, random: Random): Durable {
    return {
      read: async () => this.bytes,
      write: async (bytes) => {
        const copy = Buffer.from(bytes);
        await sleep(clock, (random() * this.syncMaxMs) / 2);
        while (this.isHung) await sleep(clock, hungPollMs);
        this.bytes = copy;
        this.writes++;
        await sleep(clock, (random() * this.syncMaxMs) / 2);
      },
    };
  }
}
