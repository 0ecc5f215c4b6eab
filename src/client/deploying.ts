// A deploy, as its caller drives it. Only the one `set` changes the cluster, so the caller may die at any step.

import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { type Comparison, lossRefusal, type Manifest, type Risk } from '../app/manifest.ts';
import { errorFrom, type Outcome, SlotmeshError } from '../base/errors.ts';
import { randomId } from '../base/random.ts';
import { sleep } from '../base/world.ts';
import { decodeTopology } from '../topology/encoding.ts';
import { type Release, type Releases, releasesKey, releasesMax, releasesOf } from '../topology/releases.ts';
import { isAlive, type Member, type Topology } from '../topology/topology.ts';
import type { Connection } from '../wire/connection.ts';
import { type Deadline, timeoutOf, type WaitOptions } from './deadline.ts';
import { LossSearch } from './loss-search.ts';
import { isPassing, type Peers, type Remote } from './peers.ts';

/** A bundle travels in one frame, and every node holds it in memory while it loads. */
export const bundleBytesMax = 32 * 1024 * 1024;

/** Bounds the copies of a bundle that the caller has in flight. */
const nodesAtOnce = 16;
const askAgainMs = 20;
/** A deploy waits this share of its time for the new code's indexes. What is left of them is built after the switch. */
const indexesShare = 1 / 3;
/** A rollback is in a hurry, and mending the handlers matters more than a pause of queries. */
const indexesMaxMs = { deploy: 10 * 60_000, rollback: 1000 };

export interface AppBundle {
  readonly name: string;
  readonly code: Uint8Array;
}

export interface DeployOptions extends WaitOptions {
  /** Loads the code on every node and names its `losses`, but does not switch to it. */
  readonly dryRun?: boolean | undefined;
  /** Switches although there are losses. Without it they are a `REFUSED`. */
  readonly acceptLoss?: boolean | undefined;
}

export interface Deployed extends Release {
  /** False if the cluster was running this very bundle already, and after a dry run. */
  readonly changed: boolean;
  /** The nodes that run it now, or after a dry run, that have loaded it. */
  readonly nodes: readonly string[];
  /** What the new code strands or misreads, a sentence each. */
  readonly losses: readonly string[];
  /** Changes that lose nothing now, and may yet be a surprise. */
  readonly warnings: readonly string[];
}

/** Answered by any node, for holders of the secret only. */
export type DeployCalls = {
  /** Puts a bundle on the node's disk. Without `code`, the node fetches it from another. */
  keepBundle(args: { hash: string; code: Uint8Array | undefined }): Promise<void>;
  /** Loads a bundle that is kept, and does not run it yet. */
  loadBundle(args: { hash: string; name: string; isRollback: boolean }): Promise<Comparison>;
  /** Builds the indexes of the bundle that is loaded, and waits this long at most. */
  prepareBundle(args: { hash: string; forMs: number }): Promise<void>;
  bundle(args: { hash: string }): Promise<Uint8Array | undefined>;
  /** How many of the cluster's deploys and rollbacks this node has followed. */
  switches(args: null): Promise<number>;
  /** Of the code that it runs. */
  manifest(args: null): Manifest | undefined;
};

export function hashOf(code: Uint8Array): string {
  return createHash('sha256').update(code).digest('hex');
}

export async function deploy(peers: Peers, { name, code }: AppBundle, options?: DeployOptions): Promise<Deployed> {
  if (code.length > bundleBytesMax) {
    const limit = `${bundleBytesMax / 2 ** 20} MiB`;
    throw new SlotmeshError('TOO_LARGE', `${name} and its packages make ${code.length} bytes; the limit is ${limit}`);
  }
  const hash = hashOf(code);
  return switchTo(peers, options, code, (before = { switches: 0, lastVersion: 0, history: [] }) => {
    if (before.history[0]?.hash === hash) return before;
    const version = before.lastVersion + 1;
    const release = { version, hash, name, bytes: code.length, time: peers.world.clock.wall() };
    const history = [release, ...before.history].slice(0, releasesMax);
    return { switches: before.switches + 1, lastVersion: version, history };
  });
}

export function rollback(peers: Peers, options?: DeployOptions): Promise<Deployed> {
  return switchTo(peers, options, undefined, (before) => {
    if (!before || before.history.length < 2) {
      const cause = before ? `version ${before.history[0]!.version} is the oldest that is kept` : 'nothing is deployed';
      throw new SlotmeshError('REFUSED', `there is no earlier version to roll back to: ${cause}`);
    }
    return { ...before, switches: before.switches + 1, history: before.history.slice(1) };
  });
}

