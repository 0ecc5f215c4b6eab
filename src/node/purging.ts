import { type Failure, SlotmeshError } from '../base/errors.ts';
import type { Cancel, World } from '../base/world.ts';
import { discard, isEmpty } from '../replication/discard.ts';
import type { Storage } from '../storage/contract.ts';
import type { Command } from '../topology/change.ts';
import { purgeEpochOf } from '../topology/purges.ts';
import { type Identity, isAlive, liveMember, type Topology } from '../topology/topology.ts';
import type { PurgeCalls, PurgeDelay } from '../wire/erasure.ts';
import type { Incarnation } from './incarnation.ts';

const copiesPollMs = 200;
/** Each try writes a checkpoint and fills what room there is. */
const retryMs = 60_000;

export interface PurgingParts {
  readonly world: World;
  topology(): Topology | undefined;
  identity(): Identity | undefined;
  storage(): Storage | undefined;
  incarnation(): Incarnation | undefined;
  purgeAside(epoch: number): Promise<void>;
  request(command: Command): Promise<void>;
  /** `mayServe` may have become true. */
  onPurged(): void;
}

/**
 * Rids a node's data folder of erased keys, whenever the topology asks for a later purge than its last. The node is not
 * told the keys. Its copies that are in sync have had their deletions, so it discards all others and purges its storage.
 * One purge serves all the erasures before it.
 */
export class Purging {
  isRunning = false;

  readonly #parts: PurgingParts;
  /** The incarnation for which all was done that can be done before it serves. */
  #prepared: Identity | undefined;
  #delay: PurgeDelay | undefined;
  #cancelRetry: Cancel | undefined;
  /** The purge that failed last, which only time or a new request tries again. */
  #failedEpoch = 0;

  constructor(parts: PurgingParts) {
    this.#parts = parts;
  }

  /** Whether the incarnation that has been admitted may start. */
  get mayServe(): boolean {
    const { storage, topology, identity } = this.#parts;
    return this.#prepared === identity() || storage()!.purgedEpoch >= purgeEpochOf(topology()!);
  }

  readonly methods: PurgeCalls = {
    purge: async () => {
      await this.#parts.request({ kind: 'purge' }).catch((error: Failure) => {
        // Asking again does no harm, so the caller's own time is what counts.
        throw error.code === 'TIMEOUT' ? new SlotmeshError('NOT_READY', error.message) : error;
      });
      return purgeEpochOf(this.#parts.topology()!);
    },

    purgeDelay: ({ epoch }) => {
      const storage = this.#parts.storage();
      if (storage && storage.purgedEpoch >= epoch) return undefined;
      if (storage?.purgeWaitsForCut) return { cause: 'is waiting for a snapshot that is being read', isAtWork: false };
      return this.#delay ?? { cause: 'has not heard of the erasure yet', isAtWork: false };
    },
  };

  /** Call it after each new topology. */
  update(): void {
    const [topology, self, storage] = [this.#parts.topology(), this.#parts.identity(), this.#parts.storage()];
    if (this.isRunning || !topology || !self || !storage || !liveMember(topology, self.id, self.incarnation)) return;
    const epoch = purgeEpochOf(topology);
    if (epoch <= storage.purgedEpoch || (epoch === this.#failedEpoch && this.#parts.incarnation())) return;
    this.isRunning = true;
    this.#cancelRetry?.();
    void this.#purge(topology, self, storage).then((pauseMs) => {
      this.isRunning = false;
      if (!this.#parts.identity()) return;
      this.#cancelRetry = this.#parts.world.clock.after(pauseMs, this.#retry);
      this.#parts.onPurged();
    });
  }

  close(): void {
    this.#cancelRetry?.();
  }

  readonly #retry = (): void => {
    this.#failedEpoch = 0;
    this.update();
  };

  /** Gives the time until the next try. */
  async #purge(topology: Topology, self: Identity, storage: Storage): Promise<number> {
    const { world, purgeAside } = this.#parts;
    const [epoch, incarnation] = [purgeEpochOf(topology), this.#parts.incarnation()];
    const kept = discardStale(topology, self, storage, incarnation);
    if (incarnation && kept.length > 0) {
      const isAtWork = kept.some((slot) => incarnation.isClaimed(slot));
      const why = isAtWork ? 'are not in sync yet' : 'wait for a node with an up-to-date copy';
      this.#delay = { cause: `has ${kept.length} slots that ${why}`, isAtWork };
      incarnation.dropAbandonedClaims();
      return copiesPollMs;
    }
    this.#delay = { cause: 'is rewriting its store', isAtWork: true };
    let trouble = 'has no room on its disk for a copy of its store';
    try {
      await purgeAside(epoch);
      if (await storage.purge(kept.length > 0 ? 0 : epoch)) {
        this.#delay = undefined;
        return 0;
      }
    } catch (error) {
      if (!(error instanceof SlotmeshError)) throw error;
      // Storage that has failed is opened anew, and the next incarnation purges it.
      if (this.#parts.storage() !== storage || error.code === 'CLOSED') return copiesPollMs;
      trouble = error.message;
    } finally {
      this.#prepared = self;
    }
    world.log.error({}, `erased keys are still in the data folder: the node ${trouble}; it will try again`);
    this.#delay = { cause: trouble, isAtWork: false };
    this.#failedEpoch = epoch;
    return retryMs;
  }
}

/**
 * Returns the stale copies that must stay for now: those that an owner is bringing up to date, and those of slots
 * that have no live copy, for which they may be all that is left.
 */
function discardStale(topology: Topology, self: Identity, storage: Storage, incarnation?: Incarnation): number[] {
  const alive = new Set(topology.members.filter(isAlive).map(({ id }) => id));
  const [going, kept]: [number[], number[]] = [[], []];
  for (const [slot, copies] of topology.inSync.entries()) {
    if (copies.includes(self.id) || isEmpty(storage, slot)) continue;
    (copies.some((node) => alive.has(node)) && !incarnation?.isClaimed(slot) ? going : kept).push(slot);
  }
  discard(storage, going);
  return kept;
}
