import { setTimeout as sleep } from 'node:timers/promises';
import type { App } from '../../app/app.ts';
import { checkApart, compare, manifestOf } from '../../app/manifest.ts';
import { checkOptions } from '../../app/options.ts';
import { type Failure, failureOf, SlotmeshError } from '../../base/errors.ts';
import type { Log } from '../../base/world.ts';
import { bundleBytesMax, type DeployCalls, hashOf } from '../../client/deploying.ts';
import { manifestIn, renamesIn } from '../../topology/declared.ts';
import { ownAppConflict, type Release, releasesOf, switchesOf } from '../../topology/releases.ts';
import { isAlive } from '../../topology/topology.ts';
import type { Host } from '../host.ts';
import type { BundleStore } from './bundle-store.ts';

/** Between rounds of asking the other nodes for a bundle. */
const askAgainMs = 200;
/** A bundle that only a returning node has is not worth asking for often, unless it is the running one. */
const askForOlderMs = 10_000;

export interface DeploymentParts {
  readonly id: string;
  readonly log: Log;
  readonly store: BundleStore;
  readonly hasOwnApp: boolean;
  host(): Host;
  /** The app as this node's options have it run. */
  adapt(app: App): App;
  /** This node cannot run the cluster's code. */
  onFatal(failure: Failure): void;
}

/** One node's part in deploys: it keeps and loads bundles when asked, and runs whichever the topology names. */
export class Deployment {
  readonly #parts: DeploymentParts;
  readonly #closing = new AbortController();
  /** The app of the deploy that is under way, so that the switch itself takes no time. */
  #loaded: { readonly hash: string; readonly app: App } | undefined;
  #switches = 0;
  #isFollowing = false;

  constructor(parts: DeploymentParts) {
    this.#parts = parts;
  }

