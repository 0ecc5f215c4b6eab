import { type ChildProcess, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { adviceOn } from '../../base/advice.ts';
import { messageOf, SlotmeshError } from '../../base/errors.ts';
import { packageFile } from '../../base/installation.ts';

const sweeperFile = fileURLToPath(packageFile('dist/cli/local/sweeper.js'));

/** A temporary folder and the processes that use it. Neither outlives this process, however it ends. */
export class Scratch {
  readonly folder: string = join(tmpdir(), `slotmesh-${randomUUID()}`);
  // In a group of its own, so that a signal to ours spares it. It starts before there is anything to leave behind.
  readonly #sweeper = spawn(process.execPath, [sweeperFile, this.folder], {
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
  });
  readonly #swept = once(this.#sweeper, 'exit');

  constructor() {
    this.#sweeper.stdin.on('error', () => {});
    try {
      mkdirSync(this.folder, { mode: 0o700 });
    } catch (error) {
      throw new SlotmeshError(
        'DISK_FAILED',
        `cannot make a temporary folder (${messageOf(error)}); ${adviceOn(error, 'check the disk')}, or set TMPDIR`,
      );
    }
  }

  readonly adopt = (child: ChildProcess): void => {
    this.#sweeper.stdin.write(`${child.pid}\n`);
    child.on('exit', () => this.#sweeper.stdin.write(`-${child.pid}\n`));
  };

  /** For when the processes have ended. */
  async remove(): Promise<void> {
    await rm(this.folder, { recursive: true, force: true });
    this.#sweeper.kill('SIGKILL');
    await this.#swept;
  }
}
