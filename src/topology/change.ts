import type { LogAtStart } from './log-ends.ts';
import type { Arrange, DiskCondition, Identity, NodeId, Voter } from './topology.ts';

/** One incarnation of a node. */
export interface Incarnation {
  readonly node: NodeId;
  readonly incarnation: string;
}

/** What an operator asks for. Unlike other changes, a command can be refused. */
export type Command = CommandKind & {
  /** Given by a caller who may ask again through another node, so that it counts once. */
  readonly id?: string;
};

type CommandKind =
  | { readonly kind: 'capacity'; readonly node: NodeId; readonly capacity: number }
  /** With `force`, a member that is down is removed at once. `acceptLoss` gives up the copies that only it holds. */
  | { readonly kind: 'leave'; readonly node: NodeId; readonly force?: boolean; readonly acceptLoss?: boolean }
  | { readonly kind: 'swap'; readonly pairs: readonly (readonly [number, number])[] }
  /** Has every node rid its data folder of what was erased before. */
  | { readonly kind: 'purge' }
  /** Ends the grants that a subject has been given so far. `atMs` says only when that may be forgotten. */
  | { readonly kind: 'revoke-subject'; readonly subjectId: string; readonly atMs: number }
  /** Refused unless the key now holds `expected`. `undefined` stands for no value, on both sides. */
  | { readonly kind: 'set'; readonly key: string; readonly expected: unknown; readonly value: unknown };

export interface DiskReport extends Incarnation {
  readonly kind: 'disk';
  readonly condition: DiskCondition;
}

export interface Leaving extends Incarnation {
  readonly kind: 'leaving';
  readonly hasHandlers?: boolean;
}

/** What a node may ask of the keeper. */
export type Request = Arrange | DiskReport | Leaving | Command;

export interface Join {
  readonly kind: 'join';
  readonly identity: Identity;
  /** The incarnation that the node saw listed under its id. A join that was overtaken by a later one then fits no more. */
  readonly replaces: string | undefined;
  readonly log?: LogAtStart | undefined;
}

/** All that can happen to a topology. */
export type Change =
  | Arrange
  | Join
  | Leaving
  | DiskReport
  | { readonly kind: 'command'; readonly id: string; readonly command: Command }
  /** `stop` is `down` by the incarnation's own word that it serves no more, so it needs no quiet. */
  | ({ readonly kind: 'stop' | 'down' | 'up' } & Incarnation)
  /** `down` because its link was reset and its port is closed. Only the slots that no live backup can fence wait. */
  | ({ readonly kind: 'crash' } & Incarnation)
  | { readonly kind: 'lift'; readonly incarnation: string }
  /** The grace period of these members is over. */
  | { readonly kind: 'retire'; readonly incarnations: readonly Incarnation[] }
  /** Takes a member that holds nothing off the list: for good if it is departing. */
  | ({ readonly kind: 'remove' } & Incarnation)
  | { readonly kind: 'keeper'; readonly node: NodeId; readonly tenure: string }
  | { readonly kind: 'voters'; readonly voters: readonly Voter[] }
  /** Gathers each node's backups on a few peers, where an earlier version spread them over all. */
  | { readonly kind: 'gather' }
  /** Every lease from when the cluster was larger has run out. */
  | { readonly kind: 'quicken' };
