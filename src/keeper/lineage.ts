import { blankVote } from '../agreement/acceptor.ts';
import { randomId } from '../base/random.ts';
import type { World } from '../base/world.ts';
import { keptBy, type LogMarks, type Marks } from '../replication/marks.ts';
import type { LogAtStart, LogEnd } from '../topology/log-ends.ts';
import { areForked, type Timeline } from '../topology/timeline.ts';
import { type Admission, type Identity, lastAdmission, nodesWithCopies, type Topology } from '../topology/topology.ts';
import type { Ledger } from './ledger.ts';

/** What a node tells another of the past, so that each can check its folder against it. */
export interface Testimony {
  readonly timeline: Timeline;
  /** The hearer's, or that of whoever had its address. */
  readonly admission: Admission | undefined;
  /** How far the speaker's log goes, for its last few incarnations. */
  readonly written: Marks;
  /** The last batch in it of the admitted incarnation, if it has any. */
  readonly backedUp: number | undefined;
  readonly upSince: number | undefined;
}

export interface LineageHost {
  /** The folder has a new id and no vote. This incarnation must end, and the next join as a replacement. */
  renewed(): void;
  refuse(message: string): void;
}

/** Far more than can pass between one that was admitted and the next that hears from the cluster. */
const incarnationsMax = 64;
/** An incarnation that nobody has found short by then had no witness. */
const markedMax = 4;

const choose = 'see "Putting a data folder back" in docs/operations.md';

/**
 * Tells a data folder from an older copy of itself. Such a copy has forgotten events that it acknowledged and votes
 * that it gave, so it may count neither as in sync nor as a voter. It joins as a new folder, unless it has been used
 * since it was put back: then there are two histories, and only an operator can choose.
 */
export class FolderLineage {
  /** The epoch in which this process was first `up` under the folder's present id. Since then others may have copied from it. */
  upSince: number | undefined;
  /** Whether it has handled an event since then. */
  hasServed = false;
  /** Unless the folder has been given up as an older copy. */
  logAtStart: LogAtStart | undefined;

  readonly #world: World;
  readonly #ledger: Ledger;
  readonly #host: LineageHost;
  readonly #given: Identity;
  readonly #written: Marks;
  readonly #backedUp: Marks;
  readonly #witnessed: Map<string, number>;
  /** The epoch that the folder had reached when this process started. */
  #startEpoch: number | undefined;

  constructor(world: World, ledger: Ledger, given: Identity, marks: LogMarks | undefined, host: LineageHost) {
    this.#world = world;
    this.#ledger = ledger;
    this.#given = given;
    this.#written = marks?.written ?? new Map();
    this.#backedUp = marks?.backedUp ?? new Map();
    this.#witnessed = new Map(marks?.witnessed);
    this.#host = host;
  }

  /** The id by which the cluster knows this folder. */
  get folder(): string {
    return this.#given.folder + this.#ledger.kept.suffix;
  }

