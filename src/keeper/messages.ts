// What nodes say to each other on the membership channel.
import type { Answer, Ask } from '../agreement/acceptor.ts';
import type { ErrorEnvelope, Failure } from '../base/errors.ts';
import type { Grant } from '../leases/lease.ts';
import type { Change, Incarnation, Join } from '../topology/change.ts';
import type { Timeline } from '../topology/timeline.ts';
import type { Identity, Terms } from '../topology/topology.ts';
import type { ClusterTime } from './clock-poll.ts';
import type { Testimony } from './lineage.ts';

/** How a node introduces itself. `cluster` is absent until it has been in one. */
export interface Card {
  readonly cluster: string | undefined;
  readonly identity: Identity;
  readonly settings: Terms;
}

export interface Sighting extends Card {
  readonly testimony: Testimony;
  /** The address of the keeper that it hears from. */
  readonly keeper: string | undefined;
}

export interface Renewal extends Incarnation {
  readonly kind: 'renew';
  readonly cluster: string | undefined;
  /** Of the sender's topology. At 0 it is sent the whole. */
  readonly epoch: number;
  /** Present until the sender has seen this incarnation listed. */
  readonly joining: { readonly join: Join; readonly settings: Terms } | undefined;
  /** What the sender's own wall clock shows. */
  readonly wallMs: number;
}

export type Wave =
  | { readonly kind: 'changes'; readonly from: number; readonly changes: readonly Change[]; readonly checksum: number }
  | { readonly kind: 'whole'; readonly bytes: Uint8Array };

export type Message =
  | Renewal
  | Wave
  | { readonly kind: 'ping' }
  | ({ readonly kind: 'probe' } & Sighting)
  /** The sender has seen that folder's log go further than it now does. */
  | { readonly kind: 'outdated'; readonly folder: string; readonly timeline: Timeline }
  /** Asks a new node to found no cluster but the sender's. `heard` are the addresses at which it has found new nodes. */
  | ({ readonly kind: 'pledge'; readonly heard?: readonly string[] } & Card)
  | { readonly kind: 'vote'; readonly cluster: string | undefined; readonly folder: string; readonly ask: Ask }
  | { readonly kind: 'propose'; readonly cluster: string | undefined; readonly change: Change }
  /** A new keeper makes itself known. */
  | { readonly kind: 'announce'; readonly cluster: string; readonly address: string };

/** A call may also come back with nothing: the link broke, or the other node has no such role now. */
export interface Replies {
  readonly ping: never;
  readonly probe: Sighting;
  readonly pledge: Card;
  readonly vote: Answer;
  readonly renew: {
    readonly keeper: string;
    readonly grant?: Grant | undefined;
    readonly time?: ClusterTime;
    readonly refusal?: Failure;
  };
  readonly propose: { readonly epoch: number; readonly refusal?: ErrorEnvelope | undefined };
}

export type Call = Extract<Message, { kind: keyof Replies }>;
