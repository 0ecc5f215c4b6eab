// Which few peers back each node, and how many of its slots each takes. It deals in counts: `backups.ts` picks the slots.
import { Ranking } from './ranking.ts';
import { crowding, leastCrowding, type Place } from './sites.ts';

/** A node during one placement. */
export interface Peer extends Place {
  readonly id: string;
  /** `slots × capacity / total capacity`. */
  readonly share: number;
  /** The groups of its own slots. One that is emptied stays listed, because its copies are still there to go back to. */
  readonly groups: Group[];
  /** Its own slots that are in no group yet. */
  loose: number;
  /** The other nodes' groups that it backs, and their slots in all. */
  readonly backing: Group[];
  backed: number;
}

/** Slots of one owner that have the same backups. With the owner, those are a copyset. */
export interface Group {
  readonly owner: Peer;
  readonly backups: readonly Peer[];
  size: number;
  /** So many slots need no copying to be in it. */
  kept: number;
}

interface Move {
  readonly from: Group;
  readonly to: Group;
  readonly count: number;
  /** By which moves are compared. */
  readonly merit: number;
}

/** The peers of a node of average capacity. Each costs a record in every batch, and one alone would inherit all. */
const peersUsual = 2;
/** Groups that a node may have beyond its usual number, where capacities or zones do not come out even without. */
const groupsSpare = 1;

// A placement's cost is counted in slots. Its main part is each node's backups² / share, which is least when backups
// follow capacity. Every move lowers the cost, so the search ends and no later epoch undoes it. The other parts:
/** Times each group's size² / its peers' shares, which is least when a failure burdens an owner's peers alike. */
const burdenWeight = 0.4;
/** For each group beyond those of the usual peers, times the average share. */
const groupPrice = 0.05;
/** For each slot that has to be copied. So backups that are within some 5% of each other stay as they are. */
const copyPrice = 0.1;
/** For each slot. Among good choices it favours a copyset that exists, since that adds no way to lose data. */
const copysetBonus = 0.5;

/** The emptiest nodes that are weighed for each choice. */
const candidatesMax = 6;
/** Bounds the time of a search. What is left by then are single slots, and the next change goes on with them. */
const passesMax = 24;
/** A smaller gain is the rounding error of none. */
const gainMin = 1e-6;

/** How many groups an owner starts with, and how many it may have. Larger nodes need more peers, in proportion. */
export function groupLimits(share: number, averageShare: number, backups: number): { usual: number; most: number } {
  const usual = Math.max(1, Math.round((peersUsual / backups) * Math.max(1, share / averageShare)));
  return { usual, most: usual + groupsSpare };
}

/** One search for the groups of all owners. Ties go by the order of the peers. */
export class Copysets {
  readonly #peers: readonly Peer[];
  readonly #backupCount: number;
  readonly #averageShare: number;
  readonly #takers: Ranking<Peer>;
  /** Groups that lack a backup: it has left, or the copies can now lie further apart. */
  readonly #broken: Group[] = [];

  /** There must be more peers than `backupCount`. */
  constructor(peers: readonly Peer[], backupCount: number, averageShare: number) {
    this.#peers = peers;
    this.#backupCount = backupCount;
    this.#averageShare = averageShare;
    // Taken partway through a move, so that a tiny node with no backups does not pass for the one with most room.
    this.#takers = new Ranking(peers, (peer) => (peer.backed + averageShare / 8) / peer.share);
  }

