import type { Register, Tenure } from '../agreement/register.ts';
import { SlotmeshError } from '../base/errors.ts';
import type { Clock, World } from '../base/world.ts';
import { periodsAt, tickMs } from '../leases/periods.ts';
import { decodeTopology } from '../topology/encoding.ts';
import { settingsConflict } from '../topology/settings.ts';
import { isAlive, memberOf, paceOf, type Topology } from '../topology/topology.ts';
import type { MembershipOptions } from './contract.ts';
import { Founding } from './founding.ts';
import type { MemberLines } from './member-lines.ts';
import type { Card } from './messages.ts';
import type { Survey } from './survey.ts';

export interface CandidateHost {
  card(): Card;
  /** Addresses of members, from this run or an earlier one. */
  contacts(): readonly string[];
  /** Of the latest topology that this node has been sent, in this run or an earlier one. */
  epoch(): number;
  /** Resolves to whether this incarnation is on disk. */
  save(): Promise<boolean>;
  /** It has no keeper, and is not one itself. */
  isLost(): boolean;
  took(tenure: Tenure, topology: Topology): void;
  fail(error: unknown): void;
}

/** Members that a node keeps the addresses of, beyond the keeper and the voters. */
const contactsMax = 5;

/** A node that has been lost for this many rounds skips most of them, since the outage is not a short one. */
const eagerRounds = 50;

/**
 * A node that knows of no other waits this long before it serves alone. Its folder may be an emptied one, or an old
 * copy, and then its cluster calls it every tick.
 */
const listenMs = 3 * tickMs;

/** What a node does while it has no keeper: finds one, becomes one, or founds the cluster. */
export class Candidate {
  /** The cluster of the value in the register, as far as this node has seen one. */
  cluster: string | undefined;
  waitingFor: string | undefined;
  readonly #options: MembershipOptions;
  readonly #register: Register;
  readonly #survey: Survey;
  readonly #founding: Founding;
  readonly #host: CandidateHost;
  #peeked: { readonly bytes: Uint8Array; readonly topology: Topology } | undefined;
  readonly #listensUntilMs: number;
  readonly #clock: Clock;
  #hasSurveyed = false;
  #hasHadKeeper = false;
  #hasSeenCluster = false;
  #isBusy = false;
  #lostTicks = 0;

  constructor(world: World, options: MembershipOptions, peers: MemberLines, parts: CandidateParts) {
    this.#options = options;
    this.#register = parts.register;
    this.#survey = parts.survey;
    this.#host = parts.host;
    this.#founding = new Founding(world, peers, parts.register, () => parts.host.save());
    this.#clock = world.clock;
    const mayBeCalled = options.join.length === 0 && parts.register.hasVoters && !options.hasNewAddress;
    this.#listensUntilMs = world.clock.now() + (mayBeCalled ? listenMs : 0);
  }

  /** The topology in the register, which may be stale. */
  get peeked(): Topology | undefined {
    return this.#peeked?.topology;
  }

  /** Whether the nodes that it knows of have had their say, without which its folder may be out of date. */
  get hasSurveyed(): boolean {
    return this.#hasSurveyed || this.#hasHadKeeper;
  }

  /** It is starting, perhaps together with many others on few cores, and has no lease yet to be in a hurry for. */
  get isInCrowd(): boolean {
    return !this.#hasHadKeeper && this.#survey.isListLong;
  }

