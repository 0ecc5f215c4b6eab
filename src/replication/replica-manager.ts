import { invariant } from '../base/errors.ts';
import type { Cancel } from '../base/world.ts';
import {
  type Arrange,
  type Edit,
  isAlive,
  liveMember,
  type NodeId,
  type Topology,
  wantedCopies,
} from '../topology/topology.ts';
import { discard, isEmpty } from './discard.ts';
import type { ReadPromises } from './read-lease.ts';
import type { ReplicationStream } from './stream.ts';
import { ReplicationStreams, type StreamsParts } from './streams.ts';
import { areCopiesInSync, type Phase, restlessSlots, type SlotView, type Step, survey } from './survey.ts';

/** Slots handed over in one epoch. Their keys pause while the new owner opens them all. */
const handOverSlotsMax = 512;
/** How often slots that wait for their handlers are looked at. */
const windDownPollMs = 50;

export interface ReplicaManagerParts extends StreamsParts {
  /** Those that this node has given as a backup. */
  readonly promises: Pick<ReadPromises, 'keptUntilMs'>;
  /** Sends a request to the keeper, again and again until the topology shows it. */
  arrange(request: Arrange): void;
  /** These slots may be served from now on. */
  open(slots: readonly number[]): void;
  /** Names all slots that are about to move, and returns those that may now. The others have handlers to finish. */
  windDown(slots: readonly number[]): readonly number[];
  /** Nothing more may be written to these slots. */
  close(slots: readonly number[]): void;
}

/** Lists of slots, by what is to be done and to whom. */
type Chores = Map<NodeId, Record<Step | 'switch', number[]>>;

interface Findings {
  readonly chores: Chores;
  /** The slots that could be handed over now. */
  readonly ready: [slot: number, target: NodeId][];
  /** Whether some copy that counts as in sync may lack a record. */
  readonly isBlocked: boolean;
}

/**
 * An owner's care of its slots: it keeps their copies in sync, and hands each over when the plan wants it elsewhere.
 * It acts only on what it sees now, so an interrupted step needs no undoing: the next look picks up from there.
 */
export class ReplicaManager {
  readonly #parts: ReplicaManagerParts;
  readonly #streams: ReplicationStreams;
  readonly #phases = new Map<number, Phase>();
  /** To whom the slots that are draining or drained go. */
  readonly #targets = new Map<number, NodeId>();
  /** The slots that are served, or still have batches to commit. */
  readonly #open = new Set<number>();
  /** The slots that go as soon as their handlers have ended. */
  #windingDown = new Set<number>();
  #cancelPoll: Cancel | undefined;
  #cancelWait: Cancel | undefined;
  #topology: Topology;
  /** The one request that the topology does not show yet, and the streams that it would make in sync. */
  #asked: { readonly request: Arrange; readonly admitted: readonly ReplicationStream[] } | undefined;
  #isLookDue = false;
  #isClosed = false;

  constructor(parts: ReplicaManagerParts, topology: Topology) {
    this.#parts = parts;
    this.#topology = topology;
    this.#streams = new ReplicationStreams(parts, () => this.#lookSoon());
  }

