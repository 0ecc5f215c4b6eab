import { forgetCommand } from '../../client/forget-command.ts';
import type { ClusterStatus, HotKey, NodeRecord, NodeStatus } from '../../client/status.ts';
import { isHealthy, type MembershipStatus } from '../../topology/health.ts';
import { releasesOf } from '../../topology/releases.ts';
import {
  isAlive,
  isUnderReplicated,
  type Member,
  memberOf,
  type NodeId,
  type Topology,
  wantedCopies,
} from '../../topology/topology.ts';
import { majorityOf } from '../../topology/voters.ts';
import type { FeedStatus, Holdup } from '../../wire/event-time.ts';
import { notesOnIndexes } from './index-notes.ts';

const keysShown = 10;
/** A key is too hot above the first part of a node's time if that is well over a fair share, and always above the second. */
const tooHotBusy = { least: 0.25, always: 0.75 };
const overFairShare = 1.2;
/** A running feed that has held windows back for less is not worth a note. */
const heldNotedMs = 10_000;

/** The cluster as one node sees it. `records` are those of the nodes that answered. */
export function statusOf(
  topology: Topology,
  membership: MembershipStatus,
  records: readonly NodeRecord[],
): ClusterStatus {
  const owned = countBy(topology.owners);
  const copied = countBy(topology.inSync.flat());
  const shares = new Map(topology.plan.rows.map(({ id, share }) => [id, share]));
  const recordById = new Map(records.map((record) => [record.id, record]));
  const nodes = topology.members.map(({ id, address, state, capacity, zone, disk = 'ok' }): NodeStatus => {
    const {
      kind: _kind,
      backlogs: _,
      hotKeys: __,
      feeds: ___,
      holdups: ____,
      indexes: _____,
      ...figures
    } = recordById.get(id) ?? {};
    return {
      id,
      address,
      state,
      capacity,
      share: shares.get(id) ?? 0,
      slots: owned.get(id) ?? 0,
      copies: copied.get(id) ?? 0,
      zone,
      voter: membership.voters.includes(id),
      silent: state !== 'down' && !recordById.has(id),
      // A node's own word is newer, and gets through when too many disks hang for a mark to be agreed.
      disk: state === 'down' && disk === 'slow' ? 'ok' : disk,
      ...figures,
    };
  });
  const hotKeys = hotKeysOf(records);
  const total = (figure: 'backlog' | 'timers' | 'deadLetters'): number =>
    records.reduce((sum, record) => sum + record[figure], 0);
  const [feeds, holdups] = [records.flatMap((it) => it.feeds), records.flatMap((it) => it.holdups)];
  const releases = releasesOf(topology)?.history ?? [];
  return {
    cluster: topology.cluster,
    epoch: topology.epoch,
    keeper: membership.keeper ?? null,
    slots: topology.settings.slots,
    settings: topology.settings,
    releases,
    version: releases[0]?.version ?? null,
    healthy: isHealthy(topology, membership) && records.every(({ disk }) => disk === 'ok'),
    notes: [
      ...nodes.flatMap((node) => notesOnDisk(node, memberOf(topology, node.id)!)),
      ...notesOnHealth(topology, membership),
      ...notesOnRisks(topology, membership),
      ...notesOnWork(nodes, hotKeys),
      ...notesOnTime(feeds, holdups),
      ...notesOnIndexes(records.flatMap(({ indexes }) => indexes)),
    ],
    nodes: nodes.sort((a, b) => a.id.localeCompare(b.id, 'en', { numeric: true })),
    hotKeys,
    backlog: total('backlog'),
    backlogs: records
      .flatMap(({ backlogs }) => backlogs)
      .sort((a, b) => b.events - a.events)
      .slice(0, keysShown),
    feeds,
    holdups,
    timers: total('timers'),
    deadLetters: total('deadLetters'),
  };
}

