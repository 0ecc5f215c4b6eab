import { ok } from 'node:assert';
import { notesOnHealth } from '../../src/node/health/status.ts';
import { isHealthy } from '../../src/topology/health.ts';
import { isAlive, type Topology } from '../../src/topology/topology.ts';
import { areVotersInPlace } from '../../src/topology/voters.ts';

/** `status` would say why this topology is not healthy, and would find no such fault with one that is. */
export function checkExplained(topology: Topology): void {
  if (topology.members.some((member) => isAlive(member) && (member.disk ?? 'ok') !== 'ok')) return;
  const status = { keeper: 'any', voters: [], votersInPlace: areVotersInPlace(topology), waitingFor: undefined };
  const notes = notesOnHealth(topology, status);
  ok(isHealthy(topology, status) === (notes.length === 0), `epoch ${topology.epoch} has the wrong notes: [${notes}]`);
}
