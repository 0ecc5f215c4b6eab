import { randomId } from '../base/random.ts';
import { bestOf, candidateIn, type Seat } from './group.ts';
import type { Candidate, Charter, ChildEntry, Entry, GroupRoute, Report } from './messages.ts';
import { leaseMs } from './periods.ts';
import { divide, indexAt } from './range.ts';

/** Candidates that are tried for one group, before the parent's super node takes it. */
const attemptsMax = 3;

export interface Regrouping {
  readonly seat: Seat;
  /** What the new groups have in common. */
  readonly charter: Pick<Charter, 'level' | 'parent' | 'bulletin'>;
  /** One child group, or two neighbours. */
  readonly old: readonly ChildEntry[];
  /** From the other child groups. */
  readonly spares: readonly Candidate[];
  /** The addresses of candidates that have failed. More are added. */
  readonly unfit: Set<string>;
}

/**
 * Deals the entries of some groups out to new ones. That is a split, a merge, a loan or a change of super node, as the
 * count of entries has it. The old groups answer lookups meanwhile. Gives nothing, and changes nothing, if one is busy.
 */
export async function regroup(regrouping: Regrouping): Promise<ChildEntry[] | undefined> {
  const { seat, charter, old } = regrouping;
  const freeze = ({ address, group }: GroupRoute): Promise<readonly Entry[] | null> =>
    seat.connections.call(address, 'directory.freeze', { group }).catch(() => null);
  const frozen = await Promise.all(old.map(freeze));
  if (frozen.includes(null)) {
    for (const { address, group } of old) seat.connections.tell(address, 'directory.thaw', { group });
    return undefined;
  }
  const entries = frozen.flatMap((some) => some!);
  const whole = { from: old[0]!.from, to: old.at(-1)!.to };
  const ranges = divide(
    whole,
    entries.map(({ from }) => from),
    charter.bulletin.order,
  );
  const parts = ranges.map((range) => ({ ...charter, ...range, entries: [] as Entry[] }));
  for (const entry of entries) parts[indexAt(parts, entry.from)]!.entries.push(entry);

  const candidates = candidatesFor(regrouping, entries);
  return Promise.all(parts.map((part) => install(regrouping, part, candidates)));
}

/** A new group with this member as its super node. */
export function installHere(seat: Seat, part: Omit<Charter, 'group'>): ChildEntry {
  const group = seat.install({ ...part, group: randomId(seat.world.random) });
  return { ...group.route, report: group.report(), leftMs: leaseMs };
}

/** By id. What a super node says of itself is newer than what it told its own group, so that comes last. */
function candidatesFor({ seat, old, spares }: Regrouping, entries: readonly Entry[]): Map<string, Candidate> {
  const all = [...spares, ...entries.map(candidateIn), ...old.map(({ report }) => report.superNode)];
  const candidates = new Map<string, Candidate>(all.flatMap((one) => (one ? [[one.id, { ...one }] as const] : [])));
  for (const { id } of old) candidates.get(id)!.leads--;
  candidates.set(seat.candidate().id, seat.candidate());
  for (const { id, report } of old) if (report.isLeaving) candidates.delete(id);
  if (seat.isLeaving) candidates.delete(seat.candidate().id);
  return candidates;
}

async function install(
  { seat, unfit }: Regrouping,
  part: Omit<Charter, 'group'>,
  candidates: ReadonlyMap<string, Candidate>,
): Promise<ChildEntry> {
  const fit = (some: Iterable<Candidate | undefined>): Candidate[] =>
    [...some].filter((one): one is Candidate => one !== undefined && !unfit.has(one.address));
  const own = part.entries.map((entry) => candidates.get(candidateIn(entry)?.id ?? ''));
  for (let attempt = 0; attempt < attemptsMax; attempt++) {
    const insider = bestOf(fit(own));
    const outsider = insider?.leads === 0 ? undefined : bestOf(fit(candidates.values()));
    const chosen = insider && insider.leads <= (outsider?.leads ?? 0) ? insider : outsider;
    if (!chosen) break;
    const { id, address } = chosen;
    // A name for each attempt: one that was given up on may yet be installed, and is then refused.
    const charter = { ...part, group: randomId(seat.world.random) };
    const answer: Report | number | undefined = await seat.connections
      .call(address, 'directory.install', { charter, leads: chosen.leads++ })
      .catch(() => undefined);
    if (typeof answer === 'object') {
      return { id, address, group: charter.group, from: part.from, to: part.to, report: answer, leftMs: leaseMs };
    }
    if (answer !== undefined) chosen.leads = answer;
    else {
      // One wait is all that the frozen groups can afford.
      unfit.add(address);
      break;
    }
  }
  return installHere(seat, part);
}
