import { ok, strictEqual } from 'node:assert';
import { defineApp } from 'slotmesh';
import { BeatingKey } from './beating-key.ts';
import { DiaryKeeper } from './diary-keeper.ts';
import { MarkedKey } from './marked-key.ts';
import { MendedKey } from './mended-key.ts';
import type { Stage } from './stage.ts';
import { Beat, beatWindow, brittleKey, Closed, featureUnitsAt, idleMs, Jot, Mark, markWindows } from './units.ts';

export interface FeatureLoadOptions {
  /** How many keys get marks, besides the brittle one. */
  readonly keys: number;
  /** The longest rest between two calls on a busy key. */
  readonly restMaxMs: number;
  /** Whether the unit that deploys rename gets calls. */
  readonly keepsDiary: boolean;
}

const { units } = defineApp({ units: featureUnitsAt(1) });
const pollMs = 250;
const pollsMax = 60;

/** Calls on `units.ts` whose exact results are known. The cluster must be running their version 1. */
export class FeatureLoad {
  readonly #stage: Stage;
  readonly #restMaxMs: number;
  readonly #brittle: MarkedKey;
  readonly #watched: MarkedKey;
  readonly #marked: MarkedKey[];
  readonly #beating: Record<'busy' | 'fitful' | 'quiet', BeatingKey>;
  readonly #mended: MendedKey;
  readonly #diary: DiaryKeeper | undefined;
  readonly #callers: Promise<void>[] = [];
  readonly #errors: unknown[] = [];
  readonly #watching = new AbortController();
  #upgrades: Promise<void> = Promise.resolve();
  #version = 1;
  #migrationLetters = 0;
  #isStopping = false;

  constructor(stage: Stage, { keys, restMaxMs, keepsDiary }: FeatureLoadOptions) {
    this.#stage = stage;
    this.#restMaxMs = restMaxMs;
    this.#diary = keepsDiary ? new DiaryKeeper(stage) : undefined;
    const others = Array.from({ length: keys }, (_, at) => new MarkedKey(stage, `m${at}`));
    this.#brittle = new MarkedKey(stage, brittleKey);
    this.#watched = others[0]!;
    this.#marked = [...others, this.#brittle];
    this.#mended = new MendedKey(stage, 'mended');
    const beating = (key: string): BeatingKey => new BeatingKey(stage, key);
    this.#beating = { busy: beating('busy'), fitful: beating('fitful'), quiet: beating('quiet') };
  }

  get totals() {
    const all = [...this.#marked, this.#mended, ...Object.values(this.#beating)].flatMap(({ totals }) =>
      Object.entries(totals),
    );
    const sums: Record<string, number> = {
      ...this.#diary?.totals,
      deploys: this.#version - 1,
      failedMigrations: this.#brittle.failedMigrations,
    };
    for (const [name, count] of all) sums[name] = (sums[name] ?? 0) + count;
    return sums;
  }

