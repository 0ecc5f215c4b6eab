import type { SlotmeshError } from '../base/errors.ts';
import type { DirectoryConnection } from './connections.ts';
import { bestOf, type Figures, Group, type Held, type Seat } from './group.ts';
import {
  type Answer,
  type Candidate,
  type Charter,
  type ChildEntry,
  type GroupRenewal,
  type GroupRoute,
  gap,
  noRebuild,
  nothing,
  type Peer,
  type Question,
  type Rebuild,
  type RenewalAnswer,
} from './messages.ts';
import { answerMs, gatherMs, leaseMs, noticeMs, rebuildMs, renewMaxMs } from './periods.ts';
import { covers, gapsIn, indexAt, overlapping, type Range } from './range.ts';
import { installHere, regroup } from './regroup.ts';
import { askBelow, askGroup } from './routing.ts';

/** How long a candidate that did not answer is passed over. */
const unfitMs = 30_000;
/** Child groups that an outline shows of one group. */
const outlineChildrenMax = 12;

interface Child extends Held<ChildEntry>, Range {
  /** It is being regrouped, or asked whether it still exists. */
  isBusy?: boolean;
  /** It could not be frozen, and is left alone until the next tick. */
  isSpared?: boolean;
}

/** A group of groups. It keeps each between ⌈M/2⌉ and M entries, and replaces those that are lost. */
export class UpperGroup extends Group<ChildEntry> {
  /** In order, and apart. They cover the whole range, except while it is rebuilding. */
  readonly #children: Child[];
  readonly #unfit = new Set<string>();
  #unfitUntilMs = 0;
  #rebuild: { readonly lostAtMs: number; readonly fillAtMs: number; readonly untilMs: number } | undefined;

