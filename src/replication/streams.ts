import { Bug } from '../base/errors.ts';
import type { World } from '../base/world.ts';
import { comparePositions, type Position, type Storage } from '../storage/contract.ts';
import type { Identity, Member, NodeId } from '../topology/topology.ts';
import type { Dialler } from '../wire/dialler.ts';
import { CatchUp } from './catch-up.ts';
import type { Journal } from './journal.ts';
import { type Progress, ReplicationStream } from './stream.ts';

/** How long a node counts as away after it could not be reached. */
const redialMs = 200;
/** Slots in one catch-up. They become in sync together, so a long copy makes progress that a fault cannot undo. */
const catchUpSlotsMax = 512;

export interface StreamsParts {
  readonly world: World;
  readonly self: Identity;
  readonly storage: Storage;
  readonly journal: Journal;
  readonly dialler: Dialler;
}

/** An owner's streams to the other nodes that hold its slots, and what it knows of their copies. */
export class ReplicationStreams {
  readonly #parts: StreamsParts;
  readonly #onChange: () => void;
  readonly #byNode = new Map<NodeId, ReplicationStream>();
  /** The incarnations that could not be reached just now. */
  readonly #away = new Set<string>();

  constructor(parts: StreamsParts, onChange: () => void) {
    this.#parts = parts;
    this.#onChange = onChange;
  }

  of(node: NodeId): ReplicationStream | undefined {
    return this.#byNode.get(node);
  }

  get all(): ReplicationStream[] {
    return [...this.#byNode.values()];
  }

  progress(member: Member | undefined, slot: number): Progress | 'away' | 'unknown' {
    if (!member || member.state === 'down' || this.#away.has(member.incarnation)) return 'away';
    return this.#byNode.get(member.id)?.progress.get(slot) ?? 'unknown';
  }

  /** Takes the member's copies over from whoever wrote them, and learns where they stand. */
  claim(member: Member, slots: readonly number[], epoch: number): void {
    const { self, storage } = this.#parts;
    const stream = this.#byNode.get(member.id) ?? this.#open(member);
    for (const slot of slots) stream.progress.set(slot, 'claiming');
    const claim = { owner: self.id, incarnation: self.incarnation, backupIncarnation: member.incarnation };
    stream.connection.call('claim', { ...claim, epoch, slots }).then(
      (positions) => {
        for (const [index, slot] of slots.entries()) {
          if (stream.progress.get(slot) !== 'claiming') continue;
          const theirs = positions[index]!;
          stream.progress.set(slot, comparePositions(theirs, storage.position(slot)) === 0 ? 'current' : theirs);
        }
        this.#changed();
      },
      () => {
        this.#markAway(member);
        stream.connection.close();
      },
    );
  }

  /** Starts to copy some of the slots, unless a catch-up to that node is under way. */
  catchUp(stream: ReplicationStream, wanted: readonly number[]): void {
    if (stream.isCatchingUp) return;
    const slots = wanted.slice(0, catchUpSlotsMax);
    const theirs = new Map(slots.map((slot) => [slot, stream.progress.get(slot) as Position]));
    stream.isCatchingUp = true;
    for (const slot of slots) stream.progress.set(slot, 'copying');
    this.#parts.journal.regroup(this.all);
    new CatchUp(this.#parts.storage, stream).run(theirs).then(
      ({ fromLog }) => {
        if (stream.isClosed) return;
        this.#parts.world.log.debug({ to: stream.member.id, slots: slots.length, fromLog }, 'copied slots');
        stream.isCatchingUp = false;
        for (const slot of slots) stream.progress.set(slot, 'current');
        this.#changed();
      },
      (error) => {
        if (error instanceof Bug) throw error;
        stream.connection.close();
      },
    );
  }

  /** Stops streaming the slots. Resolves once the backup knows, or cannot be told. */
  async release(stream: ReplicationStream, slots: readonly number[]): Promise<void> {
    const held = slots.filter((slot) => stream.progress.delete(slot));
    if (held.length === 0) return;
    this.#parts.journal.regroup(this.all);
    await stream.connection.call('release', { slots: held }).catch(() => {});
  }

  #open(member: Member): ReplicationStream {
    const { dialler, journal, self, world } = this.#parts;
    const stream = new ReplicationStream(world.clock, self.incarnation, member, dialler.dial(member.address), () =>
      journal.advance(),
    );
    this.#byNode.set(member.id, stream);
    stream.connection.onClose(() => {
      // What it had not acknowledged is in doubt until the replica manager has looked at each slot.
      journal.block(true);
      this.#byNode.delete(member.id);
      this.#changed();
    });
    return stream;
  }

  #markAway({ incarnation }: Member): void {
    if (this.#away.has(incarnation)) return;
    this.#away.add(incarnation);
    this.#onChange();
    this.#parts.world.clock.after(redialMs, () => {
      this.#away.delete(incarnation);
      this.#onChange();
    });
  }

  #changed(): void {
    this.#parts.journal.regroup(this.all);
    this.#onChange();
  }
}
