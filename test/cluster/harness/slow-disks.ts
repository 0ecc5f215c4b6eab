import { execFileSync, spawnSync } from 'node:child_process';
import { renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const source = fileURLToPath(new URL('../programs/slow-syncs.c', import.meta.url));
const dayMs = 86_400_000;

export const canSlowDisks: boolean = process.platform === 'linux' && spawnSync('gcc', ['--version']).status === 0;

/**
 * Delays or hangs the syncs of chosen processes, through a library that they preload.
 *
 * @example
 * const disks = new SlowDisks(cluster.folder);
 * await cluster.found(['a', 'b', 'c'], small, { a: { env: disks.envOf('a') } });
 * disks.hang('a');
 */
export class SlowDisks {
  readonly #folder: string;
  readonly #library: string;

  /** Compiles the library into the folder, which also gets the control files. */
  constructor(folder: string) {
    this.#folder = folder;
    this.#library = join(folder, 'slow-syncs.so');
    execFileSync('gcc', ['-shared', '-fPIC', '-O2', '-o', this.#library, source, '-ldl']);
  }

  /** What to add to the environment of the process that is to go by this name. */
  envOf(name: string): NodeJS.ProcessEnv {
    // With io_uring, syncs would pass the library by.
    return { LD_PRELOAD: this.#library, SLOW_SYNCS_FILE: this.#fileOf(name), UV_USE_IO_URING: '0' };
  }

  delay(name: string, delayMs: number): void {
    const file = this.#fileOf(name);
    writeFileSync(`${file}.next`, String(delayMs));
    renameSync(`${file}.next`, file);
  }

  hang(name: string): void {
    this.delay(name, dayMs);
  }

  /** Also lets go of the syncs that are being held. */
  mend(name: string): void {
    rmSync(this.#fileOf(name), { force: true });
  }

  #fileOf(name: string): string {
    return join(this.#folder, `${name}.sync-delay`);
  }
}