  /** Takes over a group of the last placement, with those of its backups that are still as far apart as can be. */
  keep(owner: Peer, backups: readonly Peer[], size: number): void {
    const copies = [owner];
    while (copies.length <= this.#backupCount) {
      const next = backups.find(this.#fitsBeside(copies));
      if (!next) break;
      copies.push(next);
    }
    owner.loose -= size;
    if (copies.length <= this.#backupCount) this.#broken.push({ owner, backups: copies.slice(1), size, kept: 0 });
    else this.#grow(groupOf(owner, copies.slice(1)), size).kept += size;
  }

  /** Puts every slot in a group, and evens the groups out. */
  settle(): void {
    for (const { owner, backups, size } of this.#broken) {
      if (groupCount(owner) < this.#limits(owner).most) this.#open(owner, backups, size);
      else owner.loose += size;
    }
    this.#openUsual();
    for (const owner of this.#peers) {
      const groups = owner.groups.filter(({ size }) => size > 0);
      for (; owner.loose > 0; owner.loose--) this.#grow(leastBy(groups, (it) => costOfBacking(it.backups, 1))!, 1);
    }
    for (let pass = 0, hasMoved = true; hasMoved && pass < passesMax; pass++) {
      hasMoved = false;
      for (const giver of this.#peers.toSorted((a, b) => loadOf(b) - loadOf(a))) {
        if (this.#make(this.#movesOff(giver))) hasMoved = true;
      }
    }
  }

  /** One group for each owner in turn, largest owners first. Its backups go next, while it has room to back them. */
  #openUsual(): void {
    const lacking = (owner: Peer): number => (owner.loose > 0 ? this.#limits(owner).usual - groupCount(owner) : 0);
    const openNext = (owner: Peer): readonly Peer[] => {
      if (lacking(owner) <= 0) return [];
      const size = Math.ceil(owner.loose / lacking(owner));
      owner.loose -= size;
      return this.#open(owner, [], size);
    };
    let waiting = this.#peers.toSorted((a, b) => b.share - a.share);
    for (; waiting.length > 0; waiting = waiting.filter((owner) => lacking(owner) > 0)) {
      const due = new Set(waiting);
      for (const owner of due) {
        due.delete(owner);
        for (const backup of openNext(owner)) if (due.delete(backup)) openNext(backup);
      }
    }
  }

  /** Adds to the given backups until there are enough. The group is a new one unless there is no other choice. */
  #open(owner: Peer, given: readonly Peer[], size: number): readonly Peer[] {
    let backups = given;
    while (backups.length < this.#backupCount) {
      const fits = this.#fitsBeside([owner, ...backups]);
      const isNew = (peer: Peer): boolean => fits(peer) && !groupOf(owner, [...backups, peer]).size;
      const fresh = this.#candidates(owner, isNew);
      const choices = (fresh.length > 0 ? fresh : this.#candidates(owner, fits)).map((peer) => [...backups, peer]);
      backups = leastBy(choices, (choice) => costOfBacking(choice, size) - bonusOf(owner, choice, size))!;
    }
    this.#grow(groupOf(owner, backups), size);
    for (const backup of backups) {
      const isOverfilled = backup.backed - this.#backupCount * backup.share > size / 2;
      if (isOverfilled) this.#make(this.#movesInReturn(backup, owner, size));
    }
    return backups;
  }

  /** A node that has overfilled a peer with some slots takes as many off it. So a newcomer splices itself in. */
  *#movesInReturn(giver: Peer, taker: Peer, count: number): Iterable<Move | undefined> {
    for (const from of giver.backing) {
      if (!canReplace(from, giver, taker)) continue;
      const isShort = groupCount(from.owner) < this.#limits(from.owner).usual;
      yield this.#weigh(from, replacing(from, giver, taker), isShort ? Math.min(count, from.size) : from.size);
    }
  }

  /** Some or all of a group that the giver backs, to another group of that owner or to a new one. */
  *#movesOff(giver: Peer): Iterable<Move | undefined> {
    for (const from of giver.backing) {
      const { owner } = from;
      const takers = this.#candidates(owner, (taker) => canReplace(from, giver, taker));
      for (const to of [...owner.groups, ...takers.map((taker) => replacing(from, giver, taker))]) {
        if (to.backups.includes(giver)) continue;
        yield this.#weigh(from, to, from.size);
        yield this.#weigh(from, to);
      }
    }
  }

  /** The move, if it lowers the cost. Without a count, it is of as many slots as leave the two groups level. */
  #weigh(from: Group, to: Group, given?: number): Move | undefined {
    // The squares change by curve × count² − 2 × slope × count.
    const burden = burdenWeight / this.#backupCount;
    let [slope, curve] = [0, 0];
    for (const peer of from.backups) {
      const leaves = to.backups.includes(peer) ? 0 : 1;
      slope += (leaves * peer.backed + burden * from.size) / peer.share;
      curve += (leaves + burden) / peer.share;
    }
    for (const peer of to.backups) {
      const enters = from.backups.includes(peer) ? 0 : 1;
      slope -= (enters * peer.backed + burden * to.size) / peer.share;
      curve += (enters + burden) / peer.share;
    }
    const count = given ?? Math.min(from.size, Math.round(slope / curve));
    if (count <= 0) return undefined;
    const before = groupCount(from.owner);
    const after = before + (to.size === 0 ? 1 : 0) - (count === from.size ? 1 : 0);
    if (after > this.#limits(from.owner).most) return undefined;
    const free = peersUsual / this.#backupCount;
    const opened = Math.max(after, free) - Math.max(before, free);
    const prices = groupPrice * this.#averageShare * opened + copyPrice * (copying(from, -count) + copying(to, count));
    const gain = count * (2 * slope - curve * count) - prices * this.#backupCount;
    return gain > gainMin ? { from, to, count, merit: gain + bonusOf(to.owner, to.backups, count) } : undefined;
  }

  /** Makes the best of the moves, if there is any. */
  #make(moves: Iterable<Move | undefined>): boolean {
    const best = leastBy(moves, (move) => -(move?.merit ?? 0));
    if (!best) return false;
    this.#grow(best.from, -best.count);
    this.#grow(best.to, best.count);
    return true;
  }

  #grow(group: Group, count: number): Group {
    if (!group.owner.groups.includes(group)) group.owner.groups.push(group);
    for (const peer of group.backups) {
      if (group.size === 0) peer.backing.push(group);
      if (group.size + count === 0) peer.backing.splice(peer.backing.indexOf(group), 1);
      peer.backed += count;
      this.#takers.update(peer);
    }
    group.size += count;
    return group;
  }

