import { createHash } from 'node:crypto';
import { decode } from '../../base/codec.ts';
import { messageOf } from '../../base/errors.ts';
import { fingerprintOf } from '../../base/fingerprint.ts';
import { limits } from '../../base/limits.ts';
import type { Clock } from '../../base/world.ts';
import type { AnyEvent } from '../event.ts';
import { checkName, checkNumber, shown } from '../name.ts';
import { refuseUnknown } from '../options.ts';
import { defaultPolicy, type Policy, type PolicyOptions, policyOf, policyOptions } from '../policy.ts';
import { firesMsOf } from '../when.ts';
import type { Definition } from './definition.ts';
import type { RunHost } from './host.ts';
import { encoded, errorOf, type RunRecord, type StepRecord } from './record.ts';
import { RunWork } from './run-work.ts';
import type { StepAttempt, Work } from './work.ts';

/** What it takes to make an attempt at a step. */
export interface StepCode {
  readonly fn: (attempt: StepAttempt) => unknown;
  readonly policy: Policy;
}

/** What the function asks for. */
export type Request = { readonly name: string } & (
  | { readonly kind: 'call' | 'undo'; readonly payload: unknown; readonly bytes: Buffer }
  | { readonly kind: 'step' }
  | { readonly kind: 'sleep' | 'wait'; readonly untilMs: number | undefined }
);

/** Takes a step that is not in the record yet. */
export type Recorder = (step: StepRecord, request: Request) => void;

/** A step that the function has asked for, and not heard the end of. */
class Pending {
  readonly code: StepCode | undefined;
  readonly promise: Promise<unknown>;
  resolve!: (value: unknown) => void;
  #reject!: (error: Error) => void;

  constructor(code: StepCode | undefined) {
    this.code = code;
    this.promise = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.#reject = reject;
    });
  }

  reject(error: Error): void {
    // The function may await it later, or never.
    this.promise.catch(() => {});
    this.#reject(error);
  }
}

/** Half of what one event may send, which leaves room for the rest of its turn. */
const callBytesMax = limits.emitBytes / 2;

const noSteps: readonly StepRecord[] = [];
const never = (): Promise<never> => new Promise(() => {});

/**
 * A run's function, in memory. It is woken for one ended step at a time, and comes to rest before the next. Each such
 * activation is recorded, so a replay in the same order takes the same path, also through `Promise.race`.
 */
export class Execution {
  readonly runId: string;
  /** That of the record which it agrees with. */
  stamp: string;
  /** The first activation in which it can only register undos. */
  stopsFrom: number;
  /** Resolves once it has been replayed. */
  readonly ready: Promise<void>;
  isReady = false;
  /** Why it cannot go on. Nothing that it asks for counts from then on. */
  trouble: string | undefined;
  outcome: { readonly value: unknown } | { readonly thrown: unknown } | undefined;
  /** What it counts for in `Executions`. */
  keptBytes = 0;
  /** The limit that it has passed. */
  pastLimit: string | undefined;
  /** What its recorder threw, which must fail the turn and not reach the function. */
  unrecorded: { readonly thrown: unknown } | undefined;
  /** The steps whose errors it has been given. */
  failedSteps: WeakMap<object, string> | undefined;

  readonly #definition: Definition;
  readonly #key: string;
  readonly #clock: Clock;
  readonly #storedName: RunHost['storedName'];
  /** By index. */
  readonly #pending: (Pending | undefined)[] = [];
  #pendingCount = 0;
  #recorded: readonly StepRecord[];
  #recorder: Recorder | undefined;
  /** The index of the next step. */
  #next = 1;
  #activation = 0;
  #nowMs = 0;
  #draws = 0;
  /** Of this activation's calls. */
  #callBytes = 0;
  #isAwake = false;

  /** Replays the record, which it reads at once. With a `recorder`, the last activation may go further than that. */
  constructor(definition: Definition, key: string, host: RunHost, run: RunRecord, recorder?: Recorder) {
    this.#storedName = host.storedName;
    this.#definition = definition;
    this.#key = key;
    this.#clock = host.node.clock;
    this.runId = run.id;
    this.stamp = run.stamp;
    this.stopsFrom = run.stop?.from ?? Number.POSITIVE_INFINITY;
    this.#recorded = [...run.steps];
    this.ready = this.#replay(run, recorder);
  }

