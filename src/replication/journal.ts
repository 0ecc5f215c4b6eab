import { invariant } from '../base/errors.ts';
import type { Cancel, Clock } from '../base/world.ts';
import type { NoteKind, OwnWriteBatch, Storage } from '../storage/contract.ts';
import { marker } from './marks.ts';
import type { ReplicationStream } from './stream.ts';

/** The slots that have the same backups, and so share a record. */
interface Group {
  readonly streams: readonly ReplicationStream[];
  readonly writeBatch: OwnWriteBatch;
  /** Whose notes the write batch holds. Their low watermarks go with it. */
  readonly senders: Set<string>;
  lastSender: string;
}

/** The backups that are slow, and the slots that they hold. */
export interface Lag {
  readonly streams: readonly ReplicationStream[];
  readonly slots: Pick<ReadonlySet<number>, 'has'>;
}

interface Commit {
  readonly release: () => void;
  /** With a lag, `release` does not wait for its backups, and this is called once they too have the records. */
  readonly lag: Lag | undefined;
  readonly releaseLate: (() => void) | undefined;
  readonly bytes: number;
  readonly startMs: number;
  /** How many records each backup must have kept. */
  readonly counts: readonly (readonly [ReplicationStream, number])[];
  readonly hasRead: boolean;
  /** If so, how many probes each backup must have answered. It is not known while a copy is unaccounted for. */
  probes: readonly (readonly [ReplicationStream, number])[] | undefined;
  /** When this node's own disk had it. */
  syncedMs: number | undefined;
  /** The backup that it was waiting for at the last look. */
  awaited: ReplicationStream | undefined;
}

const none: readonly never[] = [];

/** Past either, no new batch starts: a slow disk or backup slows senders, rather than fill memory. */
const pendingCommitsMax = 256;
const pendingBytesMax = 16 * 1024 * 1024;
const lateCommitsMax = 16_384;
/** A backup that takes this much longer than the owner's own disk counts as slow, for so long. */
const slowMs = 50;
const slowForMs = 10_000;
/** A slow backup is named for this long after a commit that it held up, or it would go unnamed between two of them. */
const namedForMs = 1000;
/** A record's marks vouch only for earlier ones, so a record of marks alone follows the last of a run by this long. */
const trailingMarkMs = 100;
/** Low watermarks that are not raised for a month are forgotten. */
const remarkMs = 86_400_000;

/** An owner's side of committing: it turns a batch into records, and says when every copy has them. */
export class Journal {
  /** The epoch in which records are written. */
  epoch = 0;
  /** The batches that wrote something and are committed, and the time that their commits took together. */
  readonly committedSoFar = { commits: 0, commitMs: 0 };
  /** Called once, before the first record that changes a slot is sent anywhere. */
  onFirstWrite: (() => void) | undefined;
  onCommitted: ((durationMs: number) => void) | undefined;

  readonly #storage: Storage;
  readonly #clock: Clock;
  readonly #onReady: () => void;
  #streams: readonly ReplicationStream[] = [];
  /** Those that carry some slot. */
  #carrying: readonly ReplicationStream[] | undefined;
  #groupBySlot: (Group | undefined)[] = [];
  readonly #groups = new Map<string, Group>();
  readonly #lowWatermarks = new Map<string, number>();
  readonly #mark: ReturnType<typeof marker>;
  #lastBatch = 0;
  #syncedBatch = 0;
  /** The streams whose last records no marks vouch for yet. */
  readonly #unvouched = new Set<ReplicationStream>();
  #cancelMark: Cancel | undefined;

  readonly #commits: Commit[] = [];
  /** Those that are released but for their lag. All are older than `#commits`. */
  readonly #late: Commit[] = [];
  readonly #slowUntilMs = new Map<ReplicationStream, number>();
  #lag: Lag | undefined;
  readonly #written = new Set<ReplicationStream>();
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
    storage.appendOwn(this.#seal(storage.ownWriteBatch()));
    this.#markAfter(remarkMs);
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
    const isFew = this.#commits.length < pendingCommitsMax && this.#late.length < lateCommitsMax;
    const hasRoom = isFew && this.#pendingBytes < pendingBytesMax;
    return hasRoom && !this.#storage.congested && this.mayRelease;
  }

  get hasLease(): boolean {
    return this.#clock.now() < this.#leaseUntilMs;
  }

  /** Whether the open batch has written so much that its other events should wait for the next. */
  get isSwollen(): boolean {
    return this.#writtenBytes > pendingBytesMax;
  }

  /** Whether every backup has just said that it has taken nothing over. Those that have not are asked. */
  isUnreplaced(nowMs: number): boolean {
    return this.#carriers().filter(({ isClosed, readLease }) => !isClosed && !readLease.isFresh(nowMs)).length === 0;
  }

