import type { App } from '../../app/app.ts';
import type { Clocked } from '../../app/unit.ts';
import type { UnitClock } from '../../app/windows/event-time.ts';
import type { Feed } from './feed.ts';
import type { Reach } from './reach.ts';

/** What one round has found. */
export interface Findings {
  readonly round: number;
  readonly app: App;
  readonly clocked: ReadonlyMap<string, Clocked>;
  readonly reach: Reach;
  readonly feeds: Iterable<Feed>;
  /** By unit: the earliest time that any key holds. */
  readonly starts: ReadonlyMap<string, number>;
  /** By unit: the earliest end of an open window. */
  readonly ends: ReadonlyMap<string, number>;
  /** By kind of event: the earliest round of a flow that has had one under way. Nothing if some may have been missed. */
  readonly oldest: ReadonlyMap<string, number> | undefined;
}

interface Candidate {
  readonly round: number;
  clock: UnitClock;
}

const least = (one: UnitClock, other: UnitClock): UnitClock => ({
  atMs: Math.min(one.atMs, other.atMs),
  untilMs: Math.min(one.untilMs, other.untilMs),
});

/** More than one is under way for a unit, so that its clock moves with every round though each takes several. */
const candidatesMax = 4;

/**
 * Moves each unit's clock. A round proposes the time that its feeds and feeders allow. That takes effect once no flow
 * from before the round, of a kind that can reach the unit, is under way: those may bring events that are older.
 */
export class UnitClocks {
  readonly clocks = new Map<string, UnitClock>();
  readonly #candidates = new Map<string, Candidate[]>();
  /** By unit: no round before this proposes a time. */
  readonly #resumesMs = new Map<string, number>();

  /** The cluster could take no events for so long, so senders get as long again to bring them, up to the lateness. */
  resume(clocked: ReadonlyMap<string, Clocked>, outageMs: number, wallMs: number): void {
    for (const [unit, { latenessMs }] of clocked) {
      const resumesMs = wallMs + Math.min(outageMs, latenessMs);
      this.#resumesMs.set(unit, Math.max(resumesMs, this.#resumesMs.get(unit) ?? 0));
    }
  }

  /** For a round that some node did not answer: what it would have said may have held the candidates back. */
  interrupt(): void {
    this.#candidates.clear();
  }

  take(findings: Findings): void {
    const { round, app, clocked, reach, oldest } = findings;
    const allowed = allowedBy(findings);
    for (const unit of this.clocks.keys()) if (!clocked.has(unit)) this.clocks.delete(unit);
    for (const unit of clocked.keys()) {
      const clock = allowed(unit);
      const candidates = this.#candidates.get(unit) ?? [];
      const under = [...(oldest ?? [])].filter(([event]) => reach.mayLeadTo(app, event, unit));
      const clearRound = oldest ? Math.min(...under.map(([, stamp]) => stamp)) : -Infinity;
      for (const candidate of candidates) candidate.clock = least(candidate.clock, clock);
      const cleared = candidates.filter((candidate) => candidate.round <= clearRound);
      const shown = cleared.at(-1)?.clock ?? this.clocks.get(unit);
      if (shown) this.clocks.set(unit, least(shown, clock));
      const waiting = candidates.slice(cleared.length);
      const isResumed = round >= (this.#resumesMs.get(unit) ?? 0);
      if (isResumed) waiting.splice(candidatesMax - 1, 1, { round, clock });
      this.#candidates.set(unit, waiting);
    }
  }
}

function allowedBy({ round, app, clocked, reach, feeds, starts, ends }: Findings): (unit: string) => UnitClock {
  const known = new Map<string, UnitClock>();
  const allowed = (unit: string): UnitClock => {
    if (known.has(unit)) return known.get(unit)!;
    let clock: UnitClock = { atMs: round, untilMs: Infinity };
    for (const feed of feeds) {
      if (reach.mayReach(app, feed.stored, unit)) clock = least(clock, feed.hold(clocked.get(unit)!.latenessMs));
    }
    for (const [feeder, { latenessMs, firstStart }] of clocked) {
      // Its first results will show. Until then it is waited for with what ends no later, which is never long.
      if (ends.has(feeder) && reach.mayComeToFeed(app, feeder, unit))
        clock = least(clock, { atMs: round, untilMs: ends.get(feeder)! - 1 });
      if (!reach.feeds(app, feeder, unit)) continue;
      // Its results may bear any time from the start of a window that it has open, or may yet open.
      const unopenedMs = firstStart(Math.min(allowed(feeder).untilMs, round - latenessMs));
      clock = least(clock, { atMs: round, untilMs: Math.min(unopenedMs, starts.get(feeder) ?? Infinity) });
    }
    known.set(unit, clock);
    return clock;
  };
  return allowed;
}