async function switchTo(
  peers: Peers,
  options: DeployOptions | undefined,
  code: Uint8Array | undefined,
  change: (before: Releases | undefined) => Releases,
): Promise<Deployed> {
  /** Of the switch, so far. While it is being agreed, only the error itself can tell. */
  let outcome: Outcome | undefined = 'not-applied';
  const steps = async (deadline: Deadline): Promise<Deployed> => {
    const cluster = new LiveNodes(peers, deadline, options);
    const topology = await cluster.topology();
    const before = releasesOf(topology);
    const after = change(before);
    const release = after.history[0]!;
    const { dryRun, acceptLoss } = options ?? {};
    const [risks, warnings] = [new Map<string, Risk>(), new Set<string>()];
    const searchOf = (wanted: Iterable<Risk>): LossSearch => new LossSearch([...wanted], topology.settings.slots);
    let search = searchOf([]);
    // Also when nothing changes: deploying the running bundle again gives it back to nodes that have lost it.
    const holders = await cluster.onEach(`keep ${release.name}`, async (node) => {
      await node.call('keepBundle', { hash: release.hash, code });
      return true;
    });
    if (after !== before) {
      const { minCopies } = topology.settings;
      if (holders.length < minCopies) {
        throw new SlotmeshError('REFUSED', `a bundle needs ${minCopies} live nodes, as --min-copies says; start more`);
      }
      await cluster.onEach(`load ${release.name}`, async (node, { id }) => {
        const loading = node.call('loadBundle', { ...release, isRollback: code === undefined });
        const comparison = await loading.catch((error) => refuse(id, error, before));
        for (const risk of comparison.risks) risks.set(risk.change, risk);
        for (const warning of comparison.warnings) warnings.add(warning);
        return true;
      });
      if (!dryRun) {
        const forMs = Math.min(indexesShare * timeoutOf(options), indexesMaxMs[code ? 'deploy' : 'rollback']);
        await cluster.prepare(release, forMs);
      }
      search = searchOf(risks.values());
      // Whoever accepts losses may be mending an outage, and must not wait for slots that nobody serves.
      do await cluster.search(search);
      while (!search.isDone && (dryRun || !acceptLoss));
      if (dryRun) return { ...release, changed: false, nodes: holders, losses: search.losses, warnings: [...warnings] };
      if (search.losses.length > 0 && !acceptLoss) throw lossRefusal(search.losses);
      outcome = undefined;
      await cluster.agree(before, after);
    }
    outcome = 'applied';
    const hasSwitched = async (node: Connection<Remote>) => (await node.call('switches', null)) >= after.switches;
    const nodes = await cluster.onEach(`run version ${release.version}, which is agreed`, hasSwitched);
    // The old code went on between the search and the switch.
    const meanwhile = searchOf(search.open);
    await cluster.search(meanwhile);
    const losses = [...search.losses, ...meanwhile.losses];
    return { ...release, changed: after !== before, nodes, losses, warnings: [...warnings] };
  };
  try {
    return await peers.within(options, steps);
  } catch (error) {
    throw error instanceof SlotmeshError ? errorFrom(error, outcome) : error;
  }
}

/** A node that is lost while it loads a bundle may have been killed by it, so that is no passing trouble. */
function refuse(node: string, error: SlotmeshError, before: Releases | undefined): never {
  const cause = isPassing(error) ? `it was lost while loading the bundle (${error.message})` : error.message;
  const sequel = before ? `version ${before.history[0]!.version} runs on` : 'nothing was deployed';
  throw new SlotmeshError(isPassing(error) ? 'REFUSED' : error.code, `refused by node ${node}: ${cause}; ${sequel}`);
}

/** The live nodes, as they come and go during one deploy. */
class LiveNodes {
  readonly #peers: Peers;
  readonly #deadline: Deadline;
  readonly #options: WaitOptions | undefined;

  constructor(peers: Peers, deadline: Deadline, options: WaitOptions | undefined) {
    this.#peers = peers;
    this.#deadline = deadline;
    this.#options = options;
  }

  async topology(): Promise<Topology> {
    return decodeTopology(await this.#deadline.race(this.#peers.askAny('topology', null, this.#options)));
  }

  /** Resolves, with their ids, once the step has given true on every node that is alive by then. */
  async onEach(goal: string, step: (node: Connection<Remote>, member: Member) => Promise<boolean>): Promise<string[]> {
    const done = new Set<string>();
    const attempt = async (member: Member): Promise<void> => {
      try {
        if (await step(this.#peers.to(member.address), member)) done.add(member.incarnation);
      } catch (error) {
        if (!isPassing(error)) throw error;
      }
    };
    for (;;) {
      const alive = (await this.topology()).members.filter(isAlive);
      const due = alive.filter(({ incarnation }) => !done.has(incarnation)).slice(0, nodesAtOnce);
      if (due.length === 0) return alive.map(({ id }) => id).sort();
      this.#deadline.trouble = `waiting for ${due.map(({ id }) => id).join(', ')} to ${goal}`;
      await this.#deadline.race(Promise.all(due.map(attempt)));
      if (due.some(({ incarnation }) => !done.has(incarnation))) await sleep(this.#peers.world.clock, askAgainMs);
    }
  }

  /** One round of it, on every live node. */
  async search(search: LossSearch): Promise<void> {
    if (search.isDone) return;
    await this.onEach('search for data that the new code would strand', async (node) => {
      await search.ask((args) => node.call('census', args));
      return true;
    });
    if (search.isDone) return;
    this.#deadline.trouble = `${search.progress}; give it a longer --timeout, or --accept-loss`;
    await this.#deadline.race(sleep(this.#peers.world.clock, askAgainMs));
  }

  async prepare({ hash, name }: Release, forMs: number): Promise<void> {
    const { clock } = this.#peers.world;
    const endMs = clock.now() + forMs;
    await this.onEach(`build the indexes of ${name}`, async (node) => {
      await node.call('prepareBundle', { hash, forMs: Math.max(0, endMs - clock.now()) });
      return true;
    });
  }

  async agree(expected: Releases | undefined, value: Releases): Promise<void> {
    this.#deadline.trouble = 'waiting for the keeper to agree the switch';
    const command = { id: randomId(this.#peers.world.random), kind: 'set', key: releasesKey, expected, value } as const;
    try {
      await this.#deadline.race(this.#peers.askAny('command', command, this.#options));
    } catch (error) {
      if (!(error instanceof SlotmeshError && error.code === 'REFUSED')) throw error;
      // A command that is sent again so late that its id is forgotten meets its own first success.
      const now = error.outcome === 'unknown' ? await this.topology().catch(() => undefined) : undefined;
      if (now && isDeepStrictEqual(releasesOf(now), value)) return;
      const message = 'another deploy or rollback came first; look at slotmesh status, and retry';
      throw new SlotmeshError('REFUSED', message, error.outcome);
    }
  }
}
