import { invariant } from '../base/errors.ts';
import type { Clock } from '../base/world.ts';
import type { NoteKind, OwnDraft, Storage } from '../storage/contract.ts';
import { marker } from './marks.ts';
import type { Mirror } from './mirror.ts';

/** The slots that have the same backups, and so share a record. */
interface Group {
  readonly mirrors: readonly Mirror[];
  readonly draft: OwnDraft;
  /** Whose notes the draft holds. Their floors go with it. */
  readonly senders: Set<string>;
  lastSender: string;
}

interface Commit {
  readonly release: () => void;
  readonly bytes: number;
  readonly startMs: number;
  /** How many records each backup must have kept. */
  readonly counts: readonly (readonly [Mirror, number])[];
  isSynced: boolean;
}

/** Past either, no new batch starts: a slow disk or backup slows senders, rather than fill memory. */
const pendingCommitsMax = 256;
const pendingBytesMax = 16 * 1024 * 1024;

/** An owner's side of committing: it turns a batch into records, and says when every copy has them. */
export class Journal {
  /** The epoch in which records are written. */
  epoch = 0;
  /** The batches that wrote something and are committed, and the time that their commits took together. */
  readonly committedSoFar = { commits: 0, commitMs: 0 };
  onCommitted: ((durationMs: number) => void) | undefined;

  readonly #storage: Storage;
  readonly #clock: Clock;
  readonly #onReady: () => void;
  #mirrors: readonly Mirror[] = [];
  #groupBySlot: (Group | undefined)[] = [];
  readonly #groups = new Map<string, Group>();
  readonly #floors = new Map<string, number>();
  readonly #mark: ReturnType<typeof marker>;
  #lastBatch = 0;
  #syncedBatch = 0;

  readonly #commits: Commit[] = [];
  readonly #written = new Set<Mirror>();
  #writtenBytes = 0;
  #pendingBytes = 0;
  #leaseUntilMs = Number.NEGATIVE_INFINITY;
  #isBlocked = false;
  #isClosed = false;

  /** `onReady` is called when `isReady` may have become true. */
  constructor(storage: Storage, clock: Clock, incarnation: string, onReady: () => void) {
    this.#storage = storage;
    this.#mark = marker(storage.copy, incarnation);
    this.#clock = clock;
    this.#onReady = onReady;
    // So that even a copy of the folder from before the first write says how far it goes.
    storage.appendOwn(this.#seal(storage.ownDraft()));
  }

  get mayRelease(): boolean {
    return !this.#isBlocked && !this.#isClosed && this.hasLease;
  }

  #count(durationMs: number): void {
    this.committedSoFar.commits++;
    this.committedSoFar.commitMs += durationMs;
    this.onCommitted?.(durationMs);
  }

  /** Whether a batch may start. */
  get isReady(): boolean {
    const hasRoom = this.#commits.length < pendingCommitsMax && this.#pendingBytes < pendingBytesMax;
    return hasRoom && !this.#storage.congested && this.mayRelease;
  }

  get hasLease(): boolean {
    return this.#clock.now() < this.#leaseUntilMs;
  }

  /** Whether the open batch has written so much that its other events should wait for the next. */
  get isSwollen(): boolean {
    return this.#writtenBytes > pendingBytesMax;
  }

  /** Holds back all releases while some in-sync copy is not known to have every record. */
  block(isBlocked: boolean): void {
    this.#isBlocked = isBlocked;
    this.advance();
  }

  lease(untilMs: number): void {
    this.#leaseUntilMs = Math.max(this.#leaseUntilMs, untilMs);
    this.advance();
  }

