// The calls on a data link. Events do not go this way: they have frames of their own.
import type { ErrorCode, Failure } from '../base/errors.ts';
import type { StateChange } from '../base/state-change.ts';
import type { Scopes } from '../base/world.ts';
import type { Suspicion } from './events-frame.ts';
import type { Lineage, Place, Span } from './generations.ts';
import type { LetterChoice, LetterPlace } from './letter-filter.ts';

/** The slot table as a client needs it. */
export interface Routes {
  readonly cluster: string;
  readonly epoch: number;
  /** The count of deploys and rollbacks. */
  readonly switches: number;
  /** The addresses of the live members that hold slots or may come to. */
  readonly addresses: readonly string[];
  /** By slot: an index into `addresses`, or -1 while the slot is served nowhere. */
  readonly owners: readonly number[];
}

/** What a sender must know of an event when it does not have the app. */
export interface EventOutline {
  readonly name: string;
  /** The names that it had before, which are still taken. */
  readonly aliases?: readonly string[];
  /** The field that holds its key, where that is all there is to it. */
  readonly keyField: string | undefined;
  readonly isKeyed: boolean;
  readonly hasSchema: boolean;
  readonly jsonSchema: Record<string, unknown> | undefined;
}

export interface AppOutline {
  /** The count of deploys and rollbacks at which this became the cluster's app. */
  readonly switches: number;
  readonly events: readonly EventOutline[];
  readonly units: readonly {
    readonly name: string;
    readonly aliases?: readonly string[];
    readonly hasState: boolean;
    readonly events: readonly string[];
    readonly indexes: readonly string[];
    readonly isWorkflow?: boolean;
  }[];
  readonly topics: readonly string[];
  /** Each with all the names that it has had, and the one that its cursors and its sinks' positions go by. */
  readonly renamedTopics?: readonly { readonly names: readonly string[]; readonly storedAs: string }[];
  /** Of the token that asked, if the outline is only of what those allow. */
  readonly scopes?: Scopes;
}

/** The event that has this name, or had it. */
export function eventIn({ events }: Pick<AppOutline, 'events'>, name: string): EventOutline | undefined {
  return events.find((event) => event.name === name || event.aliases?.includes(name));
}

/** An event that failed for good, kept until an operator retries or drops it. */
export interface DeadLetter {
  /** Starts with the number of its slot. */
  readonly id: string;
  readonly event: string;
  readonly key: string | undefined;
  readonly payload: unknown;
  readonly unit: string | undefined;
  readonly code: ErrorCode;
  /** Includes the error's causes. */
  readonly message: string;
  /** The error and its causes, with their frames in the app's own files. */
  readonly stack?: string | undefined;
  readonly attempts: number;
  /** When it failed, in epoch milliseconds. */
  readonly time: number;
}

/** Some chunks of one generation. */
export interface Publications {
  /** Each with the place just after it. The value is encoded. */
  readonly items: readonly (readonly [key: string, value: Buffer, chunk: number, index: number])[];
  /** Nothing if there was no chunk to read. */
  readonly next: Place | undefined;
  readonly span: Span;
  readonly lineage: Lineage;
}

export interface PartitionName {
  readonly slot: number;
  readonly topic: string;
  readonly partition: number;
}

export interface PartitionRead {
  readonly from: Place;
  /** Only what these published. */
  readonly keys: readonly string[] | undefined;
  /** Whether to wait a while if there is nothing new. */
  readonly waits: boolean;
}

export interface PageOf<Item, After = string> {
  readonly items: readonly Item[];
  /** Where to go on, if there may be more. */
  readonly next: After | undefined;
}

export type StoredRow = readonly [table: number, name: string, value: Buffer];
export type RowName = readonly [table: number, name: string];
export type Undelivered = readonly [slot: number, sender: string, number: number, pending: Buffer];

export interface CutOutline {
  readonly slots: readonly number[];
  readonly lowWatermarks: ReadonlyMap<string, number>;
  /** By sender: the numbers of other nodes' events that have been taken in here. */
  readonly taken: ReadonlyMap<string, readonly number[]>;
}

export interface StateName {
  readonly slot: number;
  readonly unit: string;
  readonly key: string;
}

export interface StateWatch {
  /** A call ends the wait of the one that this watcher made before. */
  readonly watcher: string;
  /** Of the state that the watcher has. Empty if it has none. */
  readonly stamp: string;
  /** How long to wait at most for the state to differ from that. */
  readonly waitMs: number;
  /** Asks for the whole state as well, at once. */
  readonly wantsWhole: boolean;
}

export interface StateNews {
  readonly stamp: string;
  /** From the watcher's state to this one, if they differ. */
  readonly change?: StateChange | undefined;
  /** If it was wanted, and `change` is not the whole state already. */
  readonly whole?: StateChange | undefined;
  /** Whether the next change may build on this state. */
  readonly isBase?: boolean;
}

export type ScannedKey = { readonly key: string } & ({ readonly state: unknown } | { readonly failure: Failure });

export interface LetterRange {
  readonly slot: number;
  readonly after: string | undefined;
  readonly choice: LetterChoice;
}

/** The operator's client, whose `settled` waits for a dead letter's event. */
export interface LetterRetry {
  readonly origin: string;
  readonly barrier: number;
}

