import { switchesOf } from '../../topology/releases.ts';
import { memberOf, type NodeId, wantedCopies } from '../../topology/topology.ts';
import type { Host } from '../host.ts';
import type { Incarnation } from '../incarnation.ts';

/** Whether a node is back in sync: callers may use it, and a rolling restart may go on to the next. */
export class Readiness {
  readonly #id: NodeId;
  readonly #host: Host;
  /** An incarnation that has caught up stays so. Otherwise a join, which gives every node new copies to fetch, would take all out. */
  readonly #caughtUp = new WeakSet<Incarnation>();

  constructor(id: NodeId, host: Host) {
    this.#id = id;
    this.#host = host;
  }

  whyNot(): string | undefined {
    const { incarnation, topology, status, whyIdle, disk } = this.#host;
    if (!incarnation || !topology) return whyIdle;
    if (disk.trouble) return disk.trouble;
    if (!incarnation.journal.hasLease)
      return `it has no lease, and is waiting for ${status.waitingFor ?? 'the keeper'}`;
    const { state } = memberOf(topology, this.#id)!;
    if (state !== 'up') return `it is ${state}`;
    if (this.#caughtUp.has(incarnation)) return undefined;
    if (incarnation.engine.switches < switchesOf(topology)) return 'it is fetching the deployed code';
    const lacking = topology.inSync.filter(
      (copies, slot) => !copies.includes(this.#id) && wantedCopies(topology, slot).includes(this.#id),
    );
    if (lacking.length > 0) return `it is catching up on ${lacking.length} slots`;
    this.#caughtUp.add(incarnation);
    return undefined;
  }
}