function hotKeysOf(records: readonly NodeRecord[]): HotKey[] {
  const holders = records.filter(({ capacity }) => capacity > 0);
  const fair = holders.reduce((sum, { busy }) => sum + busy, 0) / holders.length;
  const limit = Math.min(tooHotBusy.always, Math.max(tooHotBusy.least, overFairShare * fair));
  return records
    .flatMap(({ id, hotKeys }) => hotKeys.map((key) => ({ ...key, node: id, tooHot: key.busy > limit })))
    .sort((a, b) => b.busy - a.busy)
    .slice(0, keysShown);
}

function notesOnDisk({ id, state, disk, syncMs }: NodeStatus, { disk: agreed = 'ok' }: Member): string[] {
  if (disk === 'ok')
    return agreed === 'ok' || state === 'down' ? [] : [`the disk of ${id} was ${agreed}, and has only just recovered`];
  if (state === 'down')
    return [`${id} is down because its disk hung; if it still runs, it returns once the disk answers`];
  const pace = syncMs ? `, at about ${syncMs} ms a sync` : '';
  return [`the disk of ${id} ${disk === 'hung' ? 'hangs' : `is slow${pace}`}; keys with a copy there wait for it`];
}

function notesOnWork(nodes: readonly NodeStatus[], hotKeys: readonly HotKey[]): string[] {
  const notes = hotKeys
    .filter(({ tooHot }) => tooHot)
    .map(({ key, node, busy }) => {
      const cause = `it takes ${Math.round(100 * busy)}% of the time of ${node}`;
      return `the key ${JSON.stringify(key)} is too hot for one node: ${cause}; split it into several keys`;
    });
  for (const { id, clockSkewMs } of nodes) {
    if (!clockSkewMs) continue;
    const skew = `${Math.round(Math.abs(clockSkewMs) / 1000)} s ${clockSkewMs > 0 ? 'ahead of' : 'behind'}`;
    notes.push(`the clock of ${id} is ${skew} the cluster's, so the node goes by the cluster's; set it right`);
  }
  const silent = nodes.filter((node) => node.silent).map(({ id }) => id);
  if (silent.length === 0) return notes;
  const named = silent.slice(0, keysShown).join(', ') + (silent.length > keysShown ? ' and others' : '');
  return [...notes, `${named} gave no figures in time and may be busy; the totals are without them`];
}

function notesOnTime(feeds: readonly FeedStatus[], holdups: readonly Holdup[]): string[] {
  const named = (units: readonly string[]): string => units.map((unit) => `"${unit}"`).join(', ');
  const holding = feeds
    .filter(({ state, heldMs }) => heldMs > (state === 'down' ? 0 : heldNotedMs))
    .slice(0, keysShown);
  return [
    ...holding.map(({ name, state, time, units, isLasting }) => {
      const remedy = state === 'down' && isLasting ? `; start it, or run: ${forgetCommand(name)}` : '';
      return `the feed ${JSON.stringify(name)} is ${state}, and holds ${named(units)} at ${new Date(time).toISOString()}${remedy}`;
    }),
    ...holdups.map(
      ({ event, units, heldMs }) =>
        `"${event}" events have been under way for ${Math.round(heldMs / 1000)} s, and hold ${named(units)} open`,
    ),
  ];
}

function olderCopyOn(down: readonly NodeId[]): string {
  return `${down.join(' and ')}, which may have an older copy of them; start it, or run: slotmesh leave ${down[0]} --force`;
}

