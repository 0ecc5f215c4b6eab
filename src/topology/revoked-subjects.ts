import { limits } from '../base/limits.ts';
import type { Topology } from './topology.ts';

/** The entry of the topology's `values`. */
export const revokedSubjectsKey = 'revokedSubjects';

/** The list is written to the voters' disks with every change of the topology. This many take about 18 kB. */
export const revokedSubjectsMax = 500;

/** The margin is for clocks that differ. */
const rememberMs = limits.grantLifeMs + 3_600_000;

export interface RevokedSubjects {
  /** Every grant of an earlier epoch has ended. So no entry that is forgotten, however early, brings a grant back. */
  readonly voidBeforeEpoch: number;
  /** Oldest first. Each ends its subject's grants of earlier epochs. */
  readonly entries: readonly (readonly [subjectId: string, epoch: number, atMs: number])[];
}

export function revokedSubjectsIn({ values }: Topology): RevokedSubjects {
  return (values.get(revokedSubjectsKey) as RevokedSubjects | undefined) ?? { voidBeforeEpoch: 0, entries: [] };
}

export function withSubjectRevoked(topology: Topology, subjectId: string, atMs: number): Topology {
  const before = revokedSubjectsIn(topology);
  const all = [...before.entries.filter(([id]) => id !== subjectId), [subjectId, topology.epoch, atMs] as const];
  const firstRecent = all.findIndex(([, , sinceMs]) => atMs - sinceMs < rememberMs);
  const firstKept = Math.max(firstRecent, all.length - revokedSubjectsMax);
  const revoked: RevokedSubjects = {
    voidBeforeEpoch: all[firstKept - 1]?.[1] ?? before.voidBeforeEpoch,
    entries: all.slice(firstKept),
  };
  return { ...topology, values: new Map(topology.values).set(revokedSubjectsKey, revoked) };
}
