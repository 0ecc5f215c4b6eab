import { Reader } from '../base/reader.ts';
import type { Clock } from '../base/world.ts';
import type { OwnWriteBatch, Position } from '../storage/contract.ts';
import type { Member } from '../topology/topology.ts';
import type { Connection } from '../wire/connection.ts';
import { Kind } from '../wire/kinds.ts';
import { keptMark } from './marks.ts';
import { ReadLease } from './read-lease.ts';

/** What a backup answers. */
export interface BackupCalls {
  /** From now on only this connection writes these slots. Gives their positions, once those are on disk. */
  claim(args: {
    owner: string;
    incarnation: string;
    backupIncarnation: string;
    epoch: number;
    slots: readonly number[];
  }): Promise<Position[]>;
  release(args: { slots: readonly number[] }): void;
  /** Gives the owner a read lease. */
  probe(args: null): void;
}

/** What an owner answers. */
export interface OwnerCalls {
  /** Those of the slots in which it will not have that node's copy counted as in sync without claiming it anew. */
  unneededCopies(args: { node: string; slots: readonly number[] }): number[];
}

/**
 * How another node's copy of a slot compares with the owner's.
 * - `claiming`: its position has been asked for.
 * - a position: that is where it stands, and the owner's differs.
 * - `copying`: it gets every new record, and what it lacks is being sent.
 * - `current`: it gets every new record, and has all before.
 */
export type Progress = 'claiming' | Position | 'copying' | 'current';

const recordKind = Buffer.of(Kind.record);

/** An owner's stream of records to one incarnation of one backup. It lasts as long as its connection. */
export class ReplicationStream {
  readonly member: Member;
  readonly connection: Connection<BackupCalls>;
  readonly readLease: ReadLease;
  readonly progress = new Map<number, Progress>();
  /** Counts of records. */
  sent = 0;
  kept = 0;
  isCatchingUp = false;
  /** A batch that the backup has on disk, and the mark under which the owner notes that. */
  #keptBatch = 0;
  readonly #keptMark: string;
  #sentBatch = 0;
  /** The next `#keptBatch`, and its place in the count of records. One at a time keeps it a round trip behind at most. */
  #awaitedBatch = 0;
  #awaitedCount = 0;
  #waiters: { readonly count: number; readonly resolve: () => void }[] = [];

  constructor(clock: Clock, owner: string, member: Member, connection: Connection<BackupCalls>, onKept: () => void) {
    this.member = member;
    this.#keptMark = keptMark(member.incarnation, owner);
    this.connection = connection;
    this.readLease = new ReadLease(clock, () => connection.call('probe', null), onKept);
    connection.onFrame = (frame) => {
      this.kept = new Reader(frame, 1).uint();
      if (this.kept >= this.#awaitedCount) {
        this.#keptBatch = this.kept === this.sent ? this.#sentBatch : Math.max(this.#keptBatch, this.#awaitedBatch);
      }
      if (this.#waiters.length > 0) this.#wake();
      onKept();
    };
    connection.onClose(() => this.#wake());
  }

  get isClosed(): boolean {
    return this.connection.cause !== undefined;
  }

  carries(slot: number): boolean {
    const progress = this.progress.get(slot);
    return progress === 'current' || progress === 'copying';
  }

  send(record: Buffer): void {
    this.sent++;
    this.connection.link.send(recordKind, record);
  }

  sendBatch(record: Buffer, batch: number): void {
    this.send(record);
    this.#sentBatch = batch;
    if (this.kept < this.#awaitedCount) return;
    this.#awaitedBatch = batch;
    this.#awaitedCount = this.sent;
  }

  /** Notes in one of the owner's records how far the backup has got. */
  mark(writeBatch: OwnWriteBatch): void {
    if (this.#keptBatch > 0) writeBatch.lowWatermark(this.#keptMark, this.#keptBatch);
  }

  /** Resolves once the backup has all that was sent so far on disk, or the connection has closed. */
  flushed(): Promise<void> {
    return new Promise((resolve) => {
      this.#waiters.push({ count: this.sent, resolve });
      this.#wake();
    });
  }

  #wake(): void {
    const isOver = ({ count }: { count: number }): boolean => this.isClosed || count <= this.kept;
    for (const waiter of this.#waiters) if (isOver(waiter)) waiter.resolve();
    this.#waiters = this.#waiters.filter((waiter) => !isOver(waiter));
  }
}
