import type { Plan } from '../placement/plan.ts';
import type { LogEnd } from './log-ends.ts';
import type { Timeline } from './timeline.ts';

export type NodeId = string;

/** Chosen at founding and the same on every node. */
export interface Settings {
  readonly slots: number;
  readonly copies: number;
  readonly minCopies: number;
  readonly lookupHops: number;
  readonly durability: 'disk' | 'memory';
}

/** The settings, and where the topology is kept. Unlike a setting, that must be given to every node. */
export interface Terms extends Partial<Settings> {
  /** The key prefix, if it is kept in etcd. */
  readonly etcd?: string | undefined;
}

export type MemberState = 'quiet' | 'up' | 'leaving' | 'down';

/** `slow`: its syncs take 150 ms or more. `hung`: a call to it has lately taken over a second. */
export type DiskCondition = 'ok' | 'slow' | 'hung';

/** What a node says of itself when it joins. */
export interface Identity {
  readonly id: NodeId;
  /** Random, and new with each incarnation of the node: each start, and each return after it was declared down. */
  readonly incarnation: string;
  /** Random, and kept in the data folder. Voters are known by it. */
  readonly folder: string;
  /** Random, and kept with the slots' data. It changes when that data is lost, so a wiped node is not in sync. */
  readonly copy: string;
  readonly address: string;
  /** The machine's name. Copies go to different zones, else different hosts, where there are any. */
  readonly host: string;
  readonly zone: string;
  readonly capacity: number;
  /** Counts the folder's incarnations. This field and those below are missing from a member that 0.1.0 admitted. */
  readonly generation?: number | undefined;
  /** It has no `--join`, so with an empty folder it would found a cluster unless this one calls it first. */
  readonly isFounder?: boolean | undefined;
  /** It was given an APP, so a cluster that runs deployed code refuses it. */
  readonly hasOwnApp?: boolean | undefined;
  /** Of its whole machine, which the members with the same `host` share. */
  readonly cores?: number | undefined;
}

/** The incarnation in which a folder was last admitted. A copy of the folder from before then does not know of it. */
export type Admission = Pick<Identity, 'id' | 'folder' | 'incarnation' | 'generation'>;

export interface Member extends Identity {
  readonly state: MemberState;
  /** It is to be removed for good, once it holds nothing. */
  readonly departing: boolean;
  /** The number of the last `arrange` of this incarnation that was agreed. */
  readonly arranged: number;
  /** It stayed down past the grace period, so it is out of the plan until it returns. */
  readonly retired: boolean;
  /** The capacity that it joined with. An operator's `capacity` outlasts restarts while this stays the same. */
  readonly declaredCapacity: number;
  /** Others run their own APP and it has none, so it is out of the plan. */
  readonly lacksApp: boolean;
  /** What this incarnation last said of its disk, if it has had cause to. */
  readonly disk?: DiskCondition;
  /** It is stopping, and still has async handlers to finish. */
  readonly hasHandlers?: boolean;
  /** This incarnation is one of those that founded the cluster. */
  readonly hasFounded?: boolean;
}

/** One of the nodes whose majority keeps the topology. */
export type Voter = Pick<Identity, 'id' | 'folder' | 'address'>;

/** Slots that their new owners must not serve yet, because this incarnation of their old owner may still hold a lease. */
export interface Quiet {
  readonly incarnation: string;
  readonly slots: readonly number[];
}

/** Slots whose last in-sync copy is not in the cluster. They wait for it, or for the operator to accept the loss. */
export interface Stranded {
  readonly node: NodeId;
  readonly copy: string;
  readonly slots: readonly number[];
  /** Of the folder that has the copy. */
  readonly admission?: Admission | undefined;
  /** The operator has given the copy up. The slots now wait only for members that are down and may have an older one. */
  readonly isGivenUp?: boolean | undefined;
}

/** The one agreed record. It is never changed in place: `apply` returns the next one. */
export interface Topology extends Timeline {
  readonly cluster: string;
  readonly epoch: number;
  readonly settings: Settings & Terms;
  readonly members: readonly Member[];
  /** Where each slot should be: the slot table and the load table. */
  readonly plan: Plan;
  /** By slot: the nodes that should hold its other copies. */
  readonly backups: readonly (readonly NodeId[])[];
  /** By slot: who owns it now. A `down` member while no in-sync copy is alive, and `''` while it is stranded. */
  readonly owners: readonly NodeId[];
  /**
   * By slot: the nodes, its owner among them, that hold all that was acknowledged. Empty only while stranded. After
   * an accepted loss it is every node, until the owner has found the one whose copy has the most.
   */
  readonly inSync: readonly (readonly NodeId[])[];
  readonly quiet: readonly Quiet[];
  readonly stranded: readonly Stranded[];
  /** Slots whose copies have not all been compared since an accepted loss. Any one of them may be the best. */
  readonly salvaged?: readonly number[];
  /** Of nodes that have restarted. */
  readonly logEnds?: readonly LogEnd[];
  /** By slot: the epoch at which it last started empty. Whatever a node kept of it from before then is void. */
  readonly births: readonly number[];
  /** The last epoch at which some slot lost acknowledged events, by starting empty or from an older copy; else 0. */
  readonly rewoundAt: number;
  /** The node that took the keeper's role last. It may have died since. */
  readonly keeper: NodeId;
  /** Empty where the topology is kept outside the cluster. */
  readonly voters: readonly Voter[];
  /** No lease that still runs was granted at a slower pace than this. See `paceOf`. */
  readonly pace: number;
  /** Small agreed values, changed by `set`. */
  readonly values: ReadonlyMap<string, unknown>;
  /** The data folders of the latest members that were removed for good. */
  readonly removed: readonly string[];
  /** The ids of the latest commands, so that one which is sent again counts once. */
  readonly commands: readonly string[];
}

