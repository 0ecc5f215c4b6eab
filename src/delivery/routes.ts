import { switchesOf } from '../topology/releases.ts';
import { isAlive, type Topology } from '../topology/topology.ts';
import type { Routes } from '../wire/calls.ts';

/** Where each slot is served. A quiet slot has no route: its owner would only refuse. */
export function routesOf(topology: Topology): Routes {
  const { cluster, epoch, members, owners, quiet } = topology;
  const owning = new Set(owners);
  const holders = members.filter((member) => isAlive(member) && (member.capacity > 0 || owning.has(member.id)));
  const indexes = new Map(holders.map(({ id, state }, index) => [id, state === 'quiet' ? -1 : index]));
  const bySlot = owners.map((owner) => indexes.get(owner) ?? -1);
  for (const { slots } of quiet) for (const slot of slots) bySlot[slot] = -1;
  return {
    cluster,
    epoch,
    switches: switchesOf(topology),
    addresses: holders.map(({ address }) => address),
    owners: bySlot,
  };
}

/** By slot: its owner's address, or `''`. */
export function addressesBySlot({ addresses, owners }: Routes): string[] {
  return owners.map((index) => addresses[index] ?? '');
}
