import { isDeepStrictEqual } from 'node:util';
import type { App } from '../../app/app.ts';
import { type Manifest, manifestOf, withRenamesOf } from '../../app/manifest.ts';
import { encode } from '../../base/codec.ts';
import { SlotmeshError } from '../../base/errors.ts';
import { randomId } from '../../base/random.ts';
import { sleep, type World } from '../../base/world.ts';
import type { Request } from '../../topology/change.ts';
import { manifestIn, manifestKey, renamesIn, renamesKey } from '../../topology/declared.ts';
import type { Topology } from '../../topology/topology.ts';

/** The topology's values also hold the releases and the tokens. This is some 500 names. */
const manifestBytesMax = 24 * 1024;
const retryMs = 50;

export interface AppRecordParts {
  readonly world: World;
  readonly keepsManifest: boolean;
  /** Nothing unless the node is serving, with the cluster's current code. */
  current(): { readonly app: App; readonly topology: Topology } | undefined;
  request(request: Request): Promise<void>;
}

/**
 * Writes the running code's renames and manifest into the topology, for the code that comes after it. No event waits
 * for that: the code's own `formerly` already leads to the same data.
 */
export class AppRecord {
  readonly #parts: AppRecordParts;
  /** Nodes with different APPs would otherwise overwrite each other for ever, so each does so only once. */
  #written: App | undefined;
  #tooLarge: App | undefined;
  #writing: Promise<void> | undefined;

  constructor(parts: AppRecordParts) {
    this.#parts = parts;
  }

  /** Call it when the code or the renames have changed. Resolves once nothing is left to write. */
  update(): Promise<void> {
    if (!this.#writing && this.#nextChange()) this.#writing = this.#write();
    return this.#writing ?? Promise.resolve();
  }

  async #write(): Promise<void> {
    const { world, request, current } = this.#parts;
    for (let change = this.#nextChange(); change; change = this.#nextChange()) {
      const { app } = current()!;
      try {
        await request({ id: randomId(world.random), kind: 'set', ...change });
      } catch (error) {
        if (!(error instanceof SlotmeshError)) throw error;
        if (error.code === 'TOO_LARGE') {
          this.#tooLarge = app;
          world.log.warn({}, `the app's names cannot be recorded, so keep every formerly: ${error.message}`);
        }
      }
      // Another node came first, or the topology that shows the change is on its way.
      if (isDeepStrictEqual(change, this.#nextChange())) await sleep(world.clock, retryMs);
    }
    this.#writing = undefined;
  }

  #nextChange(): { key: string; expected: unknown; value: unknown } | undefined {
    const { app, topology } = this.#parts.current() ?? {};
    if (!app?.units.size || !topology || app === this.#tooLarge) return undefined;
    const isNew = app !== this.#written;
    const known = renamesIn(topology);
    const manifest = manifestOf(app, known);
    const change = (key: string, value: unknown) => ({ key, expected: topology.values.get(key), value });
    const renames = withRenamesOf(manifest, known, isNew);
    if (!isDeepStrictEqual(renames, known)) return change(renamesKey, renames);
    if (isNew && this.#parts.keepsManifest) {
      const kept: Manifest | undefined = encode(manifest).length > manifestBytesMax ? undefined : manifest;
      if (!isDeepStrictEqual(kept, manifestIn(topology))) return change(manifestKey, kept);
      if (!kept) this.#parts.world.log.warn({}, 'the app has too many names to record; only deploy checks its changes');
    }
    this.#written = app;
    return undefined;
  }
}