  get methods(): DeployCalls {
    const { id, store, hasOwnApp, host } = this.#parts;
    return {
      keepBundle: async ({ hash, code }) => {
        if (hasOwnApp) {
          throw new SlotmeshError('REFUSED', `node ${id} runs its own APP; restart the nodes without one to deploy`);
        }
        if (!code) await this.#require(hash);
        else if (code.length <= bundleBytesMax && hashOf(code) === hash) await this.#keep(hash, code);
        else throw new SlotmeshError('BAD_INPUT', 'the bundle is too large, or does not match its hash');
      },
      loadBundle: async ({ hash, name, isRollback }) => {
        const app = await this.#load(name, await this.#require(hash), { triesFirst: true });
        // What the cluster has run may come back, as by a rollback.
        if (!releasesOf(host().topology!)?.history.some((release) => release.hash === hash)) checkOptions(app);
        const topology = host().topology!;
        const next = manifestOf(app, renamesIn(topology));
        if (!isRollback) checkApart(next, renamesIn(topology));
        this.#loaded = { hash, app };
        return compare(host().manifest ?? manifestIn(topology) ?? [], next);
      },
      prepareBundle: async ({ hash, forMs }) => {
        if (this.#loaded?.hash === hash) await host().prepare(this.#loaded.app, forMs);
      },
      bundle: ({ hash }) => store.read(checked(hash)),
      switches: async () => {
        const switches = this.#switches;
        await host().recorded();
        return switches;
      },
      manifest: () => host().manifest,
    };
  }

  /** Must be called after each new topology. */
  update(): void {
    const { host, hasOwnApp, onFatal } = this.#parts;
    const topology = host().topology!;
    if (switchesOf(topology) <= this.#switches || this.#isFollowing) return;
    // The keeper turns such a node away, unless it joined in the middle of the first deploy.
    if (hasOwnApp) onFatal({ code: 'REFUSED', message: ownAppConflict(topology)! });
    else void this.#follow();
  }

  close(): void {
    this.#closing.abort();
  }

  async #follow(): Promise<void> {
    const { host, log, onFatal } = this.#parts;
    this.#isFollowing = true;
    try {
      for (let rounds = 0; !this.#closing.signal.aborted; rounds++) {
        const { switches, history } = releasesOf(host().topology!)!;
        if (switches === this.#switches) break;
        const release = history[0]!;
        const app = await this.#appOf(release);
        if (app) {
          this.#switches = switches;
          host().run(this.#parts.adapt(app), switches);
          log.info({ version: release.version, hash: release.hash }, `running version ${release.version}`);
          void this.#gather(switches, history.slice(1));
        } else {
          if (rounds === 5) log.warn({ hash: release.hash }, `waiting for a node that has version ${release.version}`);
          await this.#pause(askAgainMs);
        }
      }
    } catch (error) {
      if (!(error instanceof SlotmeshError)) throw error;
      onFatal({ code: error.code, message: `this node cannot run the cluster's code: ${error.message}` });
    }
    this.#isFollowing = false;
  }

  async #appOf({ hash, name }: Release): Promise<App | undefined> {
    const loaded = this.#loaded;
    this.#loaded = undefined;
    if (loaded?.hash === hash) return loaded.app;
    const code = await this.#obtain(hash);
    return code && this.#load(name, code, { triesFirst: false });
  }

  /** Fetches the bundles for `rollback`, which must outlive the nodes that had them first. */
  async #gather(switches: number, older: readonly Release[]): Promise<void> {
    const isWanted = (): boolean => switches === this.#switches && !this.#closing.signal.aborted;
    try {
      for (const { hash } of older) while (isWanted() && !(await this.#obtain(hash))) await this.#pause(askForOlderMs);
    } catch (error) {
      this.#parts.log.warn(failureOf(error, 'DISK_FAILED'), 'cannot keep the bundles of earlier versions');
    }
  }

  async #load(file: string, code: Uint8Array, { triesFirst }: { triesFirst: boolean }): Promise<App> {
    // A node that runs its own APP needs none of these.
    const [{ linked }, { badApp }, { evaluateApp }, { loadMaxMs, tooSlow, tryApp }] = await Promise.all([
      import('./bundle-app.ts'),
      import('./build-app.ts'),
      import('./load-app.ts'),
      import('./trial.ts'),
    ]);
    const compiled = { file, code: linked(code), sources: [] };
    if (triesFirst) await tryApp(compiled, this.#closing.signal);
    const late = this.#pause(loadMaxMs).then(() => Promise.reject(badApp(file, tooSlow)));
    return Promise.race([evaluateApp(compiled), late]);
  }

  async #require(hash: string): Promise<Uint8Array> {
    const code = await this.#obtain(checked(hash));
    if (code) return code;
    throw new SlotmeshError('NOT_FOUND', 'no live node has that bundle any more; deploy it again');
  }

  /** From this node's store, or else from the first other node that has it. */
  async #obtain(hash: string): Promise<Uint8Array | undefined> {
    const { id, store, host } = this.#parts;
    const kept = await store.read(hash);
    if (kept) return kept;
    const others = host().topology!.members.filter((member) => isAlive(member) && member.id !== id);
    // Each starts somewhere else, so that many new nodes do not all ask the same one.
    const first = Math.floor(Math.random() * others.length);
    for (const { address } of [...others.slice(first), ...others.slice(0, first)]) {
      const connection = host().incarnation?.connect<DeployCalls>(address);
      const code = await connection?.call('bundle', { hash }).catch(() => undefined);
      connection?.close();
      if (!code || hashOf(code) !== hash) continue;
      await this.#keep(hash, code);
      return code;
    }
    return undefined;
  }

  #keep(hash: string, code: Uint8Array): Promise<void> {
    const { store, host } = this.#parts;
    const listed = releasesOf(host().topology!)?.history.map((release) => release.hash) ?? [];
    return store.write(hash, code, listed);
  }

  #pause(delayMs: number): Promise<void> {
    return sleep(delayMs, undefined, { signal: this.#closing.signal, ref: false }).catch(() => {});
  }
}

/** A hash becomes a file's name. */
function checked(hash: string): string {
  if (/^[\da-f]{64}$/.test(hash)) return hash;
  throw new SlotmeshError('BAD_INPUT', 'a bundle is named by its SHA-256, in hex');
}