/** A sentence for each way, disks apart, in which `isHealthy` can be false. */
export function notesOnHealth(topology: Topology, membership: MembershipStatus): string[] {
  const { keeper, waitingFor } = membership;
  const { owners, inSync, stranded, salvaged = [], plan, settings } = topology;
  const notes = waitingFor
    ? [`there is no keeper; waiting for ${waitingFor}`]
    : keeper
      ? []
      : ['there is no keeper yet'];
  const alive = new Set(topology.members.filter(isAlive).map(({ id }) => id));
  const awaited = countBy(
    inSync
      .filter((copies) => copies.length > 0 && !copies.some((id) => alive.has(id)))
      .map((copies) => copies.toSorted().join(' or ')),
  );
  for (const [nodes, slots] of awaited) notes.push(`${slots} slots are waiting for ${nodes}, which has their data`);
  const down = topology.members.filter((member) => !isAlive(member)).map(({ id }) => id);
  for (const { node, slots, isGivenUp } of stranded) {
    const cause = isGivenUp
      ? olderCopyOn(down)
      : `the data that ${node} had before its folder was emptied, damaged or replaced by an older copy; ` +
        `put it back, or run: slotmesh leave ${node} --force --accept-loss`;
    notes.push(`${slots.length} slots are waiting for ${cause}`);
  }
  const unseen = salvaged.map((slot) => inSync[slot]!.filter((id) => !alive.has(id))).filter((ids) => ids.length > 0);
  if (unseen.length > 0)
    notes.push(`${unseen.length} slots are waiting for ${olderCopyOn([...new Set(unseen.flat())])}`);
  const unserved = owners.filter((owner) => !alive.has(owner)).length;
  if (unserved > 0 && plan.owners[0] && awaited.size + stranded.length === 0)
    notes.push(`${unserved} slots are waiting for a new owner`);
  const quiet = new Set(topology.quiet.flatMap(({ slots }) => slots)).size;
  if (topology.quiet.length > 0)
    notes.push(`${quiet} slots are paused until the lease of their last owner has run out`);
  for (const { id, state } of topology.members) {
    if (state === 'leaving') notes.push(`${id} is leaving`);
    if (state === 'quiet') notes.push(`${id} has only just joined, and does not serve yet`);
  }
  const served = [...owners.keys()].filter((slot) => alive.has(owners[slot]!));
  const moving = served.filter((slot) => owners[slot] !== plan.owners[slot]).length;
  const thin = served.filter((slot) => isUnderReplicated(topology, slot)).length;
  const astray = served.filter((slot) => {
    const [copies, wanted] = [inSync[slot]!, wantedCopies(topology, slot)];
    const isOff = copies.length > wanted.length || wanted.some((id) => !alive.has(id) || !copies.includes(id));
    return isOff && owners[slot] === plan.owners[slot] && !isUnderReplicated(topology, slot);
  }).length;
  const paused = served.filter((slot) => inSync[slot]!.length < settings.minCopies).length;
  if (moving > 0) notes.push(`${moving} slots are not yet where the plan wants them`);
  if (thin > 0) notes.push(`${thin} slots have fewer copies than they should`);
  if (astray > 0) notes.push(`${astray} slots have a copy that is not yet where the plan wants it`);
  if (paused > 0)
    notes.push(
      `${paused} slots have fewer than ${settings.minCopies} copies, and their owners acknowledge nothing meanwhile`,
    );
  if (!plan.owners[0]) notes.push('no node has any capacity, so no slot is served');
  return [...notes, ...notesOnVoters(topology, membership)];
}

function notesOnVoters({ members, voters }: Topology, { votersInPlace }: MembershipStatus): string[] {
  if (votersInPlace) return [];
  const away = voters.filter(({ folder }) => !members.some((member) => member.folder === folder && isAlive(member)));
  if (away.length === 0) return ['the set of voters is being changed'];
  const [names, live] = [away.map(({ id }) => id).join(' and '), voters.length - away.length];
  const risk = live === majorityOf(voters) ? ', so the loss of one more would stop the cluster' : '';
  const [is, it] = away.length > 1 ? ['are', 'them'] : ['is', 'it'];
  return [`${names} ${is} down, which leaves ${live} of ${voters.length} voters${risk}; start ${it}, or add a node`];
}

/** These may hold of a healthy cluster too. */
function notesOnRisks(topology: Topology, { voters }: MembershipStatus): string[] {
  const notes = topology.members
    .filter(({ lacksApp, capacity }) => lacksApp && capacity > 0)
    .map(({ id }) => `${id} was started without the APP that the others run, so it takes no slots`);
  if (voters.length > 0 && voters.length < 3 && memberOf(topology, voters[0]!)) {
    notes.push(`with fewer than three voters the cluster survives a leave but not the crash of ${voters.join(' or ')}`);
  }
  return notes;
}

function countBy(ids: readonly NodeId[]): Map<NodeId, number> {
  const counts = new Map<NodeId, number>();
  for (const id of ids) counts.set(id, (counts.get(id) ?? 0) + 1);
  return counts;
}