/** What one `getMany` reads at most. More would hold up the node's batch. */
export const manyStatesMax = 1024;

/** What `getMany` says of a cell. A state follows as a value. */
export const Got = { nothing: 0, state: 1, askAlone: 2 } as const;

/** Answered by a slot's owner. Any other node fails them with `REFUSED`. */
export interface SlotCalls {
  get(args: StateName): Promise<unknown>;
  /** Like `get`, but it waits for none of the key's events. */
  peek(args: StateName): Promise<unknown>;
  /** A `Got` for each of the first states, as many as fit. */
  getMany(args: { names: readonly StateName[] }): Promise<Buffer>;
  watch(args: StateName & StateWatch): Promise<StateNews>;
  scan(args: { slot: number; unit: string; after: string | undefined }): Promise<PageOf<ScannedKey>>;
  /** The keys for which a window unit has a window open. */
  openWindows(args: { slot: number; unit: string; after: string | undefined }): Promise<PageOf<{ key: string }>>;
  /** If the topic is stored under another name, the span means nothing: ask again with that one. */
  span(args: PartitionName): Promise<{ span: Span; lineage: Lineage; storedAs: string }>;
  read(args: PartitionName & PartitionRead): Promise<Publications>;
  letters(args: LetterRange): Promise<PageOf<DeadLetter>>;
  letterPlaces(args: LetterRange): Promise<PageOf<LetterPlace>>;
}

export interface RestoreTarget {
  readonly slot: number;
  readonly snapshot: string;
}

/** How far a snapshot has been restored to a slot. An `occupied` one holds something else. */
export type RestoreState = 'empty' | 'reserved' | 'begun' | 'done' | 'occupied';

/** Like `SlotCalls`, for holders of the secret only. */
export interface SlotAdminCalls {
  /** `call` is random, so that a call which is made again after a lost link meets its own success. */
  removeLetter(args: {
    slot: number;
    /** Their events are sent again in this order. */
    ids: readonly string[];
    /** Otherwise one that somebody else has removed is passed over. */
    mustExist: boolean;
    call: string;
    retry: LetterRetry | undefined;
  }): Promise<void>;
  restoreState(args: RestoreTarget): Promise<RestoreState>;
  /** Closes the slot to events if it is empty, in one step. Gives its state after that. */
  reserve(args: RestoreTarget): Promise<RestoreState>;
  /** Opens the slot again if it is only reserved. */
  unreserve(args: RestoreTarget): Promise<void>;
  /** Writes a part to a slot that was reserved. With `opensIn` it is the last, and needs that epoch or a later. */
  restore(args: {
    slot: number;
    snapshot: string;
    rows: readonly StoredRow[];
    undelivered: readonly Undelivered[];
    opensIn: number | undefined;
  }): Promise<void>;
}

/** The events that one `keySlots` takes at most. */
export const keySlotsMax = 2048;

/** The slot to which an event belongs, or why it is not valid. */
export type KeySlot = number | Failure;

/** Answered by any node that owns slots. `slot` only chooses the node. */
export interface KeyCalls {
  /** `entries` holds each event's number and then its entry. */
  keySlots(args: { slot: number; client: string; entries: Buffer; suspicion: Suspicion }): Promise<KeySlot[]>;
}

/** Answered by any node, about itself. */
export interface NodeCalls {
  /**
   * Opens a client's connection: from now on it is told of new epochs, and gets its reports. On a
   * token's link the id must be that of the `claim`, and is the only one that the link can use.
   */
  hello(args: { client: string; cluster: string; claim?: string | undefined }): Routes;
  /**
   * Opens another node's connection. Both close it if they name a cluster that is not this one. It is sent again when
   * that node switches its code, ahead of the new code's events.
   */
  meet(args: { cluster: string; switches?: number }): void;
  routes(args: null): Routes;
  outline(args: null): AppOutline | Promise<AppOutline>;
  acknowledge(args: { client: string; reportBatch: number }): void;
  /**
   * Waits a while for the client's events up to this barrier to end here. `changes` rises with anything that they do. It is
   * not idle while some are under way, or while a slot has not been opened yet.
   */
  settle(args: { client: string; barrier: number }): Promise<{ epoch: number; changes: number; isIdle: boolean }>;
}

/** The steps of a snapshot, for holders of the secret only. Closing the connection ends it. */
export interface CutCalls {
  /** Stops committing, for a short while at most, and fixes what the node holds. */
  pause(args: { epoch: number }): Promise<void>;
  /** Call it once every owner has paused. Fails if the pause has ended by itself, or the slots may have moved. */
  resume(args: null): Promise<CutOutline>;
  cutRows(args: { slot: number; after: RowName | undefined }): Promise<PageOf<StoredRow, RowName>>;
  cutOutbox(args: { after: number | undefined }): PageOf<Undelivered, number>;
}

/** Answered by a client. */
export interface ClientCalls {
  epoch(args: number): void;
  /** The backups for which the node's commits are waiting now, so that a timeout can name them. */
  slowBackups(args: readonly string[]): void;
  /** For each report, the number of its flow and then the report. The client acknowledges them together, by `reportBatch`. */
  reports(args: { reportBatch: number; dispatches: Buffer }): void;
}
