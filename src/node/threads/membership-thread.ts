import { Worker } from 'node:worker_threads';
import { errorFrom, SlotmeshError } from '../../base/errors.ts';
import { packageFile } from '../../base/installation.ts';
import { systemClock } from '../../base/system.ts';
import type { Cancel, Link, Log } from '../../base/world.ts';
import type { MembershipObserver } from '../../keeper/contract.ts';
import type { Topology } from '../../topology/topology.ts';
import { Keyring } from '../../wire/keyring.ts';
import { type LinkReceiver, receiveLinks } from '../../wire/listener.ts';
import type { Call, Calls, JoinOptions, Report, Setup } from './membership-messages.ts';
import { patched } from './patch.ts';
import { beat, keepBeating, newPulse } from './watchdog.ts';

export interface MembershipThreadOptions {
  /** `HOST:PORT`, where port 0 takes any free one. */
  readonly listen: string;
  readonly secrets: readonly string[];
  /** The file for what membership must remember. Without one, it remembers only until the node stops. */
  readonly durablePath?: string | undefined;
  readonly log: Log;
  readonly onDataLink: (link: Link) => void;
  /** How long the main thread may be stuck before the node gives up. */
  readonly stuckMs?: number | undefined;
  /** The process is the user's, so a stuck node falls silent instead of ending it. */
  readonly embedded?: boolean | undefined;
}

/** Far above any handler that is merely slow, and within the 30 s for which callers wait. */
const stuckMsDefault = 20_000;

const workerFile = packageFile('dist/node/threads/membership-worker.js');

/** Membership makes little garbage, so a small nursery saves memory. The rest is a ceiling, and costs nothing. */
const resourceLimits = { maxYoungGenerationSizeMb: 3, maxOldGenerationSizeMb: 512 };

type Answer<Name extends keyof Calls> = Promise<Awaited<ReturnType<Calls[Name]>>>;

/** `Membership` as the main thread sees it. A bug on the other thread becomes an uncaught exception on this one. */
export class MembershipThread {
  /** Whom the node lets in. Changes reach both threads, and `tlsNetwork(keys)` follows them. */
  readonly keys: Keyring;
  readonly #log: Log;
  readonly #dataLinks: LinkReceiver;
  readonly #worker: Worker;
  readonly #pulse = newPulse();
  readonly #stopBeating: Cancel;
  readonly #unwatchKeys: Cancel;
  readonly #waiting = new Map<number, { resolve(value: unknown): void; reject(error: Error): void }>();
  readonly #wallOffset = new Float64Array(new SharedArrayBuffer(Float64Array.BYTES_PER_ELEMENT));
  #callCount = 0;
  #address = '';
  #hasEnded = false;
  #observer: MembershipObserver | undefined;
  #topology: Topology | undefined;
  #closing: Promise<void> | undefined;

  /** Resolves once the thread listens. */
  static async start(options: MembershipThreadOptions): Promise<MembershipThread> {
    const keys = new Keyring(options.secrets);
    const thread = new MembershipThread(options, keys, await receiveLinks(keys, options.onDataLink));
    try {
      thread.#address = await thread.#call('listen');
      return thread;
    } catch (error) {
      await thread.close();
      throw error;
    }
  }

  private constructor(options: MembershipThreadOptions, keys: Keyring, dataLinks: LinkReceiver) {
    const { listen, secrets, durablePath, stuckMs = stuckMsDefault, embedded = false } = options;
    const pulse = this.#pulse;
    const workerData: Setup = {
      listen,
      secrets,
      durablePath,
      handOver: dataLinks.handOver,
      pulse,
      stuckMs,
      embedded,
      wallOffset: this.#wallOffset,
    };
    this.keys = keys;
    this.#log = options.log;
    this.#dataLinks = dataLinks;
    // The process's own flags could load the user's instrumentation, or a TypeScript loader, a second time.
    const env = { ...process.env, NODE_OPTIONS: '' };
    this.#worker = new Worker(workerFile, { name: 'membership', workerData, resourceLimits, execArgv: [], env });
    this.#worker.on('message', (report: Report) => this.#receive(report)).on('exit', () => this.#end());
    this.#stopBeating = keepBeating(pulse, stuckMs);
    this.#unwatchKeys = keys.watch(() => void this.#call('replaceSecrets', keys.secrets).catch(() => {}));
  }

  /** The host as it was given, and the port that was bound. */
  get address(): string {
    return this.#address;
  }

  /** Shows that the main thread is at work, though its timers cannot run. */
  beat(): void {
    beat(this.#pulse);
  }

  /** Creates `Membership` and starts it. From here on the main thread is watched. */
  join(options: JoinOptions, observer: MembershipObserver): Promise<void> {
    this.#observer = observer;
    return this.#call('join', options);
  }

  request(...args: Parameters<Calls['request']>): Answer<'request'> {
    return this.#call('request', ...args);
  }

  rejoin(...args: Parameters<Calls['rejoin']>): Answer<'rejoin'> {
    return this.#call('rejoin', ...args);
  }

  served(): Answer<'served'> {
    return this.#call('served');
  }

  witness(...args: Parameters<Calls['witness']>): Answer<'witness'> {
    return this.#call('witness', ...args);
  }

  stop(...args: Parameters<Calls['stop']>): Answer<'stop'> {
    return this.#call('stop', ...args);
  }

  /** Frees the port, closes the links of both channels and ends the thread. The observer hears no more. */
  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  async #close(): Promise<void> {
    this.#observer = undefined;
    this.#unwatchKeys();
    try {
      if (!this.#hasEnded) await this.#call('close');
    } finally {
      this.#dataLinks.close();
      await this.#worker.terminate();
    }
  }

  #end(): void {
    this.#hasEnded = true;
    this.#stopBeating();
    for (const { reject } of this.#waiting.values()) {
      reject(new SlotmeshError('CLOSED', 'the node closed before the cluster answered', 'unknown'));
    }
  }

  #call<Name extends keyof Calls>(name: Name, ...args: Parameters<Calls[Name]>): Answer<Name> {
    if (this.#hasEnded) return Promise.reject(new SlotmeshError('CLOSED', 'the node is closed', 'not-applied'));
    const call: Call = { number: this.#callCount++, name, args };
    this.#worker.postMessage(call);
    return new Promise((resolve, reject) => this.#waiting.set(call.number, { resolve, reject }));
  }

  #receive(report: Report): void {
    // A lease comes five times a second, which is often enough.
    this.#wallOffset[0] = systemClock.wall() - systemClock.now();
    if (report.kind === 'log') {
      this.#log[report.level](report.fields, report.message);
    } else if (report.kind === 'topology') {
      this.#topology = patched(this.#topology, report.patch);
      this.#observer?.onTopology(this.#topology);
    } else if (report.kind === 'observed') {
      this.#observer?.[report.name](report.value as never);
    } else {
      const { resolve, reject } = this.#waiting.get(report.number)!;
      this.#waiting.delete(report.number);
      if (report.kind === 'answer') resolve(report.value);
      else reject(errorFrom(report.failure));
    }
  }
}
