import { admissionOf, lastAdmission, type Topology } from '../topology/topology.ts';
import type { Line } from './line.ts';
import type { FolderLineage } from './lineage.ts';
import type { Card, Sighting } from './messages.ts';

export interface IntroductionsHost {
  card(): Card;
  /** The address of the keeper that this node hears from. */
  keeper(): string | undefined;
  /** The latest that this node has been sent, or else has voted for. */
  topology(): Topology | undefined;
  /** That address may be the only way to the cluster. */
  remember(address: string): void;
  refuse(message: string): void;
}

/** What two nodes tell each other when one probes the other, and what each makes of it. */
export class Introductions {
  readonly #lineage: FolderLineage;
  readonly #host: IntroductionsHost;

  constructor(lineage: FolderLineage, host: IntroductionsHost) {
    this.#lineage = lineage;
    this.#host = host;
  }

  /** This node, for a known node or for whoever is at an address. */
  introduce(to: { readonly address: string; readonly folder?: string }): Sighting {
    const topology = this.#host.topology();
    const member = topology?.members.findLast(({ address }) => address === to.address);
    const admission =
      to.folder === undefined ? member && admissionOf(member) : topology && lastAdmission(topology, to.folder);
    return { ...this.#host.card(), keeper: this.#host.keeper(), testimony: this.#lineage.testify(admission) };
  }

  /** Returns whether the other node's word on the keeper may be followed. */
  meet(other: Sighting, line: Line): boolean {
    const lineage = this.#lineage;
    const { cluster, identity } = this.#host.card();
    const { testimony } = other;
    const isStarting = lineage.upSince === undefined;
    if (cluster === undefined || other.cluster === undefined) return true;
    if (other.cluster !== cluster) {
      if (testimony.admission?.id === identity.id) this.#meetFormerCluster(other);
      return false;
    }
    if (lineage.hasForgotten(testimony.admission)) {
      this.#host.remember(other.identity.address);
      lineage.outdated(testimony.timeline);
      return false;
    }
    if (lineage.outlasts(testimony)) {
      line.tell({ kind: 'outdated', folder: other.identity.folder, timeline: lineage.testify(undefined).timeline });
      if (testimony.upSince !== undefined && isStarting) lineage.refuseToLose(other.identity.id);
      return false;
    }
    if (!lineage.isForkedFrom(testimony.timeline)) return true;
    // A node that is only starting stays out: its vote could swap the branch under those that are running.
    if (isStarting && !this.#host.keeper()) lineage.refuseFork();
    return false;
  }

  /** The folder was emptied while its cluster was out of reach, and the node founded another before it was called. */
  #meetFormerCluster({ cluster, identity }: Sighting): void {
    const { id, isFounder } = this.#host.card().identity;
    if (!isFounder || this.#host.topology()?.members.length !== 1) return;
    this.#host.refuse(
      `the cluster ${cluster} at ${identity.address} has a node "${id}" at this address, but this data folder holds ` +
        `a cluster of its own; to join the other, start with an empty folder; to keep this one, run there: ` +
        `slotmesh leave ${id} --force`,
    );
  }
}
