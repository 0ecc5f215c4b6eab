import type { FailureDetector } from '../leases/failure-detector.ts';
import { forgetMs, graceMs, periodsAt } from '../leases/periods.ts';
import type { Change, Incarnation } from '../topology/change.ts';
import { isSettled } from '../topology/health.ts';
import { hasScatteredBackups } from '../topology/members.ts';
import { isAlive, type Member, paceOf, type Topology, type Voter } from '../topology/topology.ts';
import { nextVoters } from '../topology/voters.ts';

/** The changes that the keeper makes unasked, because time has passed. */
export class Duties {
  readonly #detector: FailureDetector;
  /** By incarnation: since when this keeper has known the incarnation in that state, in listened time. */
  #states = new Map<string, { readonly state: string; readonly sinceMs: number }>();
  #pace = { state: '', sinceMs: 0 };

  constructor(detector: FailureDetector) {
    this.#detector = detector;
  }

  /** Must see each agreed topology. */
  observe({ members, quiet, pace }: Topology): void {
    const sinceMs = this.#detector.listenedMs;
    const before = this.#states;
    this.#states = new Map();
    for (const { incarnation, state } of members) {
      const known = before.get(incarnation);
      this.#states.set(incarnation, known?.state === state ? known : { state, sinceMs });
    }
    const state = `${pace} ${paceOf(members)}`;
    if (state !== this.#pace.state) this.#pace = { state, sinceMs };
    this.#detector.keepOnly(new Set([...members, ...quiet].map(({ incarnation }) => incarnation)));
  }

  due(topology: Topology, nowMs: number): Change[] {
    const periods = periodsAt(topology.pace);
    const { listenedMs } = this.#detector;
    const changes: Change[] = [];
    const overdue: Incarnation[] = [];
    for (const member of topology.members) {
      const incarnation = { node: member.id, incarnation: member.incarnation };
      const { sinceMs } = this.#states.get(member.incarnation)!;
      const ageMs = listenedMs - sinceMs;
      const silentMs = listenedMs - (this.#detector.heardMs(member.incarnation) ?? sinceMs);
      if (isAlive(member) && silentMs >= periods.failureMs) changes.push({ kind: 'down', ...incarnation });
      else if (member.state === 'quiet' && ageMs >= periods.quietMs) changes.push({ kind: 'up', ...incarnation });
      else if (!isAlive(member) && !member.retired && ageMs >= graceMs) overdue.push(incarnation);

      // A founder that was forgotten would not be called, and could start a second cluster.
      const isSpent = member.departing || (member.retired && ageMs >= forgetMs && !member.isFounder);
      if (isSpent && !topology.voters.some(({ folder }) => folder === member.folder)) {
        changes.push({ kind: 'remove', ...incarnation });
      }
    }
    if (overdue.length > 0) changes.push({ kind: 'retire', incarnations: overdue });
    for (const { incarnation } of topology.quiet) {
      if (nowMs >= this.#detector.quietEndsMs(incarnation)) changes.push({ kind: 'lift', incarnation });
    }
    if (paceOf(topology.members) < topology.pace && listenedMs - this.#pace.sinceMs >= periods.quietMs) {
      changes.push({ kind: 'quicken' });
    }
    // Not sooner, so that copies which fell behind in the restart are first mended where they are, from the log.
    if (hasScatteredBackups(topology) && isSettled(topology)) changes.push({ kind: 'gather' });
    return changes;
  }

  /** The next step for the voters, but not onto a set whose majority may have died a moment ago. */
  voterChange(topology: Topology): Change | undefined {
    const voters = nextVoters(topology);
    const isHeard = ({ folder }: Voter): boolean =>
      topology.members.some((member) => member.folder === folder && this.wasJustHeard(member, topology));
    return voters && 2 * voters.filter(isHeard).length > voters.length ? { kind: 'voters', voters } : undefined;
  }

  wasJustHeard(member: Member, { pace }: Topology): boolean {
    const heardMs = this.#detector.heardMs(member.incarnation) ?? Number.NEGATIVE_INFINITY;
    return isAlive(member) && this.#detector.listenedMs - heardMs < 1.25 * periodsAt(pace).renewalMs;
  }
}