  /** Resolves once every key has a state of version 1. The calls go on until `finish`. */
  async start(): Promise<void> {
    const { busy, fitful, quiet } = this.#beating;
    await Promise.all([...this.#marked.map((key) => key.mark()), quiet.beat(), this.#mended.start()]);
    this.#watched.watch(this.#watching.signal).catch((error) => {
      if (!this.#watching.signal.aborted) this.#errors.push(error);
    });
    for (const key of this.#marked) this.#repeat(() => key.mark(), this.#restMaxMs * (key === this.#brittle ? 3 : 1));
    this.#repeat(() => this.#mended.mend(), 3 * this.#restMaxMs);
    const diary = this.#diary;
    if (diary) this.#repeat(() => diary.note(), this.#restMaxMs);
    this.#repeat(() => busy.beat(), this.#restMaxMs);
    this.#repeat(() => fitful.beat(), 2 * idleMs);
  }

  /** Begins two deploys, after any under way: one whose migration fails on the brittle key, and one that mends it. */
  upgrade(): void {
    this.#upgrades = this.#upgrades.then(() => this.#upgrade()).catch((error) => void this.#errors.push(error));
  }

  /** Throws the first thing that a call has found wrong. */
  check(): void {
    if (this.#errors.length > 0) throw this.#errors[0];
  }

  /** Call it once the faults have ended. It leaves no timer or dead letter behind. */
  async finish(): Promise<void> {
    const { client, patient } = this.#stage;
    const each = (task: (key: MarkedKey) => Promise<void>) => Promise.all(this.#marked.map(task));
    this.#isStopping = true;
    await Promise.all([this.#upgrades, ...this.#callers]);
    this.check();
    await each(async (key) => {
      while (key.version < this.#version) await key.mark();
      await key.checkPassport();
    });
    await this.#eventually(() => this.#watched.checkWatcher());
    this.#watching.abort();

    await this.#eventually(() => each((key) => key.checkWindows({ hasEnded: false })));
    const ends = markWindows.map(({ name }) => units.get(name)!.windows!.end);
    await Promise.all(ends.flatMap((end) => this.#marked.map(({ key }) => client.send(end, { key }, patient))));
    await this.#eventually(() => each((key) => key.checkWindows({ hasEnded: true })));
    for (const key of Object.values(this.#beating)) await this.#eventually(() => key.checkWindows());
    await this.#eventually(() => this.#beating.quiet.checkCleared());
    await this.#eventually(() => this.#diary?.check());

    await this.#clearLetters();
    strictEqual(this.#migrationLetters, this.#brittle.failedMigrations, 'each failed migration is one dead letter');
    this.check();
  }

  async #upgrade(): Promise<void> {
    const brittle = this.#brittle;
    // Until its owner runs the last version, a failure could still be that of the version before.
    while (brittle.version < this.#version) await brittle.mark();
    const failures = brittle.failedMigrations;
    await this.#stage.deploy(++this.#version);
    while (brittle.failedMigrations === failures) await brittle.mark();
    await this.#diary?.note();
    await this.#stage.detour?.(this.#version);
    await this.#stage.sleep(this.#stage.random() * this.#restMaxMs);
    await this.#stage.deploy(++this.#version);
  }

  #repeat(call: () => Promise<void>, restMaxMs: number): void {
    const { sleep, random } = this.#stage;
    const loop = async (): Promise<void> => {
      while (!this.#isStopping) {
        await call();
        // In parts, so that a long rest does not hold up the end.
        for (let leftMs = random() * restMaxMs; leftMs > 0 && !this.#isStopping; leftMs -= pollMs) {
          await sleep(Math.min(leftMs, pollMs));
        }
      }
    };
    this.#callers.push(loop().catch((error) => void this.#errors.push(error)));
  }

  /** Timers, hops and the watcher follow in their own time. Whatever is lost or doubled stays so. */
  async #eventually(check: () => unknown): Promise<void> {
    for (let polls = 1; ; polls++) {
      try {
        await check();
        return;
      } catch (error) {
        if (polls === pollsMax) throw error;
      }
      if (polls % 10 === 0) await this.#clearLetters();
      await this.#stage.sleep(pollMs);
    }
  }

  /** A mark or beat that failed counts as never sent. A window's own event that was blamed for a kill runs again. */
  async #clearLetters(): Promise<void> {
    const { client, patient, isBlame } = this.#stage;
    const windows = [beatWindow, ...markWindows];
    for await (const letter of client.deadLetters(patient)) {
      const { id, event, key, message } = letter;
      if (event === Mark.name || event === Beat.name || event === Jot.name) {
        if (key === brittleKey && message.includes('the migration broke')) this.#migrationLetters++;
        else ok(isBlame(letter), message);
        await client.admin.dropDeadLetter(id, patient);
      } else if (event === Closed.name || windows.some(({ name }) => event.startsWith(`${name}:`))) {
        ok(isBlame(letter), message);
        await client.admin.retryDeadLetter(id, patient);
      }
    }
  }
}