  /** Whether a slot of this node has a staying node that holds it, or is about to. */
  get canHandOver(): boolean {
    const topology = this.#topology;
    const staying = new Set(topology.members.filter((m) => isAlive(m) && m.state !== 'leaving').map(({ id }) => id));
    const copiesOf = (slot: number): NodeId[] => [...topology.inSync[slot]!, ...wantedCopies(topology, slot)];
    return [...this.#phases.keys()].some((slot) => copiesOf(slot).some((node) => staying.has(node)));
  }

  /** The topology must show this incarnation as alive. */
  update(topology: Topology): void {
    const { self, journal, storage } = this.#parts;
    this.#topology = topology;
    journal.epoch = topology.epoch;
    for (const { member, connection } of this.#streams.all) {
      if (!liveMember(topology, member.id, member.incarnation)) connection.close();
    }
    if (this.#asked && liveMember(topology, self.id, self.incarnation)!.arranged >= this.#asked.request.number) {
      // Whether or not a switch went through, its slots start afresh.
      for (const { kind, slots } of this.#asked.request.edits) if (kind === 'switch') this.#forget(slots);
      this.#asked = undefined;
    }
    const isStale = (slot: number): boolean =>
      storage.position(slot).epoch < topology.births[slot]! && !isEmpty(storage, slot);
    const gained = slotsGained(topology, self.id, this.#phases);
    for (const slot of gained) this.#phases.set(slot, 'taking');
    discard(storage, gained.filter(isStale));
    this.#look();
  }

  unneededCopies(node: NodeId, slots: readonly number[]): number[] {
    const [asked, stream] = [this.#askedSlots(), this.#streams.of(node)];
    const isNeeded = (slot: number): boolean =>
      this.#topology.inSync[slot]!.includes(node) || asked.has(slot) || stream?.progress.has(slot) === true;
    return slots.filter((slot) => this.#phases.has(slot) && !isNeeded(slot));
  }

  close(): void {
    this.#isClosed = true;
    this.#cancelWait?.();
    for (const { connection } of this.#streams.all) connection.close();
  }

  #lookSoon(): void {
    if (this.#isLookDue) return;
    this.#isLookDue = true;
    this.#parts.world.clock.soon(() => {
      this.#isLookDue = false;
      this.#look();
    });
  }

  /**
   * Its loops over all slots are functions of their own. V8 would else compile all of this anew for each branch that a
   * move takes for the first time, just when the node is busiest.
   */
  #look(): void {
    if (this.#isClosed) return;
    const view = this.#view();
    const asked = this.#askedSlots();
    const restless = restlessSlots(view, this.#phases);
    const { chores, ready, isBlocked } = this.#survey(view, restless, asked);
    this.#releaseUnwanted(asked);
    this.#do(chores, view);
    this.#handOver(ready, view);
    this.#openHeld(view);
    this.#parts.journal.block(isBlocked);
  }

  #survey(view: SlotView, slots: readonly number[], asked: ReadonlySet<number>): Findings {
    const { topology } = view;
    const chores: Chores = new Map();
    const note = (chore: Step | 'switch', node: NodeId, slot: number): void => {
      if (!chores.has(node)) chores.set(node, { claim: [], catchUp: [], admit: [], expel: [], settle: [], switch: [] });
      chores.get(node)![chore].push(slot);
    };
    const ready: Findings['ready'] = [];
    const mayTake = this.#hasKeptPromises();
    // A copy that is proposed counts as in sync already: the keeper may agree at any moment.
    let isBlocked = this.#asked?.admitted.some((stream) => stream.isClosed) ?? false;

    for (const slot of slots) {
      const phase = this.#phases.get(slot)!;
      if (phase === 'drained') note('switch', this.#targets.get(slot)!, slot);
      if (phase === 'drained' || phase === 'releasing') continue;
      const { isInSync, steps, target } = survey(view, slot, phase);
      if (phase === 'taking' && isInSync && !asked.has(slot) && mayTake) {
        this.#phases.set(slot, 'held');
        this.#lookSoon();
      }
      if (this.#open.has(slot)) isBlocked ||= !isInSync || topology.inSync[slot]!.length < topology.settings.minCopies;
      if (asked.has(slot)) continue;
      for (const [step, node] of steps) note(step, node, slot);
      if (target !== undefined && steps.length === 0) ready.push([slot, target]);
    }
    return { chores, ready, isBlocked };
  }

  /** Until then an owner that was taken for crashed may be answering reads, so nothing of it is served or passed on. */
  #hasKeptPromises(): boolean {
    const { world, promises } = this.#parts;
    const leftMs = promises.keptUntilMs - world.clock.now();
    this.#cancelWait?.();
    this.#cancelWait = leftMs > 0 ? world.clock.after(leftMs, () => this.#look()) : undefined;
    return leftMs <= 0;
  }

  #view(): SlotView {
    const topology = this.#topology;
    const members = new Map(topology.members.map((member) => [member.id, member]));
    return {
      topology,
      members,
      self: members.get(this.#parts.self.id)!,
      position: (slot) => this.#parts.storage.position(slot),
      progress: (node, slot) => this.#streams.progress(members.get(node), slot),
    };
  }

  #isCalm(slot: number): boolean {
    return this.#streams.all.every(({ progress }) => !isUnderWay(progress.get(slot)));
  }

  #do(chores: Chores, { members, self, topology }: SlotView): void {
    const edits: Edit[] = [];
    const admitted: ReplicationStream[] = [];
    for (const [node, { claim, catchUp, ...byKind }] of chores) {
      const member = members.get(node);
      if (claim.length > 0) this.#streams.claim(member!, claim, topology.epoch);
      if (catchUp.length > 0) this.#streams.catchUp(this.#streams.of(node)!, catchUp);
      if (byKind.admit.length > 0) admitted.push(this.#streams.of(node)!);
      for (const [kind, slots] of Object.entries(byKind) as [Edit['kind'], number[]][]) {
        if (slots.length > 0) edits.push({ kind, node, incarnation: member?.incarnation ?? '', slots });
      }
    }
    if (this.#asked || edits.length === 0) return;
    const { id: node, incarnation, arranged } = self;
    this.#asked = { request: { kind: 'arrange', node, incarnation, number: arranged + 1, edits }, admitted };
    this.#parts.arrange(this.#asked.request);
  }

  /** Lets go of copies that are neither in sync nor meant to be, so that their nodes can delete them. */
  #releaseUnwanted(asked: ReadonlySet<number>): void {
    for (const stream of this.#streams.all) {
      void this.#streams.release(stream, unwantedOn(stream, this.#topology, asked));
    }
  }

  #openHeld(view: SlotView): void {
    const { topology, self } = view;
    if (self.state === 'quiet' || self.lacksApp) return;
    const barred = new Set([...topology.quiet.flatMap(({ slots }) => slots), ...(topology.salvaged ?? [])]);
    const slots = [...this.#phases.keys()]
      .filter((slot) => !this.#open.has(slot) && this.#phases.get(slot) === 'held' && !barred.has(slot))
      .filter((slot) => topology.inSync[slot]!.length >= topology.settings.minCopies && areCopiesInSync(view, slot));
    for (const slot of slots) this.#open.add(slot);
    if (slots.length > 0) this.#parts.open(slots);
  }

  #handOver(ready: readonly [slot: number, target: NodeId][], { self }: SlotView): void {
    // A hand-over would queue behind a request to the keeper, and copying slows the commits that it waits for. A slot
    // that is served here meanwhile can wait.
    const isBusy = this.#asked || this.#targets.size > 0 || this.#streams.all.some(({ isCatchingUp }) => isCatchingUp);
    const canWait = isBusy && self.state !== 'leaving';
    const isWindingDown = ([slot]: [number, NodeId]): boolean => this.#windingDown.has(slot);
    const others = ready.filter((it) => !isWindingDown(it) && !(canWait && this.#open.has(it[0])));
    // All slots of a node that leaves wind down at once, since its time is short.
    const chosen = new Map([...ready.filter(isWindingDown), ...others].filter(([slot]) => this.#isCalm(slot)));
    const room = handOverSlotsMax - this.#targets.size;
    const slots = [...chosen.keys()].slice(0, self.state === 'leaving' ? undefined : room);
    const going = this.#parts.windDown(slots).slice(0, room);
    for (const slot of going) this.#targets.set(slot, chosen.get(slot)!);
    this.#windingDown = new Set(slots.filter((slot) => !this.#targets.has(slot)));
    this.#cancelPoll?.();
    if (this.#windingDown.size > 0)
      this.#cancelPoll = this.#parts.world.clock.after(windDownPollMs, () => this.#look());
    if (going.length > 0) void this.#drain(going);
  }

  async #drain(slots: readonly number[]): Promise<void> {
    const wasOpen = slots.filter((slot) => this.#open.has(slot));
    for (const slot of slots) this.#phases.set(slot, 'draining');
    if (wasOpen.length > 0) {
      this.#parts.close(wasOpen);
      await this.#parts.journal.committed(false);
    }
    // A slot whose copies have come to need work meanwhile is served again, and handed over later.
    const asked = this.#askedSlots();
    const going: number[] = [];
    for (const slot of slots) {
      const goes = this.#isCalm(slot) && !asked.has(slot);
      this.#open.delete(slot);
      this.#phases.set(slot, goes ? 'releasing' : 'held');
      if (goes) going.push(slot);
      else this.#targets.delete(slot);
    }
    await Promise.all(this.#streams.all.map((stream) => this.#streams.release(stream, going)));
    for (const slot of going) this.#phases.set(slot, 'drained');
    this.#lookSoon();
  }

  #askedSlots(): Set<number> {
    return new Set(this.#asked?.request.edits.flatMap(({ slots }) => slots));
  }

  #forget(slots: readonly number[]): void {
    for (const slot of slots) {
      this.#phases.delete(slot);
      this.#targets.delete(slot);
    }
  }
}

function slotsGained({ owners }: Topology, self: NodeId, phases: ReadonlyMap<number, Phase>): number[] {
  const gained: number[] = [];
  for (let slot = 0; slot < owners.length; slot++) {
    if (owners[slot] !== self) invariant(!phases.has(slot), 'a live owner loses a slot only by handing it over');
    else if (!phases.has(slot)) gained.push(slot);
  }
  return gained;
}

function unwantedOn({ member, progress }: ReplicationStream, topology: Topology, asked: ReadonlySet<number>): number[] {
  return [...progress.keys()]
    .filter((slot) => !topology.inSync[slot]!.includes(member.id))
    .filter(
      (slot) =>
        !asked.has(slot) && !isUnderWay(progress.get(slot)) && !wantedCopies(topology, slot).includes(member.id),
    );
}

const isUnderWay = (progress: unknown): boolean => progress === 'claiming' || progress === 'copying';
