import { SlotmeshError } from '../base/errors.ts';
import { type Cancel, type Clock, every, type Log } from '../base/world.ts';
import type { NodeRecord } from '../client/status.ts';
import { allowances, chooseSwaps, hotShare, type NodeWork } from '../placement/swaps.ts';
import type { SlotWork } from '../placement/work.ts';
import type { Command } from '../topology/change.ts';
import { isHealthy, type MembershipStatus } from '../topology/health.ts';
import { isHolder, type Topology } from '../topology/topology.ts';

/** As long as a node's figures reach back, so that the looks see all of the time. */
const lookMs = 3000;
/** While no node is this busy, nobody waits for one, and a move would cost more than it saves. */
const busyMin = 0.2;
/** A node is overloaded at this multiple of the fair load, and must be so at this many more looks than not. */
const overload = 1.2;
const overloadedLooksMin = 5;
/** Of an overloaded node's work, this part must lie in slots that stand out. */
const hotShareMin = 0.1;
/** What a round must gain for some node. More to start than to go on, so that a load near the edge starts nothing. */
const gainMin = { first: 0.05, later: 0.01 };
/** Further rounds mend what the first could not do or misjudged, for this long. Then it takes an overload again. */
const followUpMs = 45_000;
/** Between rounds, so that the new owners have measured the slots that they got. */
const roundGapMs = 5000;
/** One round swaps at most one pair for each so many slots, up to a count that keeps the command small. */
const slotsPerPair = 32;
const pairsMax = 256;
/** A slot that was swapped stays this long, whatever the load does. */
const restMs = 10 * 60_000;
/** A round takes in this many of the most loaded nodes, and as many of the least. */
const nodesPerEnd = 8;

export interface BalancerParts {
  readonly id: string;
  readonly clock: Clock;
  readonly log: Log;
  topology(): Topology;
  membership(): MembershipStatus;
  /** Waits for slow nodes: the one that most needs relief is the last to answer. */
  records(): Promise<NodeRecord[]>;
  slotWork(address: string): Promise<SlotWork[]>;
  command(command: Command): Promise<void>;
}

type Loaded = NodeRecord & { readonly allowance: number; readonly relativeLoad: number };

/** While its node is the keeper: watches the nodes' work, and swaps hot slots for cold ones when one stays overloaded. */
export class Balancer {
  readonly #parts: BalancerParts;
  readonly #stop: Cancel;
  /** By slot: when it may be swapped again. */
  readonly #restEndsMs = new Map<number, number>();
  /** By node: one up for each look at which it was overloaded, and one down for each other. */
  #overloaded = new Map<string, number>();
  #followUpEndsMs = Number.NEGATIVE_INFINITY;
  #nextRoundMs = 0;
  #isLooking = false;
  #isClosed = false;

  constructor(parts: BalancerParts) {
    this.#parts = parts;
    this.#stop = every(parts.clock, lookMs, () => void this.#lookOnce());
  }

