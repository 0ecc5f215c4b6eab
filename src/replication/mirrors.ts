import { Bug } from '../base/errors.ts';
import type { World } from '../base/world.ts';
import { comparePositions, type Position, type Storage } from '../storage/contract.ts';
import type { Identity, Member, NodeId } from '../topology/topology.ts';
import type { Dialler } from '../wire/dialler.ts';
import { CatchUp } from './catch-up.ts';
import type { Journal } from './journal.ts';
import { Mirror, type Standing } from './mirror.ts';

/** How long a node counts as away after it could not be reached. */
const redialMs = 200;
/** Slots in one catch-up. They become in sync together, so a long copy makes progress that a fault cannot undo. */
const catchUpSlotsMax = 512;

export interface MirrorsParts {
  readonly world: World;
  readonly self: Identity;
  readonly storage: Storage;
  readonly journal: Journal;
  readonly dialler: Dialler;
}

/** An owner's streams to the other nodes that hold its slots, and what it knows of their copies. */
export class Mirrors {
  readonly #parts: MirrorsParts;
  readonly #onChange: () => void;
  readonly #byNode = new Map<NodeId, Mirror>();
  /** The incarnations that could not be reached just now. */
  readonly #away = new Set<string>();

  constructor(parts: MirrorsParts, onChange: () => void) {
    this.#parts = parts;
    this.#onChange = onChange;
  }

  of(node: NodeId): Mirror | undefined {
    return this.#byNode.get(node);
  }

  get all(): Mirror[] {
    return [...this.#byNode.values()];
  }

  standing(member: Member | undefined, slot: number): Standing | 'away' | 'unknown' {
    if (!member || member.state === 'down' || this.#away.has(member.incarnation)) return 'away';
    return this.#byNode.get(member.id)?.standings.get(slot) ?? 'unknown';
  }

  /** Takes the member's copies over from whoever wrote them, and learns where they stand. */
  claim(member: Member, slots: readonly number[], epoch: number): void {
    const { self, storage } = this.#parts;
    const mirror = this.#byNode.get(member.id) ?? this.#open(member);
    for (const slot of slots) mirror.standings.set(slot, 'claiming');
    const claim = { owner: self.id, incarnation: self.incarnation, backupIncarnation: member.incarnation };
    mirror.connection.call('claim', { ...claim, epoch, slots }).then(
      (positions) => {
        for (const [index, slot] of slots.entries()) {
          if (mirror.standings.get(slot) !== 'claiming') continue;
          const theirs = positions[index]!;
          mirror.standings.set(slot, comparePositions(theirs, storage.position(slot)) === 0 ? 'current' : theirs);
        }
        this.#changed();
      },
      () => {
        this.#markAway(member);
        mirror.connection.close();
      },
    );
  }

  /** Starts to copy some of the slots, unless a catch-up to that node is under way. */
  catchUp(mirror: Mirror, wanted: readonly number[]): void {
    if (mirror.isCatchingUp) return;
    const slots = wanted.slice(0, catchUpSlotsMax);
    const theirs = new Map(slots.map((slot) => [slot, mirror.standings.get(slot) as Position]));
    mirror.isCatchingUp = true;
    for (const slot of slots) mirror.standings.set(slot, 'copying');
    this.#parts.journal.regroup(this.all);
    new CatchUp(this.#parts.storage, mirror).run(theirs).then(
      ({ fromLog }) => {
        if (mirror.isClosed) return;
        this.#parts.world.log.debug({ to: mirror.member.id, slots: slots.length, fromLog }, 'copied slots');
        mirror.isCatchingUp = false;
        for (const slot of slots) mirror.standings.set(slot, 'current');
        this.#changed();
      },
      (error) => {
        if (error instanceof Bug) throw error;
        mirror.connection.close();
      },
    );
  }

  /** Stops streaming the slots. Resolves once the backup knows, or cannot be told. */
  async release(mirror: Mirror, slots: readonly number[]): Promise<void> {
    const held = slots.filter((slot) => mirror.standings.delete(slot));
    if (held.length === 0) return;
    this.#parts.journal.regroup(this.all);
    await mirror.connection.call('release', { slots: held }).catch(() => {});
  }

  #open(member: Member): Mirror {
    const { dialler, journal } = this.#parts;
    const mirror = new Mirror(member, dialler.dial(member.address), () => journal.advance());
    this.#byNode.set(member.id, mirror);
    mirror.connection.onClose(() => {
      // What it had not acknowledged is in doubt until custody has looked at each slot.
      journal.block(true);
      this.#byNode.delete(member.id);
      this.#changed();
    });
    return mirror;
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
