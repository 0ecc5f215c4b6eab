import type { Filter, ResourceRecord, Resources } from '../directory/records.ts';
import type { KeyPace, Pace } from '../placement/work.ts';
import type { Command } from '../topology/change.ts';
import type { Release } from '../topology/releases.ts';
import type { DiskCondition, MemberState, Settings } from '../topology/topology.ts';
import type { FeedStatus, Holdup } from '../wire/event-time.ts';
import type { IndexTrouble } from '../wire/index-calls.ts';

export interface HotKey extends KeyPace {
  readonly node: string;
  /** It alone is more than a node's fair work. No move can help: the app has to split the key. */
  readonly tooHot: boolean;
}

/** What a node has done and has waiting, as part of its record in the directory. */
export interface Work extends Pace {
  /** False if it was started with balancing off, which turns that off for the cluster. */
  readonly balance: boolean;
  /** How far its machine's clock is ahead of the cluster's, by which it goes instead; 0 while they agree. */
  readonly clockSkewMs: number;
  readonly disk: DiskCondition;
  /** The median of its disk's latest syncs, in steps of 25 ms. */
  readonly syncMs: number;
  /** Events run since the node last joined. */
  readonly handled: number;
  /** Those of them that became dead letters. */
  readonly failed: number;
  /** Without a lease it serves none of its slots. */
  readonly hasLease: boolean;
  /** Batches committed since then, and the time that their commits took together. */
  readonly commits: number;
  readonly commitMs: number;
  /** Events in mailboxes and outboxes. */
  readonly backlog: number;
  /** The keys with the longest mailboxes. */
  readonly backlogs: readonly { readonly key: string; readonly events: number }[];
  readonly timers: number;
  readonly deadLetters: number;
  /** Both are empty on any node but the timekeeper's. */
  readonly feeds: readonly FeedStatus[];
  readonly holdups: readonly Holdup[];
  /** The memory that its indexes take. */
  readonly indexBytes: number;
  /** Only the indexes that `status` has a note on. */
  readonly indexes: readonly IndexTrouble[];
}

export type NodeRecord = ResourceRecord & Work & { readonly kind: 'node' };

/** A node's record, or that of a member of the directory alone, which does no work for the cluster. */
export type DirectoryRecord = NodeRecord | (ResourceRecord & Partial<Work> & { readonly kind: 'member' });

export interface NodeStatus
  extends Partial<Omit<Resources & Work, 'backlogs' | 'hotKeys' | 'feeds' | 'holdups' | 'indexes'>> {
  readonly id: string;
  readonly address: string;
  readonly state: MemberState;
  readonly capacity: number;
  readonly zone: string;
  /** The slots that its capacity entitles it to. */
  readonly share: number;
  /** The slots that it owns now. */
  readonly slots: number;
  /** The slots of which it holds an in-sync copy, its own included. */
  readonly copies: number;
  readonly voter: boolean;
  /** It is a live member but did not answer in time, so its figures are missing here and from the totals. */
  readonly silent: boolean;
}

export interface ClusterStatus {
  readonly cluster: string;
  readonly epoch: number;
  /** The id of the node that holds the keeper's role. */
  readonly keeper: string | null;
  readonly slots: number;
  readonly settings: Settings;
  /** The deployed code, then the versions that `rollback` would return to. Empty where nodes run their own APP. */
  readonly releases: readonly Release[];
  /** The deployed version that runs. */
  readonly version: number | null;
  /** Every slot is served, where the plan wants it, and fully copied, on sound disks, and the voters are in place. */
  readonly healthy: boolean;
  /** What keeps it from being healthy, and what it would not survive. */
  readonly notes: readonly string[];
  readonly nodes: readonly NodeStatus[];
  /** The keys that take the most time, hottest first. */
  readonly hotKeys: readonly HotKey[];
  readonly backlog: number;
  readonly backlogs: Work['backlogs'];
  /** Sources, named feeds and bulk sends under way, those that have held time back for longest first; 100 at most. */
  readonly feeds: readonly FeedStatus[];
  readonly holdups: readonly Holdup[];
  readonly timers: number;
  readonly deadLetters: number;
}

export interface Whereabouts {
  readonly key: string;
  readonly slot: number;
  /** `null` while no copy of the slot is in the cluster. */
  readonly owner: string | null;
  readonly address: string | null;
  readonly backups: readonly string[];
}

/** What is left of the slots whose last up-to-date copy is given up. */
export interface Survivors {
  /** The slots that can go on from an older copy, by the node that has the best. */
  readonly older: readonly { readonly node: string; readonly slots: readonly number[] }[];
  /** Those of which no live node has any. */
  readonly empty: readonly number[];
  /** The members that are down. The slots wait for them, since they may have a better copy. */
  readonly awaited: readonly string[];
}

/** Answered by any node, about the cluster. */
export interface ClusterCalls {
  status(args: null): Promise<ClusterStatus>;
  where(args: { key: string }): Whereabouts;
  locate(args: { id: string }): Promise<DirectoryRecord & { readonly hops: number }>;
  find(args: Filter): Promise<DirectoryRecord[]>;
}

/** For holders of the secret only. */
export interface ClusterAdminCalls {
  command(args: Command): Promise<void>;
  /** What `leave --force --accept-loss` of that node would leave. It changes nothing. */
  survivors(args: { node: string }): Promise<Survivors>;
  /** Resolves with an epoch that shows it. `id` is that of the command. */
  revokeSubject(args: { id: string; subjectId: string }): Promise<number>;
  /** The encoded topology. */
  topology(args: null): Uint8Array;
}
