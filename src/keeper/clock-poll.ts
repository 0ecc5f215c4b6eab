import { clockToleranceMs } from '../leases/cluster-clock.ts';
import type { Topology } from '../topology/topology.ts';

/** The cluster's wall clock as the keeper reads it, at the moment of an answer. */
export interface ClusterTime {
  readonly wallMs: number;
  /** False while no majority has ever agreed, so that it is only the safest guess. */
  readonly isAgreed: boolean;
}

/** A node that has not renewed for this long has no say. */
const sampleLifeMs = 1500;

/**
 * Works out the time that most members' clocks show. Each clock is kept as its distance from the keeper's monotonic
 * one. Without a majority the last agreed time runs on; with none of that either, the earliest clock counts, since
 * being late expires and fires nothing that should not be.
 */
export class ClockPoll {
  readonly #samples = new Map<string, { readonly offsetMs: number; readonly heardMs: number }>();
  #agreedMs: number | undefined;
  #offsetMs: number | undefined;

  /** `agreedMs` is the offset that this node had from an earlier keeper. */
  constructor(agreedMs: number | undefined) {
    this.#agreedMs = agreedMs;
  }

  hear(node: string, wallMs: number, nowMs: number): void {
    const offsetMs = wallMs - nowMs;
    const before = this.#samples.get(node)?.offsetMs ?? Number.NaN;
    if (!(Math.abs(offsetMs - before) < clockToleranceMs / 2)) this.#offsetMs = undefined;
    this.#samples.set(node, { offsetMs, heardMs: nowMs });
  }

  tick(nowMs: number, pace: number): void {
    for (const [node, { heardMs }] of this.#samples)
      if (nowMs - heardMs > sampleLifeMs * pace) this.#samples.delete(node);
    this.#offsetMs = undefined;
  }

  /** Some node must have been heard. */
  read(topology: Topology, nowMs: number): ClusterTime {
    this.#offsetMs ??= this.#count(topology);
    return { wallMs: nowMs + this.#offsetMs, isAgreed: this.#agreedMs !== undefined };
  }

  #count({ members, voters }: Topology): number {
    const offsets = [...this.#samples.values()].map(({ offsetMs }) => offsetMs).sort((a, b) => a - b);
    const clocks = Math.max(offsets.length, voters.length, members.filter(({ retired }) => !retired).length);
    const majority = (clocks >> 1) + 1;
    const first = offsets.findIndex((offset, at) => offsets[at + majority - 1]! - offset <= clockToleranceMs);
    const agreedMs = this.#agreedMs;
    if (first >= 0) this.#agreedMs = offsets[first + (majority >> 1)];
    else if (agreedMs !== undefined) {
      this.#agreedMs = offsets.find((offset) => Math.abs(offset - agreedMs) <= clockToleranceMs) ?? agreedMs;
    }
    return this.#agreedMs ?? offsets[0]!;
  }
}
