import { comparePositions, type Position } from '../storage/contract.ts';
import { isSalvaged, type Member, mayInherit, type NodeId, type Topology, wantedCopies } from '../topology/topology.ts';
import type { Progress } from './stream.ts';

/**
 * An owner's progress with one slot.
 * - `taking`: it is comparing the in-sync copies with its own, and has written nothing.
 * - `held`: they agree. It is served as soon as no quiet forbids it.
 * - `draining`: it is no longer served, and its last batches are being committed.
 * - `releasing`: its backups are being told to expect another owner.
 * - `drained`: it can be handed over.
 */
export type Phase = 'taking' | 'held' | 'draining' | 'releasing' | 'drained';

/** What to do about a node's copy of a slot. Only `settle` is about the owner's own. */
export type Step = 'claim' | 'catchUp' | 'admit' | 'expel' | 'settle';

export interface SlotView {
  readonly topology: Topology;
  readonly self: Member;
  readonly members: ReadonlyMap<NodeId, Member>;
  position(slot: number): Position;
  progress(node: NodeId, slot: number): Progress | 'away' | 'unknown';
}

export interface SlotFindings {
  /** See `areCopiesInSync`. */
  readonly isInSync: boolean;
  readonly steps: readonly (readonly [Step, NodeId])[];
  /** Who should own the slot instead, and can. */
  readonly target: NodeId | undefined;
}

/** Every in-sync copy has, or is being sent, every record. Only then may a slot open, or anything be acknowledged. */
export function areCopiesInSync({ topology, self, progress }: SlotView, slot: number): boolean {
  return topology.inSync[slot]!.every((node) => node === self.id || progress(node, slot) === 'current');
}

/** The slots that are worth a survey: all but those that are held, whole and where the plan wants them. */
export function restlessSlots(view: SlotView, phases: ReadonlyMap<number, Phase>): number[] {
  const { topology, self } = view;
  const isAtRest = (slot: number): boolean => {
    const [copies, backups] = [topology.inSync[slot]!, topology.backups[slot]!];
    return (
      phases.get(slot) === 'held' &&
      !isSalvaged(topology, slot) &&
      topology.plan.owners[slot] === self.id &&
      copies.length === 1 + backups.length &&
      copies.length >= topology.settings.minCopies &&
      backups.every((node) => copies.includes(node)) &&
      areCopiesInSync(view, slot)
    );
  };
  return self.state === 'leaving' ? [...phases.keys()] : [...phases.keys()].filter((slot) => !isAtRest(slot));
}

/** Decides what an owner should do next for one slot. Changes nothing. */
export function survey(view: SlotView, slot: number, phase: Phase): SlotFindings {
  const { topology, self, members } = view;
  const others = topology.inSync[slot]!.filter((node) => node !== self.id);
  const wanted = wantedCopies(topology, slot);
  const steps: [Step, NodeId][] = [];
  const isInSync = areCopiesInSync(view, slot);
  let isBusy = false;
  let ahead: [NodeId, Position] | undefined;

  for (const node of others) {
    const progress = view.progress(node, slot);
    if (progress === 'current') continue;
    isBusy ||= progress === 'unknown' || progress === 'claiming';
    if (progress === 'unknown') steps.push(['claim', node]);
    else if (phase === 'taking' && typeof progress === 'object' && isAhead(view, slot, progress)) {
      if (!ahead || comparePositions(progress, ahead[1]) > 0) ahead = [node, progress];
    } else if (progress === 'away') {
      // After an outage the others are starting too. Until this node may serve, waiting for them costs nothing.
      // After an accepted loss, the copy that is away may be the only one with any data.
      if (self.state !== 'quiet' && !(phase === 'taking' && isSalvaged(topology, slot))) steps.push(['expel', node]);
    } else if (progress !== 'claiming') steps.push(['expel', node]);
  }
  // The copy that has the most becomes the owner, so that nothing is lost even if a disk dropped synced writes.
  if (ahead) return { isInSync, steps, target: !isBusy && mayInherit(members.get(ahead[0])!) ? ahead[0] : undefined };
  if (phase === 'taking') return { isInSync, steps, target: undefined };
  if (isSalvaged(topology, slot)) return { isInSync, steps: [...steps, ['settle', self.id]], target: undefined };

  for (const node of wanted) {
    if (node === self.id || others.includes(node) || members.get(node)?.state === 'leaving') continue;
    const progress = view.progress(node, slot);
    isBusy ||= progress !== 'away';
    if (progress === 'unknown') steps.push(['claim', node]);
    else if (progress === 'current') steps.push(['admit', node]);
    else if (typeof progress === 'object') steps.push(['catchUp', node]);
  }
  // A draining slot gets new copies too: with `minCopies`, its last batches may be waiting for one.
  if (!isInSync || isBusy || phase === 'draining') return { isInSync, steps, target: undefined };

  if (wanted[0] === self.id && wanted.every((node) => node === self.id || others.includes(node))) {
    for (const node of others) if (!wanted.includes(node)) steps.push(['expel', node]);
  }
  return { isInSync, steps, target: steps.length === 0 ? transferTargetOf(view, slot) : undefined };
}

/** The planned owner once it is in sync; for a node that is stopping, any in-sync copy that stays. */
function transferTargetOf({ topology, self, members }: SlotView, slot: number): NodeId | undefined {
  const able = topology.inSync[slot]!.filter((node) => node !== self.id && members.get(node)?.state === 'up');
  const planned = topology.plan.owners[slot]!;
  if (able.includes(planned)) return planned;
  return self.state === 'leaving' && !self.departing ? able[slot % able.length] : undefined;
}

function isAhead(view: SlotView, slot: number, theirs: Position): boolean {
  return theirs.epoch >= view.topology.births[slot]! && comparePositions(theirs, view.position(slot)) > 0;
}
