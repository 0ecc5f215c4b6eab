// Who owns each slot now, and who is in sync. The rules here are what keeps an acknowledged write safe.
import {
  type Arrange,
  admissionOf,
  isAlive,
  liveMember,
  type Member,
  mayInherit,
  type NodeId,
  type Topology,
} from './topology.ts';

/** A table by slot that is copied on its first change, so that an untouched one stays the same array. */
class Column<Cell> {
  cells: readonly Cell[];
  #copy: Cell[] | undefined;

  constructor(cells: readonly Cell[]) {
    this.cells = cells;
  }

  set(slot: number, cell: Cell): void {
    this.#copy ??= [...this.cells];
    this.#copy[slot] = cell;
    this.cells = this.#copy;
  }
}

export function slotsWhere<Cell>(cells: readonly Cell[], fits: (cell: Cell) => boolean): number[] {
  const slots: number[] = [];
  for (let slot = 0; slot < cells.length; slot++) if (fits(cells[slot]!)) slots.push(slot);
  return slots;
}

export function applyEdits(topology: Topology, { node: owner, edits }: Arrange): Topology {
  const owners = new Column(topology.owners);
  const inSync = new Column(topology.inSync);
  const settled = new Set<number>();
  for (const { kind, node, incarnation, slots } of edits) {
    const target = liveMember(topology, node, incarnation);
    for (const slot of slots) {
      if (owners.cells[slot] !== owner) continue;
      if (kind === 'settle') settled.add(slot);
      if (node === owner) continue;
      const copies = inSync.cells[slot]!;
      if (!copies.includes(node)) {
        if (kind === 'admit' && target) inSync.set(slot, [...copies, node]);
      } else if (kind === 'expel') {
        inSync.set(slot, without(copies, node));
      } else if (kind === 'switch' && target && mayInherit(target)) {
        owners.set(slot, node);
      }
    }
  }
  const next = { ...topology, owners: owners.cells, inSync: inSync.cells };
  return settled.size > 0 ? { ...next, salvaged: topology.salvaged?.filter((slot) => !settled.has(slot)) ?? [] } : next;
}

/** Finds an owner for each slot that lacks a live one, wherever that needs no guess. */
export function fillVacancies(topology: Topology): Topology {
  const members = new Map(topology.members.map((member) => [member.id, member]));
  const isLive = (id: NodeId): boolean => members.has(id) && isAlive(members.get(id)!);
  const isVolatile = topology.settings.durability === 'memory';
  const stranded = new Set(topology.stranded.flatMap(({ slots }) => slots));
  const owners = new Column(topology.owners);
  const inSync = new Column(topology.inSync);
  const births = new Column(topology.births);
  const gained = new Map<Member, number>();
  const burden = (member: Member): number => ((gained.get(member) ?? 0) + 1) / (member.capacity || Number.MIN_VALUE);

  for (const slot of slotsWhere(topology.owners, (owner) => !isLive(owner))) {
    const copies = topology.inSync[slot]!.map((id) => members.get(id)!);
    const planned = topology.plan.owners[slot]!;
    const [target] = copies.filter(isAlive).sort((a, b) => readiness(a) - readiness(b) || burden(a) - burden(b));
    if (target) {
      owners.set(slot, target.id);
      gained.set(target, (gained.get(target) ?? 0) + 1);
    } else if (isLive(planned) && !stranded.has(slot) && copies.every((copy) => isVolatile && copy.retired)) {
      // No copy is left that anybody waits for.
      owners.set(slot, planned);
      inSync.set(slot, [planned]);
      births.set(slot, topology.epoch);
    }
  }
  const rewoundAt = births.cells === topology.births ? topology.rewoundAt : topology.epoch;
  return { ...topology, owners: owners.cells, inSync: inSync.cells, births: births.cells, rewoundAt };
}

/** Takes a member that is down out of every in-sync set. Slots that only it held are stranded. */
export function dropCopies(topology: Topology, member: Member): Topology {
  const { id, copy } = member;
  const owners = new Column(topology.owners);
  const inSync = new Column(topology.inSync);
  const slots: number[] = [];
  for (const slot of slotsWhere(topology.inSync, (copies) => copies.includes(id))) {
    const others = without(topology.inSync[slot]!, id);
    inSync.set(slot, others);
    if (topology.owners[slot] === id) owners.set(slot, others[0] ?? '');
    if (others.length === 0) slots.push(slot);
  }
  const canReturn = slots.length > 0 && topology.settings.durability === 'disk';
  const stranded = canReturn
    ? [...topology.stranded, { node: id, copy, slots, admission: admissionOf(member) }]
    : topology.stranded;
  return { ...topology, owners: owners.cells, inSync: inSync.cells, stranded };
}

/** Gives a member back the slots that were stranded for want of its copy. */
export function restoreCopies(topology: Topology, { id, copy }: Member): Topology {
  const found = topology.stranded.find((stranded) => stranded.copy === copy);
  if (!found) return topology;
  const inSync = new Column(topology.inSync);
  for (const slot of found.slots) inSync.set(slot, [id]);
  return { ...topology, inSync: inSync.cells, stranded: without(topology.stranded, found) };
}

/**
 * Ends the wait of slots whose last in-sync copy was given up. Any member may still have an older copy, so all count
 * as in sync, and the owner finds the one that has the most as it does after any crash. Unlike then, it cannot do
 * without a copy that is away, so the slots are marked until it has seen them all.
 */
export function salvage(topology: Topology): Topology {
  const { members, stranded, plan } = topology;
  const slots = stranded.flatMap(({ slots, isGivenUp }) => (isGivenUp ? slots : []));
  if (slots.length === 0 || !members.every(isAlive) || !plan.owners[0]) return topology;
  const owners = new Column(topology.owners);
  const inSync = new Column(topology.inSync);
  const everyone = members.map(({ id }) => id);
  for (const slot of slots) {
    owners.set(slot, plan.owners[slot]!);
    inSync.set(slot, everyone);
  }
  const left = stranded.filter(({ isGivenUp }) => !isGivenUp);
  const salvaged = [...new Set([...(topology.salvaged ?? []), ...slots])];
  return {
    ...topology,
    owners: owners.cells,
    inSync: inSync.cells,
    stranded: left,
    salvaged,
    rewoundAt: topology.epoch,
  };
}

function readiness(member: Member): number {
  return ['up', 'quiet', 'leaving'].indexOf(member.state);
}

function without<Item>(items: readonly Item[], item: Item): Item[] {
  return items.filter((other) => other !== item);
}
