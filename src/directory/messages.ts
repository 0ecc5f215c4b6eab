import { SlotmeshError } from '../base/errors.ts';
import type { Range } from './range.ts';
import { type DirectoryMember, type Filter, isMemberId, type ResourceRecord, type Resources } from './records.ts';
import { sealBytes, type Ticket } from './ticket.ts';

export interface Peer {
  readonly id: string;
  readonly address: string;
}

/** The way into a group: its super node. A group that is split, merged, moved or rebuilt gets a new name. */
export interface Route extends Peer {
  readonly group: string;
}

export interface GroupRoute extends Route, Range {}

/** A holder of the secret, who may be made a super node. */
export interface Candidate extends DirectoryMember {
  /** The groups whose super node it is. */
  leads: number;
}

/** What the top makes known. It travels down the tree in the answers to renewals. */
export interface Bulletin {
  /** A checksum of the rest. */
  readonly version: number;
  readonly order: number;
  /** A few nodes, through which anyone reaches the top. */
  readonly entrances: readonly Peer[];
  /** Which tokens are refused. Only holders of the secret are told. */
  readonly revocations?: unknown;
}

export interface MemberRenewal extends DirectoryMember {
  readonly group: string;
  /** Random, and told only to super nodes: it shows that two renewals come from one member. */
  readonly claim: string;
  readonly ticket: Ticket | undefined;
  readonly isNode: boolean;
  /** Nothing if it is not to be a super node. */
  readonly leads: number | undefined;
  readonly isLeaving: boolean;
  /** The version that it has. */
  readonly bulletin: number;
}

/** What a group tells its parent of itself. */
export interface Report {
  /** Rises, so that a report which was overtaken is not believed. */
  readonly serial: number;
  /** Its entries, of which those with one hash count as one. */
  readonly width: number;
  /** The members in and below it. */
  readonly size: number;
  /** Whether all of those are known to be nodes. */
  readonly hasOnlyNodes: boolean;
  /** A checksum of a bottom group's members besides its super node. Nothing while a group may lack entries. */
  readonly checksum: number | undefined;
  readonly superNode: Candidate;
  readonly isLeaving: boolean;
  /** The best candidate in and below it. */
  readonly spare: Candidate | undefined;
}

export interface GroupRenewal {
  readonly group: string;
  readonly child: GroupRoute;
  readonly level: number;
  /** Whether any parent has taken a renewal of it. */
  readonly isAdopted: boolean;
  readonly report: Report;
  readonly bulletin: number;
}

export type RenewalAnswer =
  | {
      readonly kind: 'renewed';
      /** The group has lost touch with its parent, and may have been replaced. */
      readonly isAdrift: boolean;
      readonly bulletin: Bulletin | undefined;
      readonly ticket?: Ticket | undefined;
    }
  /** `wait`: ask here again. `gone`: seek the group anew. `taken`: the id or the range is another's. */
  | { readonly kind: 'wait' | 'gone' | 'taken'; readonly reason: string };

/** Asks a group about a range, on behalf of all below it. */
export type Question = Range &
  (
    | { readonly kind: 'seek'; readonly level: number; readonly isNew: boolean }
    | { readonly kind: 'locate'; readonly id: string }
    | { readonly kind: 'find'; readonly filter: Filter }
    | { readonly kind: 'outline'; readonly groups: number }
  );

/** The first groups and members of a tree, for people. */
export interface Outline {
  readonly superNode: string;
  readonly size: number;
  readonly members: readonly string[];
  readonly children: readonly Outline[];
}

export interface Answer {
  readonly records: readonly ResourceRecord[];
  /** The nodes that were heard, whether they match or not. */
  readonly nodes: readonly string[];
  /** The ranges for which nobody can answer just now. The asker asks about them again. */
  readonly gaps: readonly (Range & { readonly reason: string })[];
  /** The longest chain of messages that the answering group caused. */
  readonly hops: number;
  readonly route?: Route;
  readonly outline?: Outline;
}

export const nothing: Answer = { records: [], nodes: [], gaps: [], hops: 0 };

export function gap({ from, to }: Range, reason: string): Answer {
  return { ...nothing, gaps: [{ from, to, reason }] };
}

export function combine(answers: readonly Answer[]): Answer {
  if (answers.length === 1) return answers[0]!;
  return {
    records: answers.flatMap(({ records }) => records),
    nodes: answers.flatMap(({ nodes }) => nodes),
    gaps: answers.flatMap(({ gaps }) => gaps),
    hops: answers.reduce((most, { hops }) => Math.max(most, hops), 0),
  };
}

