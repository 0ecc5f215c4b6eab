import { orderFor, regroupSize } from './order.ts';
import { type Position, rankOf } from './position.ts';

/** A node of the B-tree. Child `i` covers the positions between members `i - 1` and `i`; the bottom has none. */
export interface Group<T> {
  readonly members: T[];
  readonly children: Group<T>[];
}

/** A B-tree whose order grows with its size, so that it never has more than `hopLimit - 1` levels. */
export class Tree<T extends Position> {
  readonly #hopLimit: number;
  #order: number;
  #size = 0;
  #top: Group<T> = { members: [], children: [] };

  constructor(hopLimit: number) {
    this.#hopLimit = hopLimit;
    this.#order = orderFor(0, hopLimit);
  }

  get order(): number {
    return this.#order;
  }

  get size(): number {
    return this.#size;
  }

  get top(): Group<T> {
    return this.#top;
  }

  /** Every member, in the directory's order. */
  members(): T[] {
    const list = ({ members, children }: Group<T>): T[] =>
      children.length === 0 ? members : children.flatMap((child, at) => list(child).concat(members.slice(at, at + 1)));
    return [...list(this.#top)];
  }

  /** Inserts in the order given, after regrouping once for all. An id that is already there is passed over. */
  insert(members: readonly T[]): void {
    const size = this.#size + members.length;
    if (size >= regroupSize(this.#order, this.#hopLimit)) this.#regroup(orderFor(size, this.#hopLimit));
    for (const member of members) this.#insertOne(member);
  }

  /** An id that is not there is passed over. */
  remove(position: Position): void {
    this.#removeBelow(this.#top, position);
    if (this.#top.members.length === 0) this.#top = this.#top.children[0] ?? this.#top;
  }

  #regroup(order: number): void {
    const members = this.members();
    this.#order = order;
    this.#size = 0;
    this.#top = { members: [], children: [] };
    for (const member of members) this.#insertOne(member);
  }

  #insertOne(member: T): void {
    this.#insertBelow(this.#top, member);
    if (this.#top.members.length < this.#order) return;
    this.#top = { members: [], children: [this.#top] };
    split(this.#top, 0);
  }

  #insertBelow(group: Group<T>, member: T): void {
    const at = rankOf(group.members, member);
    if (group.members[at]?.id === member.id) return;
    const child = group.children[at];
    if (child) {
      this.#insertBelow(child, member);
      if (child.members.length === this.#order) split(group, at);
    } else {
      group.members.splice(at, 0, member);
      this.#size++;
    }
  }

  #removeBelow(group: Group<T>, position: Position): void {
    const at = rankOf(group.members, position);
    const isHere = group.members[at]?.id === position.id;
    const child = group.children[at];
    if (child) {
      // An inner member parts two groups, so its neighbour from the bottom takes its place.
      if (isHere) group.members[at] = lastOf(child);
      this.#removeBelow(child, isHere ? group.members[at]! : position);
      this.#refill(group, at);
    } else if (isHere) {
      group.members.splice(at, 1);
      this.#size--;
    }
  }

  #refill(parent: Group<T>, at: number): void {
    const fewest = Math.ceil(this.#order / 2) - 1;
    const spare = (index: number): number => (parent.children[index]?.members.length ?? 0) - fewest;
    if (spare(at) >= 0) return;
    if (spare(at - 1) > 0) borrowFromLeft(parent, at);
    else if (spare(at + 1) > 0) borrowFromRight(parent, at);
    else merge(parent, Math.max(0, at - 1));
  }
}

function lastOf<T>(group: Group<T>): T {
  const child = group.children.at(-1);
  return child ? lastOf(child) : group.members.at(-1)!;
}

/** The middle member of child `at` moves up, and those after it become a new group. */
function split<T>(parent: Group<T>, at: number): void {
  const full = parent.children[at]!;
  const after = (full.members.length >>> 1) + 1;
  parent.children.splice(at + 1, 0, { members: full.members.splice(after), children: full.children.splice(after) });
  parent.members.splice(at, 0, full.members.pop()!);
}

function borrowFromLeft<T>(parent: Group<T>, at: number): void {
  const [left, short] = [parent.children[at - 1]!, parent.children[at]!];
  short.members.unshift(parent.members[at - 1]!);
  short.children.unshift(...left.children.splice(-1));
  parent.members[at - 1] = left.members.pop()!;
}

function borrowFromRight<T>(parent: Group<T>, at: number): void {
  const [short, right] = [parent.children[at]!, parent.children[at + 1]!];
  short.members.push(parent.members[at]!);
  short.children.push(...right.children.splice(0, 1));
  parent.members[at] = right.members.shift()!;
}

/** Children `at` and `at + 1` become one, around the member that parted them. */
function merge<T>(parent: Group<T>, at: number): void {
  const left = parent.children[at]!;
  const right = parent.children.splice(at + 1, 1)[0]!;
  left.members.push(...parent.members.splice(at, 1), ...right.members);
  left.children.push(...right.children);
}