  /** Call it, between batches, whenever the slots that a mirror streams have changed. */
  regroup(mirrors: readonly Mirror[]): void {
    const areSealed = [...this.#groups.values()].every(({ draft }) => draft.length === 0);
    invariant(areSealed || this.#isClosed, 'backups change only between batches');
    this.#mirrors = mirrors;
    this.#groupBySlot = [];
    this.#groups.clear();
  }

  draftOf(slot: number): OwnDraft {
    return this.#groupOf(slot).draft;
  }

  note(kind: NoteKind, slot: number, sender: string, number: number, source: Buffer, start: number, end: number): void {
    const group = this.#groupOf(slot);
    if (group.lastSender !== sender) {
      group.lastSender = sender;
      group.senders.add(sender);
    }
    group.draft.note(kind, slot, sender, number, source, start, end);
  }

  /** The floor goes with this batch's notes of the sender. */
  floor(sender: string, number: number): void {
    this.#floors.set(sender, Math.max(number, this.#floors.get(sender) ?? 0));
  }

  /** The floor goes to every copy of these slots, for a sender that has no more notes coming. */
  spreadFloor(sender: string, number: number, slots: Iterable<number>): void {
    this.floor(sender, number);
    const groups = new Set<Group>();
    for (const slot of slots) groups.add(this.#groupOf(slot));
    for (const group of groups) group.senders.add(sender);
  }

  /** Sends the drafts to their backups and to the log. */
  seal(): void {
    for (const group of this.#groups.values()) {
      const { draft, senders, mirrors } = group;
      for (const sender of senders) if (this.#floors.get(sender)) draft.floor(sender, this.#floors.get(sender)!);
      senders.clear();
      group.lastSender = '';
      // Only a failure of storage closes the journal with rows unsealed, so no row that was entered outlives its record.
      if (draft.length === 0 || this.#isClosed) continue;
      const record = this.#seal(draft);
      for (const mirror of mirrors) {
        mirror.send(record);
        this.#written.add(mirror);
      }
      this.#storage.appendOwn(record);
      this.#writtenBytes += record.length;
    }
  }

  /**
   * Calls `release` once all that was sealed is on every copy's disk, and after all earlier releases. A reply that
   * left sooner could describe a state that a crash erases; one that left without a lease, a state that is stale.
   */
  commit(release: () => void): void {
    const counts = [...this.#written].map((mirror) => [mirror, mirror.sent] as const);
    const commit: Commit = { release, counts, bytes: this.#writtenBytes, startMs: this.#clock.now(), isSynced: false };
    this.#commits.push(commit);
    this.#pendingBytes += commit.bytes;
    this.#written.clear();
    this.#writtenBytes = 0;
    this.#floors.clear();
    const batch = this.#lastBatch;
    this.#storage.sync(() => {
      this.#syncedBatch = batch;
      commit.isSynced = true;
      this.advance();
    });
  }

  committed(): Promise<void> {
    return new Promise((resolve) => this.commit(resolve));
  }

  /** Releases what has become committed. */
  advance(): void {
    for (let commit = this.#commits[0]; commit?.isSynced; commit = this.#commits[0]) {
      // A closed mirror is not waited for here. Custody blocks the journal until each of its slots is accounted for.
      if (!commit.counts.every(([mirror, count]) => mirror.kept >= count || mirror.isClosed)) break;
      if (!this.mayRelease) return;
      this.#commits.shift();
      this.#pendingBytes -= commit.bytes;
      if (commit.bytes > 0) this.#count(this.#clock.now() - commit.startMs);
      commit.release();
    }
    this.#onReady();
  }

  close(): void {
    this.#isClosed = true;
  }

  #seal(draft: OwnDraft): Buffer {
    this.#mark(draft, ++this.#lastBatch, this.#syncedBatch);
    return draft.seal({ epoch: this.epoch, batch: this.#lastBatch });
  }

  #groupOf(slot: number): Group {
    // With no backups there is one group, and no need to touch the table.
    const known = this.#mirrors.length === 0 ? 0 : slot;
    return this.#groupBySlot[known] ?? this.#findGroup(known);
  }

  #findGroup(slot: number): Group {
    const mirrors = this.#mirrors.filter((mirror) => mirror.streams(slot));
    const name = mirrors.map(({ member }) => member.incarnation).join();
    const group = this.#groups.get(name) ?? {
      mirrors,
      draft: this.#storage.ownDraft(),
      senders: new Set(),
      lastSender: '',
    };
    this.#groups.set(name, group);
    // Filled in order, so that the array stays dense and quick to index.
    while (this.#groupBySlot.length <= slot) this.#groupBySlot.push(undefined);
    this.#groupBySlot[slot] = group;
    return group;
  }
}
