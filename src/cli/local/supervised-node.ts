import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Failure, SlotmeshError } from '../../base/errors.ts';
import { packageFile } from '../../base/installation.ts';
import type { CompiledApp } from '../../node/deploy/compile-app.ts';
import { note } from '../output.ts';
import type { PlainOptions } from '../serve.ts';
import type { FromChild, ToChild } from './messages.ts';

const childFile = packageFile('dist/cli/local/child.js');
const restartFirstMs = 100;
const restartMaxMs = 10_000;
/** A node that lived this long is not in a crash loop, so its back-off starts over. */
const steadyMs = 30_000;
/** One early death may be chance, and this many are not. */
const falseStartsMax = 3;

export interface Supervision {
  /** The code for a process that starts now. */
  app(): CompiledApp | undefined;
  /** Whether what handlers print goes to stderr. */
  readonly reservesStdout: boolean;
  /** Whether a node that died is started again. If not, its death is a failure. */
  readonly restarts: boolean;
  readonly staysUp?: boolean | undefined;
  onSpawn?(child: ChildProcess): void;
}

/** One node in a process of its own, which is started again when it dies, if its supervision `restarts`. */
export class SupervisedNode {
  /** Resolves when the cluster first admits it. */
  readonly joined: Promise<void>;
  /** Resolves once it has been stopped or removed, and its process is gone. Rejects if it cannot run. */
  readonly ended: Promise<void>;

  readonly #options: PlainOptions;
  readonly #supervision: Supervision;
  readonly #stopping = new AbortController();
  #child!: ChildProcess;
  #hasJoined = false;
  #announceJoined!: () => void;
  #announceReloaded: ((failure: Failure | undefined) => void) | undefined;

  constructor(options: PlainOptions, supervision: Supervision) {
    this.#options = options;
    this.#supervision = supervision;
    this.joined = new Promise((resolve) => {
      this.#announceJoined = resolve;
    });
    this.ended = this.#supervise();
  }

  /** SIGTERM lets it hand its slots over. */
  stop(signal: 'SIGTERM' | 'SIGKILL'): void {
    this.#stopping.abort();
    this.#child.kill(signal);
  }

  get isRunning(): boolean {
    return this.#child.connected;
  }

  /** Resolves with the reason, if the old code runs on. Code that `isChecked` is not checked for losses again. */
  reload(app: CompiledApp, isChecked: boolean): Promise<Failure | undefined> {
    return new Promise((resolve) => {
      this.#announceReloaded = resolve;
      if (this.isRunning) this.#tell({ kind: 'reload', app, isChecked });
      else resolve(undefined);
    });
  }

  async #supervise(): Promise<void> {
    const { signal } = this.#stopping;
    let falseStarts = 0;
    for (let waitMs = restartFirstMs; !signal.aborted; waitMs = Math.min(2 * waitMs, restartMaxMs)) {
      const startMs = performance.now();
      const { lastWord, how } = await this.#live();
      if (signal.aborted || lastWord?.kind === 'removed') return;
      const failure = lastWord?.kind === 'failed' ? lastWord.failure : undefined;
      const death = `node ${this.#options.id ?? `at ${this.#options.listen}`} ${failure ? `failed: ${failure.message}` : how}`;
      // What has never worked is a mistake to be told of, not a fault to be outlasted.
      if (!this.#hasJoined && failure) throw new SlotmeshError(failure.code, failure.message);
      if (!this.#hasJoined && ++falseStarts === falseStartsMax)
        throw new SlotmeshError('CLOSED', `${death} as it started`);
      if (!this.#supervision.restarts) throw new SlotmeshError('CLOSED', `${death}, and its data is lost`);
      if (performance.now() - startMs > steadyMs) waitMs = restartFirstMs;
      note(`slotmesh: ${death}; starting it again in ${waitMs} ms`);
      await sleep(waitMs, undefined, { signal }).catch(() => {});
    }
  }

  /** Starts a process and waits for its end. */
  async #live(): Promise<{ lastWord: FromChild | undefined; how: string }> {
    const stdout = this.#supervision.reservesStdout ? process.stderr.fd : 'inherit';
    const child = fork(childFile, { stdio: ['ignore', stdout, 'inherit', 'ipc'] });
    this.#child = child;
    this.#supervision.onSpawn?.(child);
    let lastWord: FromChild | undefined;
    child.on('message', (message: FromChild) => {
      if (message.kind === 'joined') {
        this.#hasJoined = true;
        this.#announceJoined();
      } else if (message.kind === 'reloaded') this.#announceReloaded?.(message.failure);
      else lastWord = message;
    });
    const { app, staysUp = false } = this.#supervision;
    this.#tell({ kind: 'start', options: this.#options, app: app(), staysUp });
    const [status, signal] = await once(child, 'close');
    this.#announceReloaded?.(undefined);
    return { lastWord, how: signal ? `was ended by ${signal}` : `exited with status ${status}` };
  }

  /** A message fails only with its process, whose end is noticed anyway. */
  #tell(message: ToChild): void {
    this.#child.send(message, () => {});
  }
}