  /** Of the nodes that fit: the emptiest few, and those that share a copyset with the owner. */
  #candidates(owner: Peer, fits: (peer: Peer) => boolean): Peer[] {
    const found: Peer[] = [];
    for (const peer of this.#takers.items) {
      if (found.length === candidatesMax) break;
      if (fits(peer)) found.push(peer);
    }
    for (const group of owner.backing) {
      for (const peer of [group.owner, ...group.backups]) if (fits(peer) && !found.includes(peer)) found.push(peer);
    }
    return found;
  }

  #fitsBeside(copies: readonly Peer[]): (peer: Peer) => boolean {
    const least = leastCrowding(this.#peers, copies);
    return (peer) => crowding(peer, copies) <= least;
  }

  #limits(owner: Peer): ReturnType<typeof groupLimits> {
    return groupLimits(owner.share, this.#averageShare, this.#backupCount);
  }
}

/** The owner's group with these backups, or an empty one that it does not list yet. */
function groupOf(owner: Peer, backups: readonly Peer[]): Group {
  const known = owner.groups.find((group) => group.backups.every((peer) => backups.includes(peer)));
  return known ?? { owner, backups, size: 0, kept: 0 };
}

function replacing({ owner, backups }: Group, giver: Peer, taker: Peer): Group {
  return groupOf(owner, backups.with(backups.indexOf(giver), taker));
}

/** Whether the copies would lie no closer together. */
function canReplace({ owner, backups }: Group, giver: Peer, taker: Peer): boolean {
  const copies = [owner, ...backups];
  return taker !== giver && crowding(taker, copies, giver) <= crowding(giver, copies, giver);
}

function groupCount({ groups }: Peer): number {
  return groups.reduce((count, { size }) => count + Math.sign(size), 0);
}

function loadOf({ backed, share }: Peer): number {
  return backed / share;
}

function costOfBacking(backups: readonly Peer[], count: number): number {
  return backups.reduce((cost, { backed, share }) => cost + (count * (2 * backed + count)) / share, 0);
}

/** How many more slots have to be copied if the group grows by so many. */
function copying({ size, kept }: Group, count: number): number {
  return Math.max(0, size + count - kept) - Math.max(0, size - kept);
}

function bonusOf(owner: Peer, backups: readonly Peer[], count: number): number {
  const hasAll = (group: Group): boolean =>
    backups.every((peer) => peer === group.owner || group.backups.includes(peer));
  return owner.backing.some(hasAll) ? copysetBonus * count : 0;
}

/** The first of equals. */
function leastBy<Item>(items: Iterable<Item>, score: (item: Item) => number): Item | undefined {
  let best: Item | undefined;
  let least = Number.POSITIVE_INFINITY;
  for (const item of items) {
    const found = score(item);
    if (found < least) [best, least] = [item, found];
  }
  return best;
}
