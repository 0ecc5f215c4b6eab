import { clockToleranceMs } from '../leases/cluster-clock.ts';
import type { Topology } from '../topology/topology.ts';

/** The cluster's wall clock as the keeper reads it, at the moment of an answer. */
export interface ClusterTime {
  readonly wallMs: number;
  /** False while no majority has ever agreed, so that it is only the latest of the clocks. */
  readonly isAgreed: boolean;
  /** Until then, how far the earliest clock is behind it. */
  readonly doubtMs: number;
  /** It is not agreed, and the keeper is so new that it may have heard only a wrong clock. */
  readonly isProvisional: boolean;
}

interface Count {
  readonly offsetMs: number;
  readonly doubtMs: number;
}

/** A node that has not renewed for this long has no say. */
const sampleLifeMs = 1500;

/**
 * Works out the time that most members' clocks show. Each clock is kept as its distance from the keeper's monotonic
 * one. Without a majority the last agreed time runs on; with none of that either, the true time may be anywhere from
 * the earliest clock to the latest, and both ends are given out.
 */
export class ClockPoll {
  readonly #samples = new Map<string, { readonly offsetMs: number; readonly heardMs: number }>();
  #agreedMs: number | undefined;
  #firstHeardMs: number | undefined;
  #count: Count | undefined;
  readonly #passedWallMs: number;

  /**
   * `agreedMs` is the offset that this node had from an earlier keeper. `passedWallMs` is a time that a majority once
   * agreed on, perhaps before a restart.
   */
  constructor(agreedMs: number | undefined, passedWallMs: number) {
    this.#agreedMs = agreedMs;
    this.#passedWallMs = passedWallMs;
  }

  hear(node: string, wallMs: number, nowMs: number): void {
    this.#firstHeardMs ??= nowMs;
    const offsetMs = wallMs - nowMs;
    const before = this.#samples.get(node)?.offsetMs ?? Number.NaN;
    if (!(Math.abs(offsetMs - before) < clockToleranceMs / 2)) this.#count = undefined;
    this.#samples.set(node, { offsetMs, heardMs: nowMs });
  }

  tick(nowMs: number, pace: number): void {
    for (const [node, { heardMs }] of this.#samples)
      if (nowMs - heardMs > sampleLifeMs * pace) this.#samples.delete(node);
    this.#count = undefined;
  }

  /** Some node must have been heard. */
  read(topology: Topology, nowMs: number): ClusterTime {
    this.#count ??= this.#recount(topology, nowMs);
    const { offsetMs, doubtMs } = this.#count;
    const isAgreed = this.#agreedMs !== undefined;
    const isProvisional = !isAgreed && nowMs - this.#firstHeardMs! < sampleLifeMs * topology.pace;
    return { wallMs: nowMs + offsetMs, isAgreed, doubtMs, isProvisional };
  }

  #recount({ members, voters }: Topology, nowMs: number): Count {
    const offsets = [...this.#samples.values()].map(({ offsetMs }) => offsetMs).sort((a, b) => a - b);
    const clocks = Math.max(offsets.length, voters.length, members.filter(({ retired }) => !retired).length);
    const majority = (clocks >> 1) + 1;
    const first = offsets.findIndex((offset, at) => offsets[at + majority - 1]! - offset <= clockToleranceMs);
    const agreedMs = this.#agreedMs;
    if (first >= 0) this.#agreedMs = offsets[first + (majority >> 1)];
    else if (agreedMs !== undefined) {
      this.#agreedMs = offsets.find((offset) => Math.abs(offset - agreedMs) <= clockToleranceMs) ?? agreedMs;
    }
    if (this.#agreedMs !== undefined) return { offsetMs: this.#agreedMs, doubtMs: 0 };
    const latest = offsets.at(-1)!;
    // Time does not go back, so a clock from before an agreed time is wrong, as one is that a power cut has reset.
    const earliest = offsets.find((offset) => nowMs + offset >= this.#passedWallMs - clockToleranceMs) ?? latest;
    return { offsetMs: latest, doubtMs: latest - earliest > clockToleranceMs ? Math.ceil(latest - earliest) : 0 };
  }
}
