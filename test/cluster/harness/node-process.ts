import { type ChildProcess, spawn } from 'node:child_process';
import { appendFileSync, closeSync, openSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { briefRunFlags } from '../../v8-flags.ts';
import { until } from './until.ts';

export const commandFile = fileURLToPath(new URL('../../../dist/cli/main.js', import.meta.url));
const tether = new URL('../programs/tether.mjs', import.meta.url).href;

export interface Launch {
  readonly id: string;
  /** Where others reach the node. */
  readonly address: string;
  readonly data: string;
  readonly logFile: string;
  /** What follows `slotmesh node`. */
  readonly args: readonly string[];
  readonly env: NodeJS.ProcessEnv;
  /** A command that becomes the node, such as `ip netns exec NAME`. */
  readonly wrapper: readonly string[];
  readonly isOptimised: boolean;
}

/** An exit status, or the signal that ended the process. */
export type Ending = number | NodeJS.Signals;

/** One `slotmesh node` command line, which can be run again and again. */
export class NodeProcess {
  readonly id: string;
  readonly address: string;
  readonly data: string;
  /** Start it again whenever it ends by itself, as a supervisor would. */
  isSupervised = false;
  /** How it ended, each time that nobody had told it to. */
  readonly ownEndings: Ending[] = [];
  /** Resolves when the latest run has ended. */
  ended: Promise<Ending> = Promise.resolve(0);

  readonly #launch: Launch;
  #child: ChildProcess | undefined;
  #isToldToEnd = false;
  #hasListened = false;

  constructor(launch: Launch) {
    this.#launch = launch;
    this.id = launch.id;
    this.address = launch.address;
    this.data = launch.data;
    appendFileSync(launch.logFile, '');
  }

  get isRunning(): boolean {
    return this.#child !== undefined;
  }

  /** Whether this run is still loading, and so has no part in its cluster yet. */
  get isStarting(): boolean {
    if (!this.isRunning || this.#hasListened) return false;
    this.#hasListened = this.log.includes(`"pid":${this.#child!.pid},"msg":"listening`);
    return !this.#hasListened;
  }

  /** All that it has printed, in all of its runs. */
  get log(): string {
    return readFileSync(this.#launch.logFile, 'utf8');
  }

  /** The most memory that this run has had resident. Linux only. */
  get peakBytes(): number {
    return 1024 * Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${this.#child!.pid}/status`, 'utf8'))![1]);
  }

  /** A flag in `extraArgs` overrides the same flag of the command line, for this run. */
  start(...extraArgs: string[]): this {
    if (this.#child) throw new Error(`node ${this.id} is running already`);
    const { wrapper, args, env, logFile, isOptimised } = this.#launch;
    const node = [process.execPath, ...(isOptimised ? [] : briefRunFlags)];
    const [command, ...rest] = [...wrapper, ...node, '--import', tether, commandFile, 'node', ...args];
    this.#note('start');
    const output = openSync(logFile, 'a');
    const child = spawn(command!, [...rest, ...extraArgs], { env, stdio: ['pipe', output, output] });
    closeSync(output);
    this.#child = child;
    this.#isToldToEnd = false;
    this.#hasListened = false;
    this.ended = new Promise((resolve) => {
      child.on('exit', (status, signal) => {
        const ending = signal ?? status!;
        this.#child = undefined;
        this.#note(`ended with ${ending}`);
        resolve(ending);
        if (this.#isToldToEnd) return;
        this.ownEndings.push(ending);
        if (this.isSupervised) this.start();
      });
    });
    return this;
  }

  kill(): Promise<Ending> {
    return this.#end('SIGKILL');
  }

  terminate(): Promise<Ending> {
    return this.#end('SIGTERM');
  }

  freeze(): void {
    this.#signal('SIGSTOP');
  }

  thaw(): void {
    this.#signal('SIGCONT');
  }

  /** Resolves with the first match in its log. */
  says(pattern: RegExp): Promise<string> {
    return until(`node ${this.id} to say ${pattern}`, () => pattern.exec(this.log)?.[0]);
  }

  #end(signal: NodeJS.Signals): Promise<Ending> {
    this.#isToldToEnd = true;
    this.#signal(signal);
    return this.ended;
  }

  #signal(signal: NodeJS.Signals): void {
    if (this.#child?.kill(signal)) this.#note(signal);
  }

  #note(text: string): void {
    appendFileSync(this.#launch.logFile, `--- ${new Date().toISOString()} ${text}\n`);
  }
}
