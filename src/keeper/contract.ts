// What membership is given and what it reports. All but the functions among the options can cross a thread.
import type { Register } from '../agreement/register.ts';
import type { Failure } from '../base/errors.ts';
import type { Lease } from '../leases/lease.ts';
import type { LogMarks } from '../replication/marks.ts';
import type { Change } from '../topology/change.ts';
import type { MembershipStatus } from '../topology/health.ts';
import type { Identity, Terms, Topology } from '../topology/topology.ts';

export interface MembershipOptions {
  readonly identity: Identity;
  /** Addresses of other nodes. With none, a node that has never been in a cluster founds one. */
  readonly join: readonly string[];
  /** Found a cluster once this many new nodes, this one among them, have met. */
  readonly expect?: number | undefined;
  /** Only those that the operator gave. */
  readonly settings: Terms;
  /** What its storage says of its own log and of others'. */
  readonly marks?: LogMarks | undefined;
  /** The system chose its port, so no cluster can know its address from before. */
  readonly hasNewAddress?: boolean | undefined;
  /** All the addresses that a `join` entry stands for now. By default, itself. */
  readonly resolve?: ((address: string) => Promise<string[]>) | undefined;
  /** Keeps the topology outside the cluster. By default, voters among the nodes keep it. */
  readonly register?: Register | undefined;
  readonly experiment?: Experiment | undefined;
}

/** For simulations that measure what a mechanism is worth, or that run very many nodes in one process. */
export interface Experiment {
  /** Renew on the multiples of one period, as nodes with a fixed schedule and synchronised clocks do. */
  readonly fixedRenewals?: boolean;
  readonly waveSize?: number;
  /** Stand in for `replay` and `decodeTopology`, so that nodes can share their results. */
  readonly replay?: (topology: Topology, changes: readonly Change[], checksum: number) => Topology | undefined;
  readonly decode?: (bytes: Uint8Array) => Topology;
}

export interface MembershipObserver {
  /** Epochs only rise, and some may be skipped. It may show an earlier incarnation of this node. */
  onTopology(topology: Topology): void;
  /** Comes after the topology of its epoch. `untilMs` is on this node's clock, and only rises within an incarnation. */
  onLease(lease: Lease): void;
  onStatus(status: MembershipStatus): void;
  /** This incarnation was declared down. Stop serving, then call `rejoin`. */
  onDown(): void;
  /** The operator removed this node for good. Nothing follows. */
  onRemoved(): void;
  /** This node cannot be a member. Nothing follows. */
  onFatal(failure: Failure): void;
}
