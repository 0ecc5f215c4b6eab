import type { Change, Incarnation } from './change.ts';
import { applyCommand } from './commands.ts';
import {
  admit,
  hasScatteredBackups,
  lift,
  markDown,
  markStopped,
  replan,
  unlist,
  withMember,
  withPlan,
} from './members.ts';
import { applyEdits } from './slot-owners.ts';
import { withTenure } from './timeline.ts';
import { isAlive, liveMember, type Member, memberOf, nodesWithCopies, paceOf, type Topology } from './topology.ts';

/** Commands whose ids are remembered: far more than are agreed while one is being sent again. */
const commandsMax = 128;

/**
 * The topology after the change, one epoch on. Tables that the change leaves alone are the same arrays.
 * A change that does not fit, being stale or a repeat, returns the topology itself. A refused command throws.
 */
export function apply(topology: Topology, change: Change): Topology {
  return step({ ...topology, epoch: topology.epoch + 1 }, change) ?? topology;
}

function step(topology: Topology, change: Change): Topology | undefined {
  switch (change.kind) {
    case 'join':
      return admit(topology, change);
    case 'arrange': {
      const owner = liveMember(topology, change.node, change.incarnation);
      if (!owner || change.number <= owner.arranged) return undefined;
      return applyEdits(withMember(topology, { ...owner, arranged: change.number }), change);
    }
    case 'up': {
      const member = listed(topology, change);
      return member?.state === 'quiet' ? withMember(topology, { ...member, state: 'up' }) : undefined;
    }
    case 'leaving': {
      const member = liveMember(topology, change.node, change.incarnation);
      const hasHandlers = change.hasHandlers === true && member?.hasHandlers !== false;
      const isNews = member && (member.state !== 'leaving' || hasHandlers !== (member.hasHandlers ?? false));
      return isNews ? withMember(topology, { ...member, state: 'leaving', hasHandlers }) : undefined;
    }
    case 'disk': {
      const member = liveMember(topology, change.node, change.incarnation);
      const isNews = member && (member.disk ?? 'ok') !== change.condition;
      return isNews ? withMember(topology, { ...member, disk: change.condition }) : undefined;
    }
    case 'down':
    case 'crash': {
      const member = liveMember(topology, change.node, change.incarnation);
      return member && markDown(topology, member, change.kind === 'crash');
    }
    case 'stop': {
      const member = liveMember(topology, change.node, change.incarnation);
      return member ? releaseVote(markStopped(topology, member), member) : lift(topology, change.incarnation);
    }
    case 'lift':
      return lift(topology, change.incarnation);
    case 'retire':
      return retire(topology, change.incarnations);
    case 'remove': {
      const member = listed(topology, change);
      const isSpent = member && (member.departing || member.retired) && !nodesWithCopies(topology).has(member.id);
      return isSpent ? unlist(topology, member) : undefined;
    }
    case 'command': {
      if (topology.commands.includes(change.id)) return undefined;
      const commands = [...topology.commands, change.id].slice(-commandsMax);
      return applyCommand({ ...topology, commands }, change.command);
    }
    case 'keeper':
      return { ...topology, keeper: change.node, tenures: withTenure(topology, change.tenure) };
    case 'voters':
      return { ...topology, voters: change.voters };
    case 'gather':
      return hasScatteredBackups(topology) ? withPlan(topology, topology.plan) : undefined;
    case 'quicken':
      return { ...topology, pace: paceOf(topology.members) };
  }
}

function retire(topology: Topology, incarnations: readonly Incarnation[]): Topology | undefined {
  const due = new Set(
    incarnations
      .map((incarnation) => listed(topology, incarnation))
      .filter((one) => one && !isAlive(one) && !one.retired),
  );
  if (due.size === 0) return undefined;
  const members = topology.members.map((member) => (due.has(member) ? { ...member, retired: true } : member));
  return replan({ ...topology, members });
}

/** Of two voters neither can be missed, so one that stops in good order leaves the vote to the other. */
function releaseVote(topology: Topology, stopped: Member): Topology {
  const others = topology.voters.filter(({ folder }) => folder !== stopped.folder);
  const isPair = topology.voters.length === 2 && others.length === 1;
  const canCarryOn = topology.members.some((member) => member.folder === others[0]?.folder && isAlive(member));
  return isPair && canCarryOn ? { ...topology, voters: others } : topology;
}

function listed(topology: Topology, { node, incarnation }: Incarnation): Member | undefined {
  const member = memberOf(topology, node);
  return member?.incarnation === incarnation ? member : undefined;
}
