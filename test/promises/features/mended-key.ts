import { deepStrictEqual, strictEqual } from 'node:assert';
import { SlotmeshError } from 'slotmesh';
import type { SnapshotPart } from '../../../src/client/snapshot.ts';
import type { Stage } from './stage.ts';
import { Jot, jotter } from './units.ts';

type Jottings = { count: number; lines: number[] } | undefined;

/** An operator who sets, deletes and restores one key between its events, none of which is waited for. */
export class MendedKey {
  readonly totals = { repairs: 0, liveRestores: 0 };
  readonly #stage: Stage;
  readonly #key: string;
  #saved: { readonly parts: SnapshotPart[]; readonly state: Jottings } | undefined;
  #state: Jottings;
  #lastLine = 0;

  constructor(stage: Stage, key: string) {
    this.#stage = stage;
    this.#key = key;
  }

  /** Call it before the faults, which may fail a snapshot. */
  async start(): Promise<void> {
    const { client, patient } = this.#stage;
    await Promise.all([this.#jot(), this.#jot()].map((check) => check()));
    const parts: SnapshotPart[] = [];
    for await (const part of client.admin.snapshot(patient)) parts.push(part);
    this.#saved = { parts, state: this.#state };
  }

  async mend(): Promise<void> {
    const { client, patient, random, isBlame } = this.#stage;
    const draw = random();
    const checks =
      draw < 0.25 ? [this.#jot(), () => this.#restore()] : [this.#jot(), this.#repair(draw < 0.5), this.#jot()];
    const outcomes = await Promise.allSettled(checks.map((check) => check()));
    const failures = outcomes.flatMap((outcome) => (outcome.status === 'rejected' ? [outcome.reason] : []));
    const isBlamed = failures.some((error) => error instanceof SlotmeshError && isBlame(error));
    if (failures.length > 0 && !isBlamed) throw failures[0];
    const state = await client.get(jotter, this.#key, patient);
    // What was blamed for a kill did not run, so the calls behind it met another state than was foreseen.
    if (isBlamed) this.#state = state;
    deepStrictEqual(state, this.#state, 'a repair was lost, doubled or out of turn');
  }

  /** Sends at once. The result checks the reply. */
  #jot(): () => Promise<void> {
    const { client, patient } = this.#stage;
    const [before, line] = [this.#state?.lines ?? [], ++this.#lastLine];
    this.#state = { count: (this.#state?.count ?? 0) + 1, lines: [...before, line] };
    const reply = client.request(Jot, { key: this.#key, number: line }, patient);
    return async () => deepStrictEqual(await reply, before, 'an event met a repair out of turn');
  }

  #repair(isDelete: boolean): () => Promise<void> {
    const { client, patient } = this.#stage;
    const state = isDelete ? undefined : { count: 0, lines: [-this.#lastLine] };
    const done = state
      ? client.admin.set(jotter, this.#key, state, patient)
      : client.admin.delete(jotter, this.#key, patient);
    this.#state = state;
    this.totals.repairs++;
    return async () => strictEqual((await done).existed, true, 'a repair overtook an event');
  }

  async #restore(): Promise<void> {
    const { client, patient, hasErasures } = this.#stage;
    const { parts, state } = this.#saved!;
    async function* read(): AsyncGenerator<SnapshotPart> {
      yield* parts;
    }
    this.#state = state;
    const restore = (): Promise<{ restored: number }> =>
      client.admin.restoreStates(read, { ...patient, unit: jotter, key: this.#key }).catch((error) => {
        if (hasErasures && error.message.includes('restore it again')) return restore();
        throw error;
      });
    strictEqual((await restore()).restored, 1);
    this.totals.liveRestores++;
  }
}
