import { systemClock } from '../../base/system.ts';
import { type Cancel, every } from '../../base/world.ts';
import type { Resources } from '../../directory/records.ts';
import { freeMemoryBytes } from './memory.ts';

const readingMs = 1000;

type Declared = Pick<Resources, 'labels' | 'services'>;

const reading = (): { atMs: number; cpu: NodeJS.CpuUsage } => ({ atMs: systemClock.now(), cpu: process.cpuUsage() });

/** This process's figures for the directory. Load covers the last one to two seconds, however seldom it is asked for. */
export class ResourceMeter {
  readonly close: Cancel;
  readonly #declared: Declared;
  #older = reading();
  #newer = this.#older;

  constructor(declared: Declared) {
    this.#declared = declared;
    this.close = every(systemClock, readingMs, () => {
      this.#older = this.#newer;
      this.#newer = reading();
    });
  }

  read(): Resources {
    const { user, system } = process.cpuUsage(this.#older.cpu);
    const load = Math.round((user + system) / (systemClock.now() - this.#older.atMs)) / 1000;
    return { ...this.#declared, load, freeMemoryBytes: freeMemoryBytes() };
  }
}
