import type { Entry } from './layout.ts';
import { type Position, rankOf } from './position.ts';
import type { Group } from './tree.ts';

/** The way into a group. */
export interface GroupRoute {
  /** Its members of highest capacity, which share its lookups. */
  readonly superNodes: readonly Entry[];
  /** The next in capacity, asked when they do not answer. */
  readonly standby: Entry | undefined;
  /** Levels from this group to the bottom, itself included. */
  readonly levels: number;
}

/** All that one member routes by. Every member of a group has the same, so any can stand in for a super node. */
export interface Routes {
  readonly top: GroupRoute;
  readonly members: readonly Entry[];
  readonly children: readonly GroupRoute[];
}

export type Step =
  | { readonly kind: 'member'; readonly member: Entry }
  | { readonly kind: 'group'; readonly group: GroupRoute }
  | { readonly kind: 'absent' };

/** A group's lookups grow with the members in and below it, so it gets a super node for each so many. */
const membersPerSuperNode = 256;
/** Keeps routes small, and bounds the attempts on one group. */
const superNodesMax = 4;

/** Each member's routes, by id. */
export function routeTables(topGroup: Group<Entry>): Map<string, Routes> {
  const tables: Omit<Routes, 'top'>[] = [];
  const visit = (group: Group<Entry>): { route: GroupRoute; covered: number } => {
    const below = group.children.map(visit);
    const covered = below.reduce((sum, child) => sum + child.covered, group.members.length);
    const count = Math.min(superNodesMax, Math.ceil(covered / membersPerSuperNode));
    const ranked = group.members.toSorted((a, b) => b.capacity - a.capacity);
    const levels = 1 + (below[0]?.route.levels ?? 0);
    tables.push({ members: [...group.members], children: below.map((child) => child.route) });
    return { route: { superNodes: ranked.slice(0, count), standby: ranked[count], levels }, covered };
  };
  const top = visit(topGroup).route;
  const byMember = new Map<string, Routes>();
  for (const { members, children } of tables) {
    const routes = { top, members, children };
    for (const { id } of members) byMember.set(id, routes);
  }
  return byMember;
}

/** Where a lookup goes next from a group that it has reached. */
export function nextStep(routes: Routes, target: Position): Step {
  const at = rankOf(routes.members, target);
  const member = routes.members[at];
  if (member?.id === target.id) return { kind: 'member', member };
  const group = routes.children[at];
  return group ? { kind: 'group', group } : { kind: 'absent' };
}

/** Whom to ask in a group, first choice first. Different values of `spread` start at different super nodes. */
export function contactsOf({ superNodes, standby }: GroupRoute, spread: number): Entry[] {
  const first = spread % superNodes.length;
  return [...superNodes.slice(first), ...superNodes.slice(0, first), ...(standby ? [standby] : [])];
}