  /** Why the node cannot start on this folder, if it cannot. */
  get objection(): string | undefined {
    const { node, dispute } = this.#ledger.kept;
    return dispute ?? (node === undefined || node === this.#given.id ? undefined : belongsTo(node));
  }

  /** Notes a new incarnation, which must be saved before it joins. Returns it as the cluster is to know it. */
  begin(identity: Identity): Identity {
    const { kept } = this.#ledger;
    if (this.#startEpoch === undefined) {
      const earlier = kept.incarnations.slice(-markedMax).map((it) => [it, this.#written.get(it) ?? 0] as const);
      this.logAtStart = { written: new Map(earlier), backedUp: this.#backedUp };
    }
    this.#startEpoch ??= kept.timeline.epoch;
    kept.incarnations = [...kept.incarnations, identity.incarnation].slice(-incarnationsMax);
    return { ...identity, folder: this.folder, copy: identity.copy + kept.suffix, generation: ++kept.generation };
  }

  /** The node is up in that epoch. */
  up(epoch: number): void {
    this.upSince ??= epoch;
    this.#ledger.kept.upEpoch = epoch;
  }

  witness(marks: Marks): void {
    for (const [incarnation, batch] of marks) this.#witnessed.set(incarnation, batch);
  }

  testify(admission: Admission | undefined): Testimony {
    const { timeline, incarnations } = this.#ledger.kept;
    const marked = incarnations.filter((incarnation) => this.#written.has(incarnation)).slice(-markedMax);
    const written = new Map(marked.map((incarnation) => [incarnation, this.#written.get(incarnation)!]));
    const backedUp = admission && this.#backedUp.get(admission.incarnation);
    return { timeline, admission, written, backedUp, upSince: this.upSince };
  }

  /** Whether the speaker's log ends before a batch that it told this node it had synced. */
  outlasts({ written, admission, backedUp, upSince }: Testimony): boolean {
    if ([...written].some(([incarnation, batch]) => this.#isShort(incarnation, batch))) return true;
    // An owner that saw the speaker come back has compared their copies then, and sent what was missing.
    const wasSeenBack = upSince !== undefined && upSince <= (this.#startEpoch ?? 0);
    if (!admission || backedUp === undefined || wasSeenBack) return false;
    return [...written.keys()].some((incarnation) =>
      this.#isShort(keptBy(incarnation, admission.incarnation), backedUp),
    );
  }

  isForkedFrom(timeline: Timeline): boolean {
    return areForked(this.#ledger.kept.timeline, timeline);
  }

  /** Checks the folder against a topology before the node acts on it. */
  accepts(topology: Topology): boolean {
    const owner = ownerOf(topology, this.folder, this.#given.id);
    const isUnknown = this.hasForgotten(lastAdmission(topology, this.folder));
    const short = topology.logEnds?.find((end) => this.#wasPassedOver(topology, end));
    if (owner !== undefined && owner !== this.#given.id) this.#host.refuse(belongsTo(owner));
    else if (isUnknown) this.outdated(topology);
    else if (this.isForkedFrom(topology)) this.refuseFork();
    else if (short) this.refuseToLose(short.node);
    else return true;
    return false;
  }

  hasForgotten(admission: Admission | undefined): boolean {
    if (admission?.folder !== this.folder || admission.generation === undefined) return false;
    const { generation, incarnations } = this.#ledger.kept;
    const age = generation - admission.generation;
    return age < incarnations.length && incarnations[incarnations.length - 1 - age] !== admission.incarnation;
  }

  /** A node on that timeline has shown that the folder is an older copy. */
  outdated(timeline: Timeline): void {
    const finding = "this node's data folder is an older copy of the one that it last ran on";
    if (this.hasServed || this.isForkedFrom(timeline)) {
      this.#dispute(`${finding}, and has been used since it was put back`);
      return;
    }
    this.#world.log.warn({}, `${finding}; the node joins as a replacement, and gives up its vote`);
    const blank = { vote: blankVote, generation: 0, incarnations: [] };
    Object.assign(this.#ledger.kept, blank, { suffix: `-${randomId(this.#world.random)}` });
    this.upSince = undefined;
    this.logAtStart = undefined;
    this.#host.renewed();
  }

  refuseFork(): void {
    const cause = 'other nodes, or etcd, were put back to older copies and have gone on from there';
    this.#host.refuse(`this node's data folder has a history that the cluster lacks: ${cause}; ${choose}`);
  }

  /** That node has passed for in sync without events that this folder has, so the cluster would overwrite them. */
  refuseToLose(node: string): void {
    this.#dispute(
      `this node's data folder has events that ${node} lacks, which has passed for in sync on an older copy`,
    );
  }

  /** Whether that log is shorter than this folder has seen it, and the cluster has gone on from it without this one. */
  #wasPassedOver({ inSync }: Topology, { epoch, incarnation, written, peers }: LogEnd): boolean {
    const self = peers.find(({ node }) => node === this.#given.id);
    if (!self || epoch <= this.#ledger.kept.upEpoch || inSync[self.slot]!.includes(self.node)) return false;
    if (!this.#ledger.kept.incarnations.includes(self.incarnation)) return false;
    return this.#isShort(incarnation, written) || this.#isShort(keptBy(incarnation, self.incarnation), self.backedUp);
  }

  #isShort(mark: string, batch: number): boolean {
    return batch < (this.#witnessed.get(mark) ?? 0);
  }

  #dispute(finding: string): void {
    this.#ledger.kept.dispute = `${finding}; nothing in it was overwritten; ${choose}`;
    this.#host.refuse(this.#ledger.kept.dispute);
  }
}

/** The node whose data is in the folder. 0.1.0 let a folder join under several ids, and then `preferred` may be one. */
export function ownerOf(topology: Topology, folder: string, preferred?: string): string | undefined {
  const ids = topology.members.filter((member) => member.folder === folder).map(({ id }) => id);
  if (ids.length <= 1) return ids[0];
  const withCopies = nodesWithCopies(topology);
  const holding = ids.filter((id) => withCopies.has(id));
  const likely = holding.length > 0 ? holding : ids;
  return likely.find((id) => id === preferred) ?? likely[0];
}

function belongsTo(node: string): string {
  return `the data folder belongs to the node "${node}"; start it with --id ${node}, or give a new node an empty folder`;
}
