// Where the other copies of each slot go: to a few peers of its owner, which `copysets.ts` chooses.
import { invariant } from '../base/errors.ts';
import { seededRandom, shuffled } from '../base/random.ts';
import { Copysets, type Group, groupLimits, type Peer } from './copysets.ts';
import type { LoadRow, Plan } from './plan.ts';
import { byId } from './ranking.ts';
import { placeNumbering, type Site } from './sites.ts';

/** By slot: the nodes that should hold its other copies. */
export type Backups = readonly (readonly string[])[];

export interface Placed {
  readonly owners: readonly string[];
  readonly backups: Backups;
}

/** Slots of one owner that had the same backups. */
interface Tally {
  readonly ids: readonly string[];
  size: number;
}

/**
 * Gives each slot `copies - 1` backups, or as many as there are other sites with any capacity. Lists that did not
 * change are the very arrays of `previous`.
 */
export function placeBackups(
  previous: Placed | undefined,
  plan: Plan,
  sites: readonly Site[],
  copies: number,
  seed: number,
): Backups {
  const { rows, backupCount, averageShare } = sizesOf(plan, copies);
  const backups: (readonly string[])[] = plan.owners.map(() => []);
  if (backupCount > 0) {
    const peers = peersOf(rows, sites);
    const copysets = new Copysets(shuffled(peers.values(), seededRandom(seed)), backupCount, averageShare);
    for (const row of rows) {
      const { most } = groupLimits(row.share, averageShare, backupCount);
      // An owner with too many groups starts afresh.
      for (const { ids, size } of (previous && talliesOf(previous, row, most)) ?? []) {
        const staying = ids.flatMap((id) => peers.get(id) ?? []);
        copysets.keep(peers.get(row.id)!, staying, size);
      }
    }
    copysets.settle();
    for (const row of rows) deal(row, peers.get(row.id)!.groups, previous, backups);
  }
  return backups.map((ids, slot) => {
    const before = previous?.backups[slot];
    return before && areSame(before, ids) ? before : ids;
  });
}

/** Whether some owner has more peers than it should, as in a cluster that 0.1.0 placed. */
export function isScattered(plan: Plan, backups: Backups, copies: number): boolean {
  const { rows, backupCount, averageShare } = sizesOf(plan, copies);
  const placed = { owners: plan.owners, backups };
  const most = (row: LoadRow): number => groupLimits(row.share, averageShare, backupCount).most;
  return backupCount > 0 && rows.some((row) => !talliesOf(placed, row, most(row)));
}

function sizesOf(plan: Plan, copies: number): { rows: LoadRow[]; backupCount: number; averageShare: number } {
  const rows = plan.rows.filter(({ capacity }) => capacity > 0).sort(byId);
  const averageShare = plan.owners.length / rows.filter(({ slots }) => slots.length > 0).length;
  return { rows, backupCount: Math.min(copies, rows.length) - 1, averageShare };
}

function peersOf(rows: readonly LoadRow[], sites: readonly Site[]): Map<string, Peer> {
  const siteOf = new Map(sites.map((site) => [site.id, site]));
  const placeOf = placeNumbering();
  const peers = rows.map(({ id, share, slots }): Peer => {
    invariant(siteOf.has(id), 'every planned owner has a site');
    const { host, zone } = placeOf(siteOf.get(id)!);
    return { id, share, host, zone, groups: [], loose: slots.length, backing: [], backed: 0 };
  });
  return new Map(peers.map((peer) => [peer.id, peer]));
}

/** The groups of the slots that the row's node had before, or nothing if they are more than `most`. */
function talliesOf({ owners, backups }: Placed, { id, slots }: LoadRow, most: number): Tally[] | undefined {
  const tallies: Tally[] = [];
  for (const slot of slots) {
    if (owners[slot] !== id) continue;
    const ids = backups[slot]!;
    const tally = tallies.find((it) => areSame(it.ids, ids));
    if (tally) tally.size++;
    else if (tallies.push({ ids, size: 1 }) > most) return undefined;
  }
  return tallies;
}

/** Fills each group with the slots of which its backups hold the most copies already. */
function deal(row: LoadRow, groups: readonly Group[], previous: Placed | undefined, backups: (readonly string[])[]) {
  const hands = groups.map(({ backups, size }) => ({ ids: backups.map(({ id }) => id), room: size }));
  const held = (slot: number, ids: readonly string[]): number => {
    let count = 0;
    for (const id of ids) if (previous?.owners[slot] === id || previous?.backups[slot]?.includes(id)) count++;
    return count;
  };
  // Not in the row's order: slots are given away from its end, and would then all come out of one group.
  const slots = row.slots.toSorted((a, b) => a - b);
  // A slot that comes from another owner may suit several groups, so it chooses last.
  const isOwn = (slot: number): boolean => previous?.owners[slot] === row.id;
  let left = [...slots.filter(isOwn), ...slots.filter((slot) => !isOwn(slot))];
  for (let heldMin = hands[0]?.ids.length ?? 0; heldMin >= 0; heldMin--) {
    left = left.filter((slot) => {
      const hand = hands.find(({ ids, room }) => room > 0 && held(slot, ids) >= heldMin);
      if (!hand) return true;
      hand.room--;
      backups[slot] = hand.ids;
      return false;
    });
  }
  invariant(left.length === 0, "an owner's groups have room for all its slots");
}

function areSame(ids: readonly string[], others: readonly string[]): boolean {
  return ids === others || (ids.length === others.length && ids.every((id) => others.includes(id)));
}