  constructor(seat: Seat, charter: Charter) {
    super(seat, charter);
    const { entries, rebuild } = charter;
    const nowMs = seat.world.clock.now();
    this.#children = (entries as ChildEntry[]).map(childOf);
    this.#rebuild = rebuild && {
      lostAtMs: nowMs - rebuild.lostMs,
      fillAtMs: nowMs + rebuild.childrenMs,
      untilMs: nowMs + rebuild.forMs,
    };
    if (rebuild?.childrenMs === 0) this.#fillGaps();
  }

  get isRebuilding(): boolean {
    return this.#rebuild !== undefined;
  }

  get routes(): GroupRoute[] {
    return this.#children.map(({ entry: { id, address, group, from, to } }) => ({ id, address, group, from, to }));
  }

  held(): Child[] {
    return this.#children;
  }

  peers(): Peer[] {
    return this.#children.flatMap(({ entry }) => (entry.report.spare ? [entry, entry.report.spare] : [entry]));
  }

  renew(renewal: GroupRenewal, connection: DirectoryConnection): RenewalAnswer {
    const { child: route, report, bulletin, isAdopted } = renewal;
    if (this.isFrozen) return { kind: 'wait', reason: `${this.name} is being regrouped` };
    const rivals = overlapping(this.#children, route);
    let child = rivals.find(({ entry }) => entry.group === route.group);
    if (!child) {
      if (rivals.some(({ isBusy }) => isBusy)) return { kind: 'wait', reason: `${this.name} is regrouping` };
      // One that no parent has taken may have been given up on, and then lacks whoever has joined since.
      const mayAttach = isAdopted && rivals.length === 0 && covers(this.route, route);
      if (!mayAttach) return { kind: 'taken', reason: 'the group was replaced' };
      child = childOf({ ...route, report, leftMs: leaseMs });
      this.#children.splice(indexAt(this.#children, route.from), 0, child);
      // Nobody could seek a group below it meanwhile. The longer that was, the longer the pauses between their tries.
      const nowMs = this.seat.world.clock.now();
      this.doubtFor(Math.min(gatherMs, 2 * (nowMs - (this.#rebuild?.lostAtMs ?? nowMs))));
      if (gapsIn(this.route, this.#children).length === 0) this.#rebuild = undefined;
    }
    const known = child;
    const { entry } = known;
    // A group that is rebuilding has not shrunk, and the order must not fall for it.
    const size = report.checksum === undefined ? Math.max(report.size, entry.report.size) : report.size;
    if (report.serial > entry.report.serial) entry.report = { ...report, size };
    this.link(known, connection, () => void this.#probe(known));
    this.#review(known);
    // A new top knows neither the size nor the order yet.
    return this.renewed(this.isRebuilding ? this.bulletin.version : bulletin, true);
  }

  async ask(question: Question): Promise<Answer> {
    if (question.kind === 'outline') return this.#outline(question);
    const doubt = this.isInDoubt && gap(question, `${this.name} is out of touch with the tree`);
    if (doubt && (question.kind === 'find' || (question.kind === 'seek' && question.isNew))) return doubt;
    const children = overlapping(this.#children, question).map(({ entry }) => entry);
    const answer = await askBelow(this.seat, this.level, children, question);
    return doubt && question.kind === 'locate' && answer.records.length === 0 ? doubt : answer;
  }

  protected get mayFreeze(): boolean {
    return !this.isRebuilding && !this.#children.some(({ isBusy }) => isBusy);
  }

  protected figures(): Figures {
    const reports = this.#children.map(({ entry }) => entry.report);
    return {
      width: reports.length,
      size: reports.reduce((sum, { size }) => sum + size, 0),
      hasOnlyNodes: !this.isRebuilding && reports.every(({ hasOnlyNodes }) => hasOnlyNodes),
      checksum: this.isRebuilding ? undefined : 0,
      spare: bestOf(this.#spares()),
    };
  }

  protected tick(countedMs: number): void {
    const nowMs = this.seat.world.clock.now();
    if (nowMs > this.#unfitUntilMs) {
      this.#unfit.clear();
      this.#unfitUntilMs = nowMs + unfitMs;
    }
    for (const child of [...this.#children]) {
      child.entry.leftMs -= countedMs;
      child.isSpared = false;
      // Members may be on their way to it, whom its last checksum does not count.
      if (this.isInDoubt) child.entry.report = { ...child.entry.report, checksum: undefined };
      if (child.isBusy) continue;
      if (child.entry.leftMs < 0) this.#replace(child, true);
      else this.#review(child);
    }
    if (this.#rebuild && nowMs >= this.#rebuild.fillAtMs) this.#fillGaps();
    this.#relieve();
  }

  get #charter(): Pick<Charter, 'level' | 'parent' | 'bulletin'> {
    const { id, address, group } = this.route;
    return { level: this.level - 1, parent: { id, address, group }, bulletin: this.bulletin };
  }

  #spares(): Candidate[] {
    return this.#children.flatMap(({ entry: { report } }) =>
      report.spare && !this.#unfit.has(report.spare.address) ? [report.spare] : [],
    );
  }

  #isFree(child: Child | undefined): child is Child {
    if (!child?.connection || child.isBusy || child.isSpared || this.isRebuilding || this.isAdrift) return false;
    // To wait for one that has missed a renewal would keep its neighbour frozen.
    return child.entry.leftMs >= leaseMs - renewMaxMs && child.entry.report.checksum !== undefined;
  }

  /** A full group splits. A short one merges with a neighbour, or borrows from it if they are too many for one. */
  #review(child: Child): void {
    if (!this.#isFree(child)) return;
    const { order } = this.bulletin;
    const { width, isLeaving } = child.entry.report;
    const at = indexAt(this.#children, child.from);
    const [left, right] = [this.#children[at - 1], this.#children[at + 1]];
    const isShort = width < Math.ceil(order / 2);
    if (isShort && this.#isFree(left)) void this.#regroup([left, child]);
    else if (isShort && this.#isFree(right)) void this.#regroup([child, right]);
    else if (width > order || (isLeaving && !this.seat.isLeaving)) void this.#regroup([child]);
  }

  /** Moves a group from the super node that leads most, if a spare member would then still lead fewer than it does. */
  #relieve(): void {
    if (this.#children.some(({ isBusy }) => isBusy)) return;
    const leadsOf = ({ entry }: Child): number => entry.report.superNode.leads;
    const [busiest] = this.#children.filter((child) => this.#isFree(child)).sort((a, b) => leadsOf(b) - leadsOf(a));
    const spare = bestOf(this.#spares());
    if (busiest && spare && spare.leads + 1 < leadsOf(busiest)) void this.#regroup([busiest]);
  }

  async #regroup(old: readonly Child[]): Promise<void> {
    const { seat } = this;
    for (const child of old) child.isBusy = true;
    const entries = old.map(({ entry }) => entry);
    const made = await regroup({
      seat,
      charter: this.#charter,
      old: entries,
      spares: this.#spares(),
      unfit: this.#unfit,
    });
    for (const child of old) [child.isBusy, child.isSpared] = [false, !made];
    // Were it still frozen, its lease would end while its super node, whom the checksum leaves out, lives.
    if (!made) for (const entry of entries) entry.report = { ...entry.report, checksum: undefined };
    if (!made || this.isEnded) return;
    this.#put(old, made);
    const successors = made.map(({ id, address, group, from, to }) => ({ id, address, group, from, to }));
    for (const { address, group } of entries) seat.connections.tell(address, 'directory.retire', { group, successors });
    // Until they report again, or the same spare would be chosen over and over.
    const leads = new Map(made.map(({ id, report }) => [id, report.superNode.leads]));
    for (const { report } of this.#children.map(({ entry }) => entry)) {
      if (report.spare) report.spare.leads = leads.get(report.spare.id) ?? report.spare.leads;
    }
    if (made.length !== old.length) void this.renewer?.hurry();
  }

  /** A closed connection may be all that is wrong. Two refusals in a row mean that the process is gone. */
  async #probe(child: Child): Promise<void> {
    if (child.isBusy || this.isFrozen) return;
    const { address, group } = child.entry;
    const ask = (): Promise<boolean | 'refused'> =>
      this.seat.connections
        .call(address, 'directory.has', { group })
        .catch(({ code }: SlotmeshError) => code === 'TIMEOUT' || 'refused');
    child.isBusy = true;
    let exists = await ask();
    if (exists === 'refused') exists = await ask();
    child.isBusy = false;
    if (exists !== true && !child.connection && !this.isEnded) this.#replace(child, exists === 'refused');
  }

  /** The checksum leaves out the super node, so it is of use only if that is dead. */
  #replace(child: Child, isSuperNodeDead: boolean): void {
    const { address, from, to, leftMs, report } = child.entry;
    const rebuild = {
      forMs: rebuildMs - leaseMs + Math.max(0, leftMs),
      childrenMs: noticeMs,
      lostMs: leftMs < 0 ? leaseMs : 0,
      checksum: isSuperNodeDead ? report.checksum : undefined,
    };
    const entry = this.#rebuilt({ from, to }, rebuild);
    this.#put([child], [{ ...entry, report: { ...entry.report, size: report.size } }]);
    if (leftMs < 0 && address !== this.route.address) this.seat.connections.drop(address);
  }

  #fillGaps(): void {
    const leftMs = this.#rebuild!.untilMs - this.seat.world.clock.now();
    // With nothing to wait for, neither have the levels below.
    const isFresh = this.#rebuild!.untilMs === this.#rebuild!.lostAtMs;
    // A child that has not come may have died only just now.
    const forMs = Math.max(leftMs, noticeMs + gatherMs);
    const rebuild = isFresh ? noRebuild : { forMs, childrenMs: answerMs, lostMs: leaseMs };
    for (const range of gapsIn(this.route, this.#children)) {
      this.#children.splice(indexAt(this.#children, range.from), 0, childOf(this.#rebuilt(range, rebuild)));
    }
    this.#rebuild = undefined;
  }

  #rebuilt(range: Range, rebuild: Rebuild): ChildEntry {
    return installHere(this.seat, { ...this.#charter, ...range, entries: [], rebuild });
  }

  #put(old: readonly Child[], made: readonly ChildEntry[]): void {
    for (const { unwatch } of old) unwatch?.();
    this.#children.splice(this.#children.indexOf(old[0]!), old.length, ...made.map(childOf));
  }

  async #outline(question: Question & { kind: 'outline' }): Promise<Answer> {
    const shown = this.#children.slice(0, Math.min(question.groups, outlineChildrenMax));
    const groups = Math.floor(question.groups / shown.length) - 1;
    const answers = shown.map(({ entry }) => askGroup(this.seat, entry, this.level - 1, { ...question, groups }));
    const children = (await Promise.all(answers)).flatMap(({ outline }) => outline ?? []);
    return { ...nothing, outline: { superNode: this.route.id, size: this.figures().size, members: [], children } };
  }
}

function childOf(entry: ChildEntry): Child {
  return { entry, from: entry.from, to: entry.to };
}
