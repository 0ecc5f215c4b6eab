import { hashBytes } from '../base/hash.ts';
import type { Clock } from '../base/world.ts';
import { apply } from '../topology/apply.ts';
import type { Change } from '../topology/change.ts';
import { encodeTopology } from '../topology/encoding.ts';
import type { Topology } from '../topology/topology.ts';
import type { Line } from './line.ts';

/** Nodes in one wave. A cluster no larger than this hears of a change at once. */
export const waveSizeDefault = 32;

const waveGapMs = 10;

/** Batches kept for nodes that lag. One that is further behind gets the whole topology. */
const batchesMax = 64;

/** A node that has not taken this much yet is passed over, until its next renewal. */
const backlogBytesMax = 4 * 1024 * 1024;

export interface Listener {
  readonly line: Line;
  /** The epoch that it has, or has been sent. */
  epoch: number;
}

/** Sends the topology's changes to nodes in the order in which they fell due, a bounded number at a time. */
export class Waves {
  readonly #clock: Clock;
  readonly #size: number;
  readonly #due = new Set<Listener>();
  readonly #batches: { readonly from: number; readonly changes: readonly Change[] }[] = [];
  #epoch: number;
  #bytes: Uint8Array;
  #checksum = 0;
  #sent = 0;

  constructor(clock: Clock, size: number, epoch: number, bytes: Uint8Array) {
    this.#clock = clock;
    this.#size = size;
    this.#epoch = epoch;
    this.#bytes = bytes;
  }

  /** `bytes` is the agreed topology that the changes lead to. */
  advance(changes: readonly Change[], bytes: Uint8Array): void {
    if (this.#batches.push({ from: this.#epoch, changes }) > batchesMax) this.#batches.shift();
    this.#epoch += changes.length;
    this.#bytes = bytes;
    this.#checksum = hashBytes(bytes);
  }

  include(listener: Listener): void {
    if (listener.epoch >= this.#epoch) return;
    this.#due.add(listener);
    this.#send();
  }

  #send(): void {
    for (const listener of this.#due) {
      if (this.#sent >= this.#size) return;
      this.#due.delete(listener);
      const { line, epoch: from } = listener;
      if (!line.isOpen || line.backlogBytes > backlogBytesMax) continue;
      if (this.#sent++ === 0) this.#clock.after(waveGapMs, () => this.#nextWave());
      const first = this.#batches.findIndex((batch) => batch.from === from);
      if (first < 0) {
        line.tell({ kind: 'whole', bytes: this.#bytes });
      } else {
        const changes = this.#batches.slice(first).flatMap((batch) => batch.changes);
        line.tell({ kind: 'changes', from, changes, checksum: this.#checksum });
      }
      listener.epoch = this.#epoch;
    }
  }

  #nextWave(): void {
    this.#sent = 0;
    this.#send();
  }
}

/** The topology after a wave's changes, unless it differs from the keeper's. */
export function replay(topology: Topology, changes: readonly Change[], checksum: number): Topology | undefined {
  try {
    const next = changes.reduce(apply, topology);
    return hashBytes(encodeTopology(next)) === checksum ? next : undefined;
  } catch {
    // The keeper did apply them, so this node's topology or its rules differ. The whole one mends either.
    return undefined;
  }
}
