import type { SlotmeshError } from '../../src/base/errors.ts';
import { type Random, seededRandom } from '../../src/base/random.ts';
import { silentLog } from '../../src/base/world.ts';
import type { Position, Storage } from '../../src/storage/contract.ts';
import { RecordBuilder } from '../../src/storage/log/write-batch.ts';
import { openStorage } from '../../src/storage/open.ts';
import type { StorageSizes } from '../../src/storage/sizes.ts';
import { Scheduler, SimulatedClock } from '../simulator/clock.ts';
import { SimulatedDisk, tinySizes } from '../simulator/disk.ts';
import type { Change } from './model.ts';

/** One node's storage on a simulated disk. */
export class Rig {
  readonly scheduler = new Scheduler();
  readonly random: Random;
  readonly disk: SimulatedDisk;
  readonly failures: SlotmeshError[] = [];
  clock = new SimulatedClock(this.scheduler);
  storage!: Storage;
  readonly #sizes: StorageSizes;
  readonly #writeBatch = new RecordBuilder();
  #batch = 0;

  constructor(seed = 1, sizes: Partial<StorageSizes> = {}) {
    this.random = seededRandom(seed);
    this.disk = new SimulatedDisk(this.random);
    this.#sizes = { ...tinySizes, ...sizes };
  }

  /** Starts a process, without waiting for it. */
  start(): Promise<Storage> {
    this.clock = new SimulatedClock(this.scheduler);
    const world = { clock: this.clock, random: this.random, log: silentLog };
    const onFailure = (error: SlotmeshError): void => void this.failures.push(error);
    return openStorage(this.disk.mount(this.clock), world, { ...this.#sizes, onFailure });
  }

  async open(): Promise<this> {
    this.storage = await this.scheduler.settle(this.start());
    return this;
  }

  stop(how: 'crash' | 'powerCut'): void {
    this.clock.crash();
    this.disk[how]();
  }

  append(change: Change, batch: number = this.#batch + 1): Position {
    this.#batch = batch;
    const position = { epoch: 1, batch };
    change(this.#writeBatch);
    this.storage.append(this.#writeBatch.seal(position));
    return position;
  }

  put(slot: number, name: string, text = 'value'): Position {
    return this.append((writeBatch) => writeBatch.put(slot, 0, name, Buffer.from(text), 0, text.length));
  }

  sync(): Promise<void> {
    return this.scheduler.settle(new Promise((resolve) => this.storage.sync(resolve)));
  }
}
