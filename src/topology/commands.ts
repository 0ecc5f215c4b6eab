// The operator's changes, and the reasons for which they are refused.
import { isDeepStrictEqual } from 'node:util';
import { encode } from '../base/codec.ts';
import { SlotmeshError } from '../base/errors.ts';
import { capacityRange, isCapacity } from '../placement/capacity.ts';
import { swap } from '../placement/plan.ts';
import type { Command } from './change.ts';
import { replan, unlist, withMember, withPlan } from './members.ts';
import { withPurge } from './purges.ts';
import { revokedSubjectsKey, withSubjectRevoked } from './revoked-subjects.ts';
import { dropCopies } from './slot-owners.ts';
import { isAlive, isHolder, type Member, memberOf, type NodeId, type Stranded, type Topology } from './topology.ts';

/** All of `values` but the revoked subjects, which have a bound of their own: all are written with every change. */
export const valuesBytesMax = 64 * 1024;

type Of<Kind> = Extract<Command, { kind: Kind }>;

export function applyCommand(topology: Topology, command: Command): Topology {
  switch (command.kind) {
    case 'capacity':
      return setCapacity(topology, command);
    case 'leave':
      return depart(topology, command);
    case 'swap':
      return swapSlots(topology, command);
    case 'set':
      return setValue(topology, command);
    case 'purge':
      return withPurge(topology);
    case 'revoke-subject':
      return withSubjectRevoked(topology, command.subjectId, command.atMs);
    default:
      throw new SlotmeshError('BAD_INPUT', 'the keeper does not know this command; upgrade every node first');
  }
}

export function checkCapacity(capacity: number): void {
  if (isCapacity(capacity)) return;
  throw new SlotmeshError('BAD_INPUT', `a capacity is ${capacityRange} or 0, found ${capacity}`);
}

function setCapacity(topology: Topology, { node, capacity }: Of<'capacity'>): Topology {
  const member = known(topology, node);
  checkCapacity(capacity);
  if (capacity === 0) requireOtherHolders(topology, member);
  return replan(withMember(topology, { ...member, capacity }));
}

function depart(topology: Topology, { node, force, acceptLoss }: Of<'leave'>): Topology {
  const member = known(topology, node);
  const isForced = force === true && !isAlive(member);
  if (!isForced) requireOtherHolders(topology, member);
  let next = isForced ? dropCopies(topology, member) : topology;

  const isLost = (stranded: Stranded): boolean => stranded.node === node && !stranded.isGivenUp;
  const lost = next.stranded.filter(isLost).flatMap(({ slots }) => slots);
  if (lost.length > 0 && !(force && acceptLoss)) {
    throw new SlotmeshError(
      'REFUSED',
      `${node} holds the last up-to-date copy of ${lost.length} slots; bring its data back, or give it up with ` +
        '--force --accept-loss: each slot then goes on from the best older copy, or empty if there is none',
    );
  }
  next = { ...next, stranded: next.stranded.map((it) => (isLost(it) ? { ...it, isGivenUp: true } : it)) };
  const departing: Member = { ...member, departing: true, state: isAlive(member) ? 'leaving' : 'down' };
  return isForced ? unlist(next, departing) : replan(withMember(next, departing));
}

function swapSlots(topology: Topology, { pairs }: Of<'swap'>): Topology {
  const { slots } = topology.settings;
  const isSlot = (slot: number): boolean => Number.isInteger(slot) && slot >= 0 && slot < slots;
  if (!Array.isArray(pairs) || !pairs.every((pair) => Array.isArray(pair) && isSlot(pair[0]) && isSlot(pair[1]))) {
    throw new SlotmeshError('BAD_INPUT', `a swap takes pairs of slots, numbered from 0 to ${slots - 1}`);
  }
  return replan(withPlan(topology, swap(topology.plan, pairs)));
}

function setValue(topology: Topology, { key, expected, value }: Of<'set'>): Topology {
  if (!isDeepStrictEqual(topology.values.get(key), expected)) {
    throw new SlotmeshError('REFUSED', `"${key}" was changed meanwhile; read it again and retry`);
  }
  const values = new Map(topology.values);
  if (value === undefined) values.delete(key);
  else values.set(key, value);
  if (encode(new Map([...values].filter(([name]) => name !== revokedSubjectsKey))).length > valuesBytesMax) {
    throw new SlotmeshError('TOO_LARGE', `"${key}" would take the cluster's values over ${valuesBytesMax} bytes`);
  }
  // The first deploy gives every node code to run.
  return replan({ ...topology, values });
}

function known(topology: Topology, node: NodeId): Member {
  const member = memberOf(topology, node);
  if (!member) throw new SlotmeshError('NOT_FOUND', `no node is named "${node}"; slotmesh status lists them`);
  return member;
}

function requireOtherHolders(topology: Topology, member: Member): void {
  if (!isHolder(member)) return;
  const others = topology.members.filter(isHolder).length - 1;
  const { minCopies } = topology.settings;
  if (others >= minCopies) return;
  const why = others === 0 ? 'no other node can hold them' : `the rest could not keep --min-copies ${minCopies}`;
  throw new SlotmeshError('REFUSED', `${member.id} cannot give up its slots: ${why}; add a node first`);
}