  /** Reads the topology for which this node last voted, so that its first probes can bear witness. */
  async load(): Promise<void> {
    if (this.#register.hasVoters) await this.#peek();
  }

  tick(pace: number): void {
    if (!this.#host.isLost()) return;
    const isEager = this.#lostTicks <= eagerRounds * pace && !this.isInCrowd;
    const ticksPerRound = isEager ? pace : 4 * pace;
    if (++this.#lostTicks % ticksPerRound === 0) this.seek();
  }

  seek(): void {
    if (!this.#host.isLost()) return;
    const contacts = [...this.#host.contacts(), ...(this.#peeked ? contactsOf(this.#peeked.topology) : [])];
    const round = this.#survey.round(contacts);
    // In a failover every moment counts. At the start it matters more to notice a wrong cluster first.
    (this.#hasHadKeeper ? this.#act() : round.then(() => this.#act())).catch((error) => this.#host.fail(error));
  }

  found(): void {
    this.#hasHadKeeper = true;
    this.#lostTicks = 0;
    this.waitingFor = undefined;
    this.#survey.forgetAnswers();
  }

  /** The founder may have another list, or be cut off from a cluster that this node can reach. */
  async pledge(founder: Card, heard: readonly string[]): Promise<boolean> {
    if (!this.#hasSurveyed || !this.#isNew()) return false;
    await this.#survey.askBeyond([founder.identity.address, ...heard]);
    return this.#host.isLost() && this.#isNew() && this.#founding.pledge(this.#host.card(), founder);
  }

  /** A wiped node has the command line of a founder, but once it has met a cluster it only ever joins. */
  #isNew(): boolean {
    this.#hasSeenCluster ||= [...this.#survey.sightings.values()].some(({ cluster }) => cluster !== undefined);
    return !this.#hasSeenCluster && !this.#host.card().cluster;
  }

  get #isListening(): boolean {
    const isAlone = this.#host.contacts().length <= 1;
    return isAlone && this.#clock.now() < this.#listensUntilMs;
  }

  async #act(): Promise<void> {
    if (this.#isBusy || !this.#host.isLost() || this.#isListening) return;
    this.#isBusy = true;
    try {
      const isFounded = (await this.#peek()) !== undefined;
      this.#hasSurveyed = true;
      let waitingFor = isFounded ? undefined : await this.#foundIfDue();
      const peeked = await this.#peek();
      if (!this.#hasHadKeeper) this.#checkWelcome(peeked);
      if (peeked && this.#host.isLost()) waitingFor = await this.#bid(peeked);
      if (this.#host.isLost()) this.waitingFor = waitingFor ?? this.#register.trouble;
    } finally {
      this.#isBusy = false;
    }
  }

  async #peek(): Promise<Topology | undefined> {
    const bytes = (await this.#register.peek())?.bytes;
    if (bytes && bytes !== this.#peeked?.bytes) this.#peeked = { bytes, topology: decodeTopology(bytes) };
    this.cluster = this.#peeked?.topology.cluster;
    return this.#peeked?.topology;
  }

  async #foundIfDue(): Promise<string | undefined> {
    const { join, expect = join.length > 0 ? undefined : 1 } = this.#options;
    if (!this.#isNew() || expect === undefined) return undefined;
    const { id, address } = (expect > 1 && this.#survey.lead?.identity) || {};
    if (id) return `the cluster to be founded; ${id} (${address}) or a node with a lower id says what is missing`;
    if (!this.#survey.hasAskedAll) return undefined;
    const { sightings } = this.#survey;
    const met = expect > 1 ? [...sightings.values()] : [];
    return this.#founding.attempt(this.#host.card(), met, expect, [...sightings.keys()]);
  }

  async #bid(peeked: Topology): Promise<string | undefined> {
    const { cluster } = this.#host.card();
    if (peeked.cluster !== cluster) return `the register to hold cluster ${cluster}; it holds ${peeked.cluster}`;
    // Only a store outside the cluster can go back in time, and its old in-sync sets would lose events.
    if (!this.#register.hasVoters && peeked.epoch < this.#host.epoch()) {
      // While etcd does not answer, what was peeked is only the last thing that it said.
      const goneBack = `etcd to hold epoch ${this.#host.epoch()} or later; it has gone back to ${peeked.epoch}`;
      return this.#register.trouble ?? goneBack;
    }
    const taken = await this.#register.take(periodsAt(paceOf(peeked.members)).keeperLeaseMs);
    if (!('value' in taken)) return taken.waitingFor && (this.#lostQuorum(peeked) ?? taken.waitingFor);
    this.#host.took(taken, decodeTopology(taken.value.bytes));
    return undefined;
  }

  /** Says so if too many voters run on other folders than they voted with: no waiting brings those votes back. */
  #lostQuorum({ voters }: Topology): string | undefined {
    const running = [...this.#survey.sightings.values()].map(({ identity }) => identity);
    const replaced = voters.filter((voter) =>
      running.some(({ id, folder }) => id === voter.id && folder !== voter.folder),
    );
    if (replaced.length === 0 || 2 * replaced.length < voters.length) return undefined;
    return (
      `an operator: the votes of ${replaced.map(({ id }) => id).join(', ')} went with a data folder that was emptied or ` +
      `replaced by an older copy, which leaves no majority of the ${voters.length} voters; stop a voter whose folder is ` +
      'whole, and run `slotmesh recover --sole-voter` on it (see "Lost quorum" in docs/operations.md)'
    );
  }

  /** Throws if this node is plainly in the wrong place. One stranger among its own kind is not enough. */
  #checkWelcome(peeked: Topology | undefined): void {
    const { cluster, settings } = this.#host.card();
    const foreign = (where: string, other: string): SlotmeshError =>
      new SlotmeshError(
        'REFUSED',
        `this node's data folder belongs to cluster ${cluster}, but ${where} cluster ${other}; ` +
          'correct the address, or join with an empty folder',
      );
    if (peeked && peeked.cluster !== cluster) throw foreign('the register holds', peeked.cluster);
    const conflict = peeked && settingsConflict(settings, peeked.settings);
    if (conflict) throw new SlotmeshError('REFUSED', conflict);

    if (!this.#survey.hasAskedAll) return;
    const sightings = [...this.#survey.sightings];
    if (sightings.some(([, other]) => cluster === undefined || other.cluster === cluster)) return;
    // A member's old address may be a stranger's by now. Only the operator's own list is held against this node.
    for (const [address, other] of sightings) {
      if (other.cluster && this.#survey.isListed(address)) throw foreign(`${address} is in`, other.cluster);
    }
    for (const [address, { code, message }] of this.#survey.refusals) {
      if (this.#survey.isListed(address)) throw new SlotmeshError(code, `cannot join ${address}: ${message}`);
    }
  }
}

interface CandidateParts {
  readonly register: Register;
  readonly survey: Survey;
  readonly host: CandidateHost;
}

/** The members best placed to know the keeper. */
export function contactsOf(topology: Topology): string[] {
  const keeper = memberOf(topology, topology.keeper);
  const others = topology.members.filter(isAlive).slice(0, contactsMax);
  return [...new Set([...(keeper ? [keeper] : []), ...topology.voters, ...others].map(({ address }) => address))];
}
