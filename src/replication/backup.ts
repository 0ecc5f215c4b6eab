import { SlotmeshError } from '../base/errors.ts';
import type { Clock } from '../base/world.ts';
import { Writer } from '../base/writer.ts';
import type { Position, Storage } from '../storage/contract.ts';
import { type Identity, liveMember, type Member, type Topology, wantedCopies } from '../topology/topology.ts';
import type { ArgsOf, Connection } from '../wire/connection.ts';
import { Kind } from '../wire/kinds.ts';
import { discard, isEmpty } from './discard.ts';
import { ReadPromises } from './read-lease.ts';
import type { BackupCalls } from './stream.ts';

/** One owner's stream of records. */
interface Source {
  readonly owner: string;
  readonly incarnation: string;
  readonly connection: Connection<unknown>;
  received: number;
  synced: number;
  acknowledged: number;
}

const congestedRetryMs = 5;

/** Keeps copies of other nodes' slots. It never looks inside their records. */
export class Backup {
  readonly promises: ReadPromises;
  readonly #storage: Storage;
  readonly #clock: Clock;
  readonly #self: Identity;
  readonly #sources = new WeakMap<Connection<unknown>, Source>();
  /**
   * By slot: the one source that may write it. A claim outlasts its connection, because the owner may already have
   * asked for this copy to count as in sync.
   */
  readonly #claims = new Map<number, Source>();
  readonly #writer = new Writer();
  #topology: Topology;
  #awaitingEpoch: (() => void)[] = [];

  constructor(storage: Storage, clock: Clock, self: Identity, topology: Topology) {
    this.#storage = storage;
    this.#clock = clock;
    this.#self = self;
    this.#topology = topology;
    this.promises = new ReadPromises(clock);
  }

  readonly methods = {
    claim: (args: ArgsOf<BackupCalls['claim']>, from: Connection<unknown>) => this.#claim(args, from),
    release: ({ slots }: ArgsOf<BackupCalls['release']>, from: Connection<unknown>): void => {
      for (const slot of slots) if (this.#claims.get(slot)?.connection === from) this.#claims.delete(slot);
    },
    probe: (_: null, from: Connection<unknown>): void => {
      const source = this.#sources.get(from);
      if (source) this.promises.give(source.incarnation);
      else from.close(new SlotmeshError('BAD_FRAME', 'a probe came before any claim'));
    },
  };

  /** Fences every owner that has been replaced. Call it before this node reads a slot that it has come to own. */
  update(topology: Topology): void {
    this.#topology = topology;
    this.promises.update(topology);
    for (const [slot, source] of this.#claims) {
      if (this.#owns(source, slot)) continue;
      this.#claims.delete(slot);
      source.connection.close();
    }
    for (const wake of this.#awaitingEpoch.splice(0)) wake();
  }

  receive(from: Connection<unknown>, frame: Buffer): void {
    const source = this.#sources.get(from);
    if (!source) throw new SlotmeshError('BAD_FRAME', 'a record came before any claim');
    this.#storage.append(frame.subarray(1));
    const count = ++source.received;
    this.#storage.sync(() => {
      source.synced = count;
      // One sync covers many records, and one acknowledgement does for them all.
      void Promise.resolve().then(() => this.#acknowledge(source));
    });
  }

  isClaimed(slot: number): boolean {
    return this.#claims.has(slot);
  }

  /** Ends those claims that have outlasted their connections, and that their owners say they have no more use for. */
  async dropAbandonedClaims(ask: (owner: Member, slots: number[]) => Promise<number[]>): Promise<void> {
    const bySource = new Map<Source, number[]>();
    for (const [slot, source] of this.#claims) {
      if (source.connection.cause && !bySource.get(source)?.push(slot)) bySource.set(source, [slot]);
    }
    for (const [source, slots] of bySource) {
      const owner = liveMember(this.#topology, source.owner, source.incarnation);
      for (const slot of owner ? await ask(owner, slots) : []) {
        if (this.#claims.get(slot) === source) this.#claims.delete(slot);
      }
    }
  }

  /** Deletes copies that nobody counts on any more, once the slot is whole where it should be. */
  tidy(): void {
    const topology = this.#topology;
    const unwanted = [...topology.inSync.keys()].filter((slot) => {
      const copies = topology.inSync[slot]!;
      if (copies.includes(this.#self.id) || this.#claims.has(slot) || isEmpty(this.#storage, slot)) return false;
      const wanted = wantedCopies(topology, slot);
      return wanted.length > 0 && wanted.every((node) => copies.includes(node));
    });
    discard(this.#storage, unwanted);
  }

  async #claim(args: ArgsOf<BackupCalls['claim']>, connection: Connection<unknown>): Promise<Position[]> {
    const { owner, incarnation, slots } = args;
    if (args.backupIncarnation !== this.#self.incarnation) throw new SlotmeshError('REFUSED', 'that life has ended');
    while (this.#topology.epoch < args.epoch && !connection.cause) {
      await new Promise<void>((resolve) => this.#awaitingEpoch.push(resolve));
    }
    const source = this.#sources.get(connection) ?? {
      owner,
      incarnation,
      connection,
      received: 0,
      synced: 0,
      acknowledged: 0,
    };
    if (connection.cause || !slots.every((slot) => this.#owns(source, slot))) {
      throw new SlotmeshError('REFUSED', `${owner} does not own those slots`);
    }
    this.#sources.set(connection, source);
    for (const slot of slots) {
      // Records may still be on their way over an earlier connection, and must not land after the new ones.
      const earlier = this.#claims.get(slot);
      if (earlier !== source) earlier?.connection.close();
      this.#claims.set(slot, source);
    }
    const positions = slots.map((slot) => this.#storage.position(slot));
    await new Promise<void>((resolve) => this.#storage.sync(resolve));
    return positions;
  }

  #owns({ owner, incarnation }: Source, slot: number): boolean {
    return this.#topology.owners[slot] === owner && liveMember(this.#topology, owner, incarnation) !== undefined;
  }

  #acknowledge(source: Source): void {
    if (source.acknowledged === source.synced || source.connection.cause) return;
    if (this.#storage.congested) {
      this.#clock.after(congestedRetryMs, () => this.#acknowledge(source));
      return;
    }
    source.acknowledged = source.synced;
    this.#writer.u8(Kind.kept);
    this.#writer.uint(source.synced);
    source.connection.link.send(this.#writer.take());
  }
}