  get #isUnderWay(): boolean {
    return this.#parts.clock.now() < this.#followUpEndsMs;
  }

  close(): void {
    this.#isClosed = true;
    this.#stop();
  }

  async #lookOnce(): Promise<void> {
    if (this.#isLooking) return;
    this.#isLooking = true;
    try {
      await this.#look();
    } catch (error) {
      if (!(error instanceof SlotmeshError)) throw error;
      this.#parts.log.debug({ code: error.code }, `balancing is put off: ${error.message}`);
    } finally {
      this.#isLooking = false;
    }
  }

  async #look(): Promise<void> {
    const { id, clock, membership } = this.#parts;
    const topology = this.#parts.topology();
    const holders = topology.members.filter(isHolder).length;
    if (membership().keeper !== id || holders < 2) return this.#startOver();
    if (!isHealthy(topology, membership())) {
      this.#overloaded.clear();
      this.#nextRoundMs = clock.now() + roundGapMs;
      return;
    }
    const records = await this.#parts.records();
    const nodes = byLoad(records.filter(({ capacity }) => capacity > 0));
    if (records.some(({ balance }) => !balance)) return this.#startOver();
    if (nodes.length !== holders) return;
    if (nodes.every(({ busy }) => busy < busyMin)) return this.#startOver();

    for (const node of nodes) this.#count(node);
    const isDue = this.#isUnderWay || nodes.some((node) => this.#hasStayedOverloaded(node.id));
    if (isDue && clock.now() >= this.#nextRoundMs) await this.#round(topology, nodes);
  }

  async #round(topology: Topology, all: readonly Loaded[]): Promise<void> {
    const { clock, log, membership } = this.#parts;
    const ends = all.filter((_, rank) => rank < nodesPerEnd || rank >= all.length - nodesPerEnd);
    const nodes = await Promise.all(ends.map((node) => this.#workOf(topology, node)));
    if (this.#isClosed || this.#parts.topology() !== topology || !isHealthy(topology, membership())) return;

    const canGain = ({ id, slots }: NodeWork): boolean =>
      this.#hasStayedOverloaded(id) && hotShare(slots) >= hotShareMin;
    if (!this.#isUnderWay && !nodes.some(canGain)) return this.#startOver();
    const pairs = chooseSwaps(nodes, {
      pairsMax: Math.min(pairsMax, Math.ceil(topology.settings.slots / slotsPerPair)),
      isResting: (slot) => (this.#restEndsMs.get(slot) ?? Number.NEGATIVE_INFINITY) > clock.now(),
      gainMin: this.#isUnderWay ? gainMin.later : gainMin.first,
    });
    this.#nextRoundMs = clock.now() + roundGapMs;
    if (pairs.length === 0) return;

    if (!this.#isUnderWay) this.#followUpEndsMs = clock.now() + followUpMs;
    for (const slot of pairs.flat()) this.#restEndsMs.set(slot, clock.now() + restMs);
    const { id, relativeLoad } = all[0]!;
    const cause = `${id} has ${relativeLoad.toFixed(2)} times its fair work`;
    log.info({ node: id, pairs: pairs.length }, `${cause}; swapping ${pairs.length} hot slots for cold ones`);
    await this.#parts.command({ kind: 'swap', pairs });
  }

  async #workOf({ plan }: Topology, { id, address, allowance }: Loaded): Promise<NodeWork> {
    const measured = new Map((await this.#parts.slotWork(address)).map((work) => [work.slot, work]));
    const held = plan.rows.find((row) => row.id === id)?.slots ?? [];
    return { id, allowance, slots: held.map((slot) => measured.get(slot) ?? { slot, busy: 0, events: 0 }) };
  }

  /** A saturated node holds its senders back, so work comes in waves, and one good look must not clear its record. */
  #count({ id, relativeLoad, busy }: Loaded): void {
    const looks = (this.#overloaded.get(id) ?? 0) + (relativeLoad > overload && busy >= busyMin ? 1 : -1);
    if (looks > 0) this.#overloaded.set(id, Math.min(looks, overloadedLooksMin));
    else this.#overloaded.delete(id);
  }

  #hasStayedOverloaded(id: string): boolean {
    return (this.#overloaded.get(id) ?? 0) >= overloadedLooksMin;
  }

  #startOver(): void {
    this.#followUpEndsMs = Number.NEGATIVE_INFINITY;
    this.#overloaded.clear();
  }
}

/** Most loaded first. */
function byLoad(records: readonly NodeRecord[]): Loaded[] {
  const allowed = allowances(records);
  const fair = records.reduce((sum, { busy }) => sum + busy, 0) / allowed.reduce((sum, one) => sum + one, 0);
  return records
    .map((record, at) => ({ ...record, allowance: allowed[at]!, relativeLoad: record.busy / allowed[at]! / fair }))
    .sort((a, b) => b.relativeLoad - a.relativeLoad);
}
