// How members come and go, and how the plan follows them.
import { hashText } from '../base/hash.ts';
import { type Backups, isScattered, placeBackups } from '../placement/backups.ts';
import { found, leave, type Plan, resize } from '../placement/plan.ts';
import type { Join } from './change.ts';
import { withLogEnd } from './log-ends.ts';
import { releasesOf } from './releases.ts';
import { dropCopies, fillVacancies, restoreCopies, salvage, slotsWhere } from './slot-owners.ts';
import {
  type Identity,
  isAlive,
  isHolder,
  type Member,
  memberOf,
  paceOf,
  type Settings,
  type Topology,
  type Voter,
} from './topology.ts';

/** Removed folders that are remembered. Enough for any removed node that is still running to be told. */
const removedMax = 256;

/** The first topology. Its first member is its keeper. */
export function foundTopology(
  cluster: string,
  settings: Settings,
  founders: readonly Identity[],
  voters: readonly Voter[] = [],
): Topology {
  const members = notingApps(
    founders.map((identity): Member => ({ ...newMember(identity), state: 'up', hasFounded: true })),
  );
  const holders = members.filter(isHolder);
  const plan = found(settings.slots, holders, hashText(cluster));
  const backups = placeBackups(undefined, plan, holders, settings.copies, hashText(cluster));
  return {
    cluster,
    epoch: 1,
    settings,
    members,
    plan,
    backups,
    owners: plan.owners,
    inSync: plan.owners.map((owner, slot) => (owner ? [owner, ...backups[slot]!] : [])),
    quiet: [],
    stranded: [],
    births: plan.owners.map(() => 1),
    rewoundAt: 0,
    tenures: [],
    keeper: members[0]!.id,
    voters,
    pace: paceOf(members),
    values: new Map(),
    removed: [],
    commands: [],
  };
}

export function admit(topology: Topology, { identity, replaces, log }: Join): Topology | undefined {
  const before = memberOf(topology, identity.id);
  if (before?.incarnation !== replaces || replaces === identity.incarnation) return undefined;
  if (topology.removed.includes(identity.folder)) return undefined;
  const isRestart = before?.folder === identity.folder;
  if (before && !isRestart && isAlive(before)) return undefined;

  // A folder is locked, so its earlier incarnation has stopped serving.
  let next = isRestart ? markStopped(topology, before) : topology;
  if (before) next = before.copy === identity.copy ? withLogEnd(next, before, log) : dropCopies(next, before);

  const departing = isRestart && before.departing;
  const member: Member = {
    ...newMember(identity),
    capacity: before?.declaredCapacity === identity.capacity ? before.capacity : identity.capacity,
    state: departing ? 'leaving' : next.members.some(isAlive) ? 'quiet' : 'up',
    departing,
  };
  const members = before ? withMember(next, member).members : [...next.members, member];
  const voters = next.voters.map((voter) => (voter.folder === member.folder ? voterOf(member) : voter));
  next = { ...next, members, voters, pace: Math.max(next.pace, paceOf(members)) };
  const hasMoved = before !== undefined && (before.host !== member.host || before.zone !== member.zone);
  return replan(restoreCopies(next, member), hasMoved);
}

/**
 * The incarnation may still hold a lease, so whoever gets its slots must wait. After a crash a backup waits only for
 * the read lease that it has given (`replication/read-lease.ts`).
 */
export function markDown(topology: Topology, member: Member, hasCrashed: boolean): Topology {
  const next = fillVacancies(withMember(topology, { ...member, state: 'down' }));
  const isFenced = (slot: number): boolean =>
    hasCrashed && next.owners[slot] !== member.id && topology.inSync[slot]!.includes(next.owners[slot]!);
  const slots = slotsWhere(topology.owners, (owner) => owner === member.id).filter((slot) => !isFenced(slot));
  return slots.length > 0 ? { ...next, quiet: [...next.quiet, { incarnation: member.incarnation, slots }] } : next;
}

export function markStopped(topology: Topology, member: Member): Topology {
  return fillVacancies(withMember(lift(topology, member.incarnation) ?? topology, { ...member, state: 'down' }));
}

export function lift(topology: Topology, incarnation: string): Topology | undefined {
  const quiet = topology.quiet.filter((mark) => mark.incarnation !== incarnation);
  return quiet.length < topology.quiet.length ? { ...topology, quiet } : undefined;
}

/** The member must be in no in-sync set. */
export function unlist(topology: Topology, member: Member): Topology {
  const members = topology.members.filter(({ id }) => id !== member.id);
  // 0.1.0 let a folder join again under a second id.
  const isBanned = member.departing && !members.some(({ folder }) => folder === member.folder);
  const removed = isBanned ? [...topology.removed, member.folder].slice(-removedMax) : topology.removed;
  return replan({ ...topology, members, removed });
}

/** Steps the plan to the members as they are now. */
export function replan(given: Topology, haveSitesMoved = false): Topology {
  const topology = { ...given, members: notingApps(given.members, releasesOf(given) !== undefined) };
  const seed = seedOf(topology);
  const holders = topology.members.filter(isHolder);
  const staying = new Set(holders.map(({ id }) => id));
  const planned = new Map(topology.plan.rows.map(({ id, capacity }) => [id, capacity]));
  const leavers = [...planned.keys()].filter((id) => !staying.has(id));
  let plan = leave(topology.plan, leavers, seed);
  for (const { id, capacity } of holders) if (planned.get(id) !== capacity) plan = resize(plan, id, capacity, seed);
  return fillVacancies(salvage(plan !== topology.plan || haveSitesMoved ? withPlan(topology, plan) : topology));
}

export function withPlan(topology: Topology, plan: Plan): Topology {
  const previous = { owners: topology.plan.owners, backups: topology.backups };
  const holders = topology.members.filter(isHolder);
  const backups = placeBackups(previous, plan, holders, topology.settings.copies, seedOf(topology));
  return { ...topology, plan, backups };
}

/** The keeper asks at every tick, and the answer takes a look at every slot. */
const scattered = new WeakMap<Backups, boolean>();

export function hasScatteredBackups({ plan, backups, settings }: Topology): boolean {
  if (!scattered.has(backups)) scattered.set(backups, isScattered(plan, backups, settings.copies));
  return scattered.get(backups)!;
}

export function withMember(topology: Topology, member: Member): Topology {
  return { ...topology, members: topology.members.map((other) => (other.id === member.id ? member : other)) };
}

export function voterOf({ id, folder, address }: Voter): Voter {
  return { id, folder, address };
}

function newMember(identity: Identity): Member {
  const standing = { state: 'quiet', departing: false, arranged: 0, retired: false, lacksApp: false } as const;
  return { ...identity, ...standing, declaredCapacity: identity.capacity };
}

function notingApps(members: readonly Member[], runsDeployedCode = false): Member[] {
  const needsApp = !runsDeployedCode && members.some(({ hasOwnApp, capacity }) => hasOwnApp && capacity > 0);
  return members.map((member) => ({ ...member, lacksApp: needsApp && member.hasOwnApp === false }));
}

function seedOf({ cluster, epoch }: Topology): number {
  return hashText(`${cluster} ${epoch}`);
}