export interface MemberEntry extends DirectoryMember, Range, Pick<MemberRenewal, 'claim' | 'isNode' | 'leads'> {
  /** Of its lease. */
  leftMs: number;
  /** It returned to a rebuilt group with a ticket of that time. For so long, a later ticket takes the id from it. */
  unproven?: { readonly ticketMs: number; leftMs: number } | undefined;
}

export interface ChildEntry extends GroupRoute {
  report: Report;
  leftMs: number;
}

export type Entry = MemberEntry | ChildEntry;

/** All that a new group starts with. */
export interface Charter extends Range {
  readonly group: string;
  readonly level: number;
  /** Nothing for the top. */
  readonly parent: Route | undefined;
  readonly bulletin: Bulletin;
  readonly entries: readonly Entry[];
  /** If it takes the place of a lost group, and has to learn its entries from their renewals. */
  readonly rebuild?: Rebuild | undefined;
}

export interface Rebuild {
  /** By then every live member has come. */
  readonly forMs: number;
  /** By then the live child groups have come, and new ones are made for what is left. */
  readonly childrenMs: number;
  /** How long the range had been without a group before. */
  readonly lostMs: number;
  /** Members with this checksum are all of them, so the wait can end. */
  readonly checksum?: number | undefined;
}

/** Where there is nobody to wait for. */
export const noRebuild: Rebuild = { forMs: 0, childrenMs: 0, lostMs: 0 };

/** What the top tells every node. */
export interface TopNews {
  readonly level: number;
  readonly children: readonly GroupRoute[];
  /** Nothing while the top cannot tell. */
  readonly hasOnlyNodes: boolean | undefined;
}

export interface Seek {
  /** The group wanted is the one at this level that covers this hash. */
  readonly level: number;
  readonly hash: number;
  /** Where the seeker is a member of the directory alone. */
  readonly member?: { readonly id: string; readonly isNew: boolean } | undefined;
}

/** Answered for any member. Only nodes answer `seek`. */
export interface MemberCalls {
  'directory.seek'(args: Seek): Promise<Route>;
  'directory.renew'(args: MemberRenewal): Promise<RenewalAnswer> | RenewalAnswer;
}

/** Answered for a super node, on the connection that was opened to it. */
export interface EntryCalls {
  /** Nothing if it does not match. */
  'directory.read'(args: { id: string; filter: Filter }): Resources | null;
  /** `entry` is a member's id or a group's name. Without `to` it has to seek its group. */
  'directory.moved'(args: { entry: string; group: string; to: Route | undefined }): void;
}

/** Answered for holders of the secret. */
export interface SuperNodeCalls {
  'directory.report'(args: GroupRenewal): RenewalAnswer;
  'directory.ask'(args: { group: string; question: Question }): Promise<Answer> | Answer;
  'directory.has'(args: { group: string }): boolean;
  /** Stops all change to a group, and gives its entries. Nothing if it cannot just now. */
  'directory.freeze'(args: { group: string }): readonly Entry[] | null;
  'directory.thaw'(args: { group: string }): void;
  /** Refused, with the count, by one that leads more groups than `leads`. */
  'directory.install'(args: { charter: Charter; leads: number }): Report | number;
  'directory.retire'(args: { group: string; successors: readonly GroupRoute[] }): void;
}

/** Answered by nodes, for each other. */
export interface TopCalls {
  /** A `seek` that has come to the top's node. */
  'directory.enter'(args: Seek): Promise<Route>;
  'directory.top'(args: TopNews): void;
}

export type DirectoryCalls = MemberCalls & EntryCalls & SuperNodeCalls & TopCalls;

/** A host's name and a port. */
const addressLengthMax = 262;
const claimLengthMax = 64;

const isText = (value: unknown, lengthMax: number): boolean => typeof value === 'string' && value.length <= lengthMax;
const isCount = (value: unknown): value is number => Number.isSafeInteger(value) && (value as number) >= 0;

// Only what a token may send is checked: holders of the secret are trusted.

export function checkRenewal(renewal: MemberRenewal): void {
  const { id, address, capacity, claim, ticket } = Object(renewal) as Partial<MemberRenewal>;
  const isWhole =
    isMemberId(id) &&
    isText(address, addressLengthMax) &&
    isText(claim, claimLengthMax) &&
    Number.isFinite(capacity) &&
    (!ticket || (isCount(ticket.atMs) && ticket.seal instanceof Uint8Array && ticket.seal.length === sealBytes));
  if (!isWhole) throw new SlotmeshError('BAD_FRAME', "a member's renewal could not be read");
}

export function checkSeek(seek: Seek): void {
  const { level, hash, member } = Object(seek) as Partial<Seek>;
  if (isCount(level) && isCount(hash) && hash < 2 ** 32 && (!member || isMemberId(member.id))) return;
  throw new SlotmeshError('BAD_FRAME', 'a search for a group could not be read');
}