/** One step that an owner asks for on its own slots. Slots where it does not fit are passed over. */
export interface Edit {
  /**
   * - `admit`: the node, which must be alive in this incarnation, joins the in-sync set.
   * - `expel`: the node, which must not be the owner, leaves it.
   * - `switch`: the node, which must be in sync and `mayInherit` in this incarnation, becomes the owner.
   * - `settle`: the node, which is the owner itself, has found the copies of a salvaged slot equal.
   */
  readonly kind: 'admit' | 'expel' | 'switch' | 'settle';
  readonly node: NodeId;
  readonly incarnation: string;
  readonly slots: readonly number[];
}

/** An owner's request. It counts only from a live incarnation, and only if `number` is above its `arranged`. */
export interface Arrange {
  readonly kind: 'arrange';
  readonly node: NodeId;
  readonly incarnation: string;
  readonly number: number;
  readonly edits: readonly Edit[];
}

export function memberOf(topology: Topology, id: NodeId): Member | undefined {
  return topology.members.find((member) => member.id === id);
}

export function admissionOf({ id, folder, incarnation, generation }: Identity): Admission {
  return { id, folder, incarnation, generation };
}

/** The latest that the topology knows of the folder. */
export function lastAdmission({ members, stranded }: Topology, folder: string): Admission | undefined {
  const member = members.findLast((it) => it.folder === folder);
  return member ? admissionOf(member) : stranded.findLast((it) => it.admission?.folder === folder)?.admission;
}

/** The nodes that should hold the slot, its planned owner first. Empty while no member has any capacity. */
export function wantedCopies(topology: Topology, slot: number): NodeId[] {
  const owner = topology.plan.owners[slot];
  return owner ? [owner, ...topology.backups[slot]!] : [];
}

/** An owner asks about each of its slots, and thousands can be salvaged at once. */
const salvagedSets = new WeakMap<readonly number[], ReadonlySet<number>>();

export function isSalvaged({ salvaged }: Topology, slot: number): boolean {
  if (!salvaged?.length) return false;
  if (!salvagedSets.has(salvaged)) salvagedSets.set(salvaged, new Set(salvaged));
  return salvagedSets.get(salvaged)!.has(slot);
}

/** Whether the slot has fewer copies than it should. */
export function isUnderReplicated(topology: Topology, slot: number): boolean {
  return topology.inSync[slot]!.length < wantedCopies(topology, slot).length;
}

/** The member, if this incarnation of it has joined and has not been declared down. */
export function liveMember(topology: Topology, id: NodeId, incarnation: string): Member | undefined {
  const member = memberOf(topology, id);
  return member?.incarnation === incarnation && isAlive(member) ? member : undefined;
}

export function isAlive(member: Member): boolean {
  return member.state !== 'down';
}

/** Whether a slot may be switched to it. A departing node stays until it is rid of its slots, and may hold the most. */
export function mayInherit(member: Member): boolean {
  return member.state === 'up' || (member.departing && isAlive(member));
}

/** Whether the plan should give it slots. */
export function isHolder(member: Member): boolean {
  return member.capacity > 0 && !member.departing && !member.retired && !member.lacksApp;
}

/** The nodes that are in some in-sync set, or that a stranded slot waits for. */
export function nodesWithCopies(topology: Topology): Set<NodeId> {
  const nodes = new Set(topology.stranded.filter(({ isGivenUp }) => !isGivenUp).map(({ node }) => node));
  for (const copies of topology.inSync) for (const node of copies) nodes.add(node);
  return nodes;
}

/** Membership's periods grow by their base length for each further lot of this many members. */
const membersPerPace = 200;

/** And for each further lot of this many that take turns on one core, where a thread may wait its turn for tenths of a second. */
const membersPerCore = 8;

/** Members are never changed in place, and the pace is asked for with every renewal. */
const paces = new WeakMap<readonly unknown[], number>();

/** The factor by which membership's periods are lengthened: the keeper's load stays bounded, and a wait for the CPU is no failure. */
export function paceOf(members: readonly Pick<Identity, 'host' | 'cores'>[]): number {
  if (!paces.has(members)) {
    const perCore = new Map<string, number>();
    for (const { host, cores } of members) if (cores) perCore.set(host, (perCore.get(host) ?? 0) + 1 / cores);
    const crowd = Math.round(Math.max(0, ...perCore.values()));
    paces.set(members, Math.ceil(Math.max(1, members.length / membersPerPace, crowd / membersPerCore)));
  }
  return paces.get(members)!;
}
