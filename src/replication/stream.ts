import { Reader } from '../base/reader.ts';
import type { Position } from '../storage/contract.ts';
import type { Member } from '../topology/topology.ts';
import type { Connection } from '../wire/connection.ts';
import { Kind } from '../wire/kinds.ts';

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
  readonly progress = new Map<number, Progress>();
  /** Counts of records. */
  sent = 0;
  kept = 0;
  isCatchingUp = false;
  #waiters: { readonly count: number; readonly resolve: () => void }[] = [];

  constructor(member: Member, connection: Connection<BackupCalls>, onKept: () => void) {
    this.member = member;
    this.connection = connection;
    connection.onFrame = (frame) => {
      this.kept = new Reader(frame, 1).uint();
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