  /** Whether it waits for anything that can wake it. */
  get isWaiting(): boolean {
    return this.#pendingCount > 0;
  }

  codeOf(index: number): StepCode | undefined {
    return this.#pending[index]?.code;
  }

  /** Runs a step's function, which must not use `work`. */
  outside<Result>(task: () => Result): Result {
    const wasAwake = this.#isAwake;
    this.#isAwake = false;
    try {
      return task();
    } finally {
      this.#isAwake = wasAwake;
    }
  }

  /** Gives the function what a step ended with. */
  wake(index: number, { kind, name, value, error, woke }: StepRecord, recorder: Recorder | undefined): Promise<void> {
    const pending = this.#pending[index]!;
    this.#pending[index] = undefined;
    this.#pendingCount--;
    if (!error) pending.resolve(value && decode(value));
    else {
      const thrown = errorOf(error);
      if (kind === 'step') this.failedSteps = (this.failedSteps ?? new WeakMap()).set(thrown, name);
      pending.reject(thrown);
    }
    this.#begin(woke![0], woke![1], recorder);
    return this.#rest();
  }

  async #replay({ version, subject, activation: last }: RunRecord, recorder: Recorder | undefined): Promise<void> {
    const steps = this.#recorded;
    const wakers: number[] = [];
    for (const [index, { woke }] of steps.entries()) if (woke) wakers[woke[0]] = index;
    if (version > this.#definition.version) {
      this.trouble = `it began under version ${version}, and the code has version ${this.#definition.version}`;
    } else {
      this.#begin(0, steps[0]!.startMs!, last === 0 ? recorder : undefined);
      void this.#run(decode(steps[0]!.value!), new RunWork(this, this.#key, subject, version));
      await this.#rest();
    }
    for (let next = 1; next <= last && !this.trouble; next++) {
      await this.wake(wakers[next]!, steps[wakers[next]!]!, next === last ? recorder : undefined);
    }
    this.#recorded = noSteps;
    this.isReady = true;
  }

  async #run(payload: unknown, work: Work): Promise<void> {
    try {
      this.outcome = { value: await this.#definition.fn(payload as never, work) };
    } catch (thrown) {
      this.outcome = { thrown };
    }
    if (!this.#isAwake) this.trouble ??= awaitsOutside;
  }

  #begin(activation: number, nowMs: number, recorder: Recorder | undefined): void {
    this.#activation = activation;
    this.#nowMs = nowMs;
    this.#callBytes = 0;
    this.#recorder = recorder;
    this.#isAwake = true;
  }

  #rest(): Promise<void> {
    return new Promise((resolve) => this.#clock.atRest(() => resolve(this.#endActivation())));
  }

  #endActivation(): void {
    this.#isAwake = false;
    this.#recorder = undefined;
    const recorded = this.#recorded[this.#next];
    if (recorded && recorded.askedIn <= this.#activation) this.#differ(recorded, this.#instead());
  }

  #instead(): string {
    if (!this.outcome) return 'does not get there';
    return 'value' in this.outcome ? 'returns before it' : `throws before it (${shown(String(this.outcome.thrown))})`;
  }

  call(event: AnyEvent, payload: unknown): unknown {
    return this.#ask(this.#sending('call', event, payload));
  }

  undo(event: AnyEvent, payload: unknown): void {
    void this.#ask(this.#sending('undo', event, payload));
  }

  sleep(until: number | Date): unknown {
    return this.#ask({ kind: 'sleep', name: '', untilMs: firesMsOf('work.sleep', until, this.#nowMs) });
  }

  now(): number {
    return this.#nowMs;
  }

  #sending(kind: 'call' | 'undo', event: AnyEvent, payload: unknown): Request {
    if (typeof event?.name !== 'string') throw new TypeError(`work.${kind} takes an event and a payload`);
    return {
      kind,
      name: this.#storedName(event.name),
      payload,
      bytes: encoded(payload, `${kind} "${event.name}": payload`),
    };
  }

  step(name: string, fn: StepCode['fn'], options: PolicyOptions | undefined): unknown {
    checkName("a step's name", name, 'INVALID_VALUE');
    if (typeof fn !== 'function') throw new TypeError(`step "${name}": work.step takes a name and a function`);
    if (!options) return this.#ask({ kind: 'step', name }, fn, defaultPolicy);
    const what = `step "${name}" of workflow "${this.#definition.name}"`;
    refuseUnknown(what, options, policyOptions);
    return this.#ask({ kind: 'step', name }, fn, policyOf(what, options, defaultPolicy, 'INVALID_VALUE'));
  }

  wait(event: AnyEvent, options: { readonly timeoutMs?: number } = {}): unknown {
    if (typeof options !== 'object') throw new TypeError('work.wait takes an event and { timeoutMs }');
    const { timeoutMs = Number.POSITIVE_INFINITY } = options;
    if (!this.#definition.waitsFor.includes(event)) {
      throw new TypeError(`work.wait takes an event of the workflow's waitsFor, found ${shown(event?.name)}`);
    }
    const what = `the wait for "${event.name}"`;
    refuseUnknown(what, options, { timeoutMs: true });
    checkNumber(`${what}: timeoutMs`, timeoutMs, Number.NEGATIVE_INFINITY, 'INVALID_VALUE');
    const untilMs = timeoutMs === Number.POSITIVE_INFINITY ? undefined : firesMsOf(what, timeoutMs, this.#nowMs);
    return this.#ask({ kind: 'wait', name: this.#storedName(event.name), untilMs });
  }

  /** A hash and not a seeded generator, whose few bits of state many runs would share. */
  random(): number {
    this.#requireAwake('random');
    return (
      createHash('sha256')
        .update(`${this.runId} ${this.#draws++}`)
        .digest()
        .readUIntBE(0, 6) /
      2 ** 48
    );
  }

  /** What is refused never ends: were it to throw, a loop that tries again would hang the node. */
  #ask(request: Request, fn?: StepCode['fn'], policy?: Policy): Promise<unknown> | undefined {
    const { kind, name } = request;
    this.#requireAwake(kind);
    const index = this.#next;
    const recorded = this.#recorded[index];
    if (request.kind === 'call') this.#callBytes += request.bytes.length;
    if (index > limits.runSteps) this.pastLimit ??= `${limits.runSteps} steps for one run; split it into several`;
    if (this.#callBytes > callBytesMax)
      this.pastLimit ??= `${callBytesMax} bytes for calls that begin together; await some first`;
    // New code may get further in the activation that failed the run.
    const isRecorded = recorded !== undefined && recorded.askedIn <= this.#activation;
    const isStopped = this.#activation >= this.stopsFrom - (isRecorded ? 0 : 1);
    if (this.trouble || (kind !== 'undo' && (this.pastLimit || isStopped))) return never();
    const print = (('payload' in request ? fingerprintOf(request.payload) : 0) + this.#draws) >>> 0;
    const step: StepRecord = { kind, name, print, askedIn: this.#activation };
    const difference = recorded ? differenceOf(recorded, step) : !this.#recorder && `asks for ${titleOf(step)}`;
    if (difference) {
      this.#differ(recorded, difference);
      return never();
    }
    this.#next++;
    const pending = kind === 'undo' ? undefined : new Pending(fn && { fn, policy: policy! });
    this.#pending[index] = pending;
    if (pending) this.#pendingCount++;
    try {
      if (!recorded) this.#recorder!(step, request);
    } catch (thrown) {
      this.unrecorded = { thrown };
      this.trouble = messageOf(thrown);
    }
    return pending?.promise;
  }

  #requireAwake(member: string): void {
    if (!this.#isAwake) throw new TypeError(`work.${member} was used inside a step, or after awaiting something else`);
  }

  #differ(recorded: StepRecord | undefined, instead: string): void {
    this.trouble ??= `its step ${this.#next} is ${recorded ? titleOf(recorded) : 'yet to come'}, and the code ${instead}`;
  }
}

export const awaitsOutside = 'its function awaits something other than `work`; move that into work.step';

function differenceOf(recorded: StepRecord, asked: StepRecord): string | undefined {
  if (recorded.kind !== asked.kind || recorded.name !== asked.name) return `asks for ${titleOf(asked)}`;
  if (recorded.askedIn !== asked.askedIn) return 'asks for it without waiting for an earlier one';
  return recorded.print === asked.print
    ? undefined
    : 'asks for it with another payload, as when it uses Date.now or Math.random in place of work.now and work.random';
}

function titleOf({ kind, name }: StepRecord): string {
  return kind === 'sleep' ? 'a sleep' : `the ${kind} ${kind === 'wait' ? 'for ' : ''}"${name}"`;
}