  /** The backups that are slow, or for which a commit has been waiting for too long. */
  slowBackups(): string[] {
    const { syncedMs = Number.POSITIVE_INFINITY, counts = [] } = this.#commits[0] ?? {};
    const nowMs = this.#clock.now();
    const lately = [...this.#slowUntilMs].filter(([, untilMs]) => nowMs < untilMs - slowForMs + namedForMs);
    const lacking = nowMs - syncedMs > slowMs ? counts.filter(([stream, count]) => stream.kept < count) : [];
    const slow = [...[...lacking, ...lately].map(([stream]) => stream), ...(this.#late[0]?.lag?.streams ?? [])];
    return [...new Set(slow.map(({ member }) => member.id))];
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

  /** Call it, between batches, whenever the slots that a stream carries have changed. */
  regroup(streams: readonly ReplicationStream[]): void {
    const areSealed = [...this.#groups.values()].every(({ writeBatch }) => writeBatch.length === 0);
    invariant(areSealed || this.#isClosed, 'backups change only between batches');
    this.#streams = streams;
    this.#carrying = undefined;
    this.#groupBySlot = [];
    this.#groups.clear();
    this.#lag = undefined;
  }

  /** The lag of the batch that starts now. It stays the same object for as long as it holds. */
  startBatch(): Lag | undefined {
    if (this.#slowUntilMs.size === 0) return undefined;
    const nowMs = this.#clock.now();
    for (const [stream, untilMs] of this.#slowUntilMs) {
      if (untilMs <= nowMs || stream.isClosed) this.#slowUntilMs.delete(stream);
    }
    const streams = [...this.#slowUntilMs.keys()];
    const isKnown =
      this.#lag?.streams.length === streams.length && streams.every((it) => this.#lag!.streams.includes(it));
    if (!isKnown) this.#lag = streams.length === 0 ? undefined : lagOf(streams);
    return this.#lag;
  }

  writeBatchOf(slot: number): OwnWriteBatch {
    return this.#groupOf(slot).writeBatch;
  }

  note(kind: NoteKind, slot: number, sender: string, number: number, source: Buffer, start: number, end: number): void {
    const group = this.#groupOf(slot);
    if (group.lastSender !== sender) {
      group.lastSender = sender;
      group.senders.add(sender);
    }
    group.writeBatch.note(kind, slot, sender, number, source, start, end);
  }

  /** The low watermark goes with this batch's notes of the sender. */
  lowWatermark(sender: string, number: number): void {
    this.#lowWatermarks.set(sender, Math.max(number, this.#lowWatermarks.get(sender) ?? 0));
  }

  /** The low watermark goes to every copy of these slots, for a sender that has no more notes coming. */
  spreadLowWatermark(sender: string, number: number, slots: Iterable<number>): void {
    this.lowWatermark(sender, number);
    const groups = new Set<Group>();
    for (const slot of slots) groups.add(this.#groupOf(slot));
    for (const group of groups) group.senders.add(sender);
  }

  /** Sends the write batches to their backups and to the log. */
  seal(): void {
    for (const group of this.#groups.values()) {
      const { writeBatch, senders, streams } = group;
      if (this.onFirstWrite && writeBatch.length > 0) {
        this.onFirstWrite();
        this.onFirstWrite = undefined;
      }
      for (const sender of senders)
        if (this.#lowWatermarks.get(sender)) writeBatch.lowWatermark(sender, this.#lowWatermarks.get(sender)!);
      senders.clear();
      group.lastSender = '';
      // Only a failure of storage closes the journal with rows unsealed, so no row that was entered outlives its record.
      if (writeBatch.length === 0 || this.#isClosed) continue;
      for (const stream of streams) stream.mark(writeBatch);
      const record = this.#seal(writeBatch);
      for (const stream of streams) {
        stream.sendBatch(record, this.#lastBatch);
        this.#written.add(stream);
      }
      this.#storage.appendOwn(record);
      this.#writtenBytes += record.length;
    }
  }

  /**
   * Calls `release` once all that was sealed is on every copy's disk, and after all earlier releases. A reply that
   * left sooner could describe a state that a crash erases; one that left without a lease, a state that is stale.
   * With `releaseLate`, that is what waits so long, and `release` only waits for the copies outside the batch's lag.
   * One that `hasRead` needs every backup's read lease too, since it may have sent them nothing.
   */
  commit(release: () => void, releaseLate: (() => void) | undefined, hasRead: boolean): void {
    const counts = [...this.#written].map((stream) => [stream, stream.sent] as const);
    const commit: Commit = {
      release,
      lag: releaseLate && this.#lag,
      releaseLate,
      counts,
      hasRead,
      probes: hasRead ? this.#confirmReads() : undefined,
      bytes: this.#writtenBytes,
      startMs: this.#clock.now(),
      syncedMs: undefined,
      awaited: undefined,
    };
    this.#commits.push(commit);
    this.#pendingBytes += commit.bytes;
    if (this.#unvouched.size === 0 && counts.length > 0) this.#markAfter(trailingMarkMs);
    for (const stream of this.#written) this.#unvouched.add(stream);
    this.#written.clear();
    this.#writtenBytes = 0;
    this.#lowWatermarks.clear();
    const batch = this.#lastBatch;
    this.#storage.sync(() => {
      this.#syncedBatch = batch;
      commit.syncedMs = this.#clock.now();
      this.advance();
    });
  }

  committed(hasRead = true): Promise<void> {
    return new Promise((resolve) => this.commit(() => {}, resolve, hasRead));
  }

  /** Releases what has become committed. */
  advance(): void {
    while (this.#releaseLate() || this.#releaseNext());
    if (this.mayRelease) this.#onReady();
  }

  close(): void {
    this.#isClosed = true;
    this.#cancelMark?.();
  }

  #confirmReads(): Commit['probes'] {
    if (this.#isBlocked) return undefined;
    const nowMs = this.#clock.now();
    return this.#carriers().map((stream) => [stream, stream.readLease.confirm(nowMs)]);
  }

  #carriers(): readonly ReplicationStream[] {
    this.#carrying ??= this.#streams.filter((stream) =>
      [...stream.progress.keys()].some((slot) => stream.carries(slot)),
    );
    return this.#carrying;
  }

  #markAfter(delayMs: number): void {
    const batch = this.#lastBatch;
    this.#cancelMark?.();
    this.#cancelMark = this.#clock.after(delayMs, () => {
      if (batch !== this.#lastBatch || this.#commits.length > 0) return this.#markAfter(trailingMarkMs);
      const streams = (delayMs === remarkMs ? this.#streams : [...this.#unvouched]).filter((it) => !it.isClosed);
      this.#unvouched.clear();
      const writeBatch = this.#storage.ownWriteBatch();
      for (const stream of streams) stream.mark(writeBatch);
      const record = this.#seal(writeBatch);
      for (const stream of streams) stream.sendBatch(record, this.#lastBatch);
      this.#storage.appendOwn(record);
      this.#storage.sync(() => {});
      this.#markAfter(remarkMs);
    });
  }

  #releaseNext(): boolean {
    const commit = this.#commits[0];
    if (commit?.syncedMs === undefined) return false;
    // Under another lag, a slot that it takes for prompt may have earlier outputs that are late.
    if (this.#late.length > 0 && this.#late.at(-1)!.lag !== commit.lag) return false;
    if (commit.hasRead) commit.probes ??= this.#confirmReads();
    if (!this.#isKept(commit, commit.lag) || !this.mayRelease) return false;
    this.#commits.shift();
    if (commit.lag) this.#late.push(commit);
    else this.#finish(commit);
    commit.release();
    if (!commit.lag) commit.releaseLate?.();
    return true;
  }

  #releaseLate(): boolean {
    const commit = this.#late[0];
    if (!commit || !this.#isKept(commit, undefined) || !this.mayRelease) return false;
    this.#late.shift();
    this.#finish(commit);
    commit.releaseLate!();
    return true;
  }

  #isKept(commit: Commit, but: Lag | undefined): boolean {
    for (const [stream, count] of commit.counts) {
      // A closed stream is not waited for here. The replica manager blocks the journal until each of its slots is accounted for.
      if (stream.kept >= count || stream.isClosed || but?.streams.includes(stream)) continue;
      commit.awaited = stream;
      return false;
    }
    for (const [stream, count] of commit.probes ?? none) {
      if (stream.readLease.answered >= count || stream.isClosed || but?.streams.includes(stream)) continue;
      commit.awaited = stream;
      return false;
    }
    if (!commit.awaited) return true;
    const nowMs = this.#clock.now();
    if (nowMs - commit.syncedMs! > slowMs) this.#slowUntilMs.set(commit.awaited, nowMs + slowForMs);
    commit.awaited = undefined;
    return true;
  }

  #finish({ bytes, startMs }: Commit): void {
    if (bytes === 0) return;
    this.#pendingBytes -= bytes;
    this.#count(this.#clock.now() - startMs);
  }

  #seal(writeBatch: OwnWriteBatch): Buffer {
    this.#mark(writeBatch, ++this.#lastBatch, this.#syncedBatch);
    return writeBatch.seal({ epoch: this.epoch, batch: this.#lastBatch });
  }

  #groupOf(slot: number): Group {
    // With no backups there is one group, and no need to touch the table.
    const known = this.#streams.length === 0 ? 0 : slot;
    return this.#groupBySlot[known] ?? this.#findGroup(known);
  }

  #findGroup(slot: number): Group {
    const streams = this.#streams.filter((stream) => stream.carries(slot));
    const name = streams.map(({ member }) => member.incarnation).join();
    const group = this.#groups.get(name) ?? {
      streams,
      writeBatch: this.#storage.ownWriteBatch(),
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

function lagOf(streams: readonly ReplicationStream[]): Lag {
  // Flags, since every event is looked up.
  const flags = new Uint8Array(2 ** 16);
  for (const stream of streams) for (const slot of stream.progress.keys()) if (stream.carries(slot)) flags[slot] = 1;
  return { streams, slots: { has: (slot) => flags[slot] === 1 } };
}
