import type { SlotmeshError } from '../base/errors.ts';
import { type Cancel, every, type World } from '../base/world.ts';
import type { Connections, DirectoryConnection } from './connections.ts';
import type {
  Answer,
  Bulletin,
  Candidate,
  Charter,
  Entry,
  GroupRoute,
  Peer,
  Question,
  RenewalAnswer,
  Report,
  Route,
  Seek,
} from './messages.ts';
import { gatherMs, lagMs, leaseMs, noticeMs, overloadStretch, tickMs } from './periods.ts';
import { indexAt } from './range.ts';
import { Renewer } from './renewer.ts';

/** What a group needs of the member that is its super node. */
export interface Seat {
  readonly world: World;
  readonly connections: Connections;
  readonly isLeaving: boolean;
  candidate(): Candidate;
  secrets(): readonly string[];
  seek(seek: Seek): Promise<Route>;
  /** Whether the cluster still counts on this node to hold the top. */
  holdsTop(): boolean;
  install(charter: Charter): Group;
  onBulletin(bulletin: Bulletin): void;
  onEnd(group: Group): void;
}

/** An entry as its group holds it, with the connection on which it last renewed. */
export interface Held<E extends Entry> {
  entry: E;
  connection?: DirectoryConnection | undefined;
  unwatch?: Cancel | undefined;
}

export type Figures = Pick<Report, 'width' | 'size' | 'hasOnlyNodes' | 'checksum' | 'spare'>;

/**
 * A node of the tree, as its super node holds it. Its entries renew with it, and it renews with its parent. Nothing
 * else is kept, so whatever is lost can be rebuilt from renewals.
 */
export abstract class Group<E extends Entry = Entry> {
  readonly route: GroupRoute;
  readonly level: number;
  /** Nothing for the top. */
  readonly renewer: Renewer | undefined;
  bulletin: Bulletin;
  protected readonly seat: Seat;
  /** Until then it may lack live entries. */
  protected doubtUntilMs = Number.NEGATIVE_INFINITY;
  protected isEnded = false;

  readonly #stopTicking: Cancel;
  /** When it sent the last renewal that its parent took, and who that was. */
  #renewed: { readonly atMs: number; readonly by: string | undefined };
  #frozenForMs: number | undefined;
  /** A renewal has gone unanswered since the last that was taken. */
  #hasStalled = false;
  /** Until a parent has taken it, none of its entries can find it. */
  #isAdopted: boolean;
  #tickedMs: number;
  #overloadedUntilMs = Number.NEGATIVE_INFINITY;
  #serial = 0;

  constructor(seat: Seat, { group, from, to, level, parent, bulletin }: Charter) {
    const { world, connections } = seat;
    const { id, address } = seat.candidate();
    this.seat = seat;
    this.route = { id, address, group, from, to };
    this.level = level;
    this.bulletin = bulletin;
    this.#renewed = { atMs: world.clock.now(), by: parent?.group };
    this.#isAdopted = !parent;
    this.#tickedMs = world.clock.now();
    const seek = (): Promise<Route> => seat.seek({ level: level + 1, hash: from });
    this.renewer = parent && new Renewer({ world, connections, seek, renew: (route) => this.#renew(route) }, parent);
    void this.renewer?.hurry();
    this.#stopTicking = every(world.clock, tickMs, () => this.#tick());
  }

  abstract ask(question: Question): Promise<Answer>;
  abstract held(): Held<E>[];
  /** Everyone below it whose address it holds. */
  abstract peers(): Peer[];
  protected abstract figures(): Figures;
  /** `countedMs` is what leases lose by it. */
  protected abstract tick(countedMs: number): void;
  protected abstract get mayFreeze(): boolean;

  get isFrozen(): boolean {
    return this.#frozenForMs !== undefined;
  }

  /** Out of touch with its parent, which may have replaced it. */
  get isAdrift(): boolean {
    return this.renewer ? this.seat.world.clock.now() - this.#renewed.atMs > noticeMs : !this.seat.holdsTop();
  }

  /** A group in doubt answers for the entries that it has, and never says that there are no others. */
  get isInDoubt(): boolean {
    return this.isAdrift || this.#hasStalled || this.#isGathering;
  }

  report(): Report {
    const { seat } = this;
    const doubt = this.#isGathering && { checksum: undefined, hasOnlyNodes: false };
    return {
      ...this.figures(),
      ...doubt,
      serial: ++this.#serial,
      superNode: seat.candidate(),
      isLeaving: seat.isLeaving,
    };
  }

  freeze(): E[] | null {
    if (this.isFrozen || this.isInDoubt || !this.mayFreeze) return null;
    this.#frozenForMs = 0;
    // A whole lease to find the new group in, but only once, so that moves do not keep a dead entry alive.
    return this.held().map(({ entry, connection }) => (connection ? { ...entry, leftMs: leaseMs } : entry));
  }

  thaw(): void {
    this.#frozenForMs = undefined;
    void this.renewer?.hurry();
  }

  /** Sends its entries on to the groups that have taken its place, or else to the top. */
  end(successors: readonly GroupRoute[] = []): void {
    if (this.isEnded) return;
    this.isEnded = true;
    this.#stopTicking();
    this.renewer?.close();
    for (const { entry, connection, unwatch } of this.held()) {
      const successor = successors[indexAt(successors, entry.from)];
      const to = successor && { id: successor.id, address: successor.address, group: successor.group };
      unwatch?.();
      connection?.notify('directory.moved', {
        entry: 'group' in entry ? entry.group : entry.id,
        group: this.route.group,
        to,
      });
    }
    this.seat.onEnd(this);
  }

  protected get name(): string {
    return `the group that ${this.route.id} leads`;
  }

  protected doubtFor(ms: number): void {
    if (ms > 0) this.doubtUntilMs = Math.max(this.doubtUntilMs, this.seat.world.clock.now() + ms);
  }

  protected link(held: Held<E>, connection: DirectoryConnection, onClose: () => void): void {
    held.entry.leftMs = leaseMs;
    if (held.connection === connection) return;
    held.unwatch?.();
    held.connection = connection;
    held.unwatch = connection.onClose(() => {
      held.connection = undefined;
      onClose();
    });
  }

  protected renewed(version: number, holdsSecret: boolean): RenewalAnswer & { kind: 'renewed' } {
    const news = version === this.bulletin.version ? undefined : this.bulletin;
    const bulletin = news && !holdsSecret ? { ...news, revocations: undefined } : news;
    return { kind: 'renewed', isAdrift: this.isAdrift, bulletin };
  }

  /** Time that passes while a tick is overdue has yet to be counted. */
  get #isGathering(): boolean {
    return Math.min(this.seat.world.clock.now(), this.#tickedMs + tickMs + lagMs) < this.doubtUntilMs;
  }

  async #renew({ address, group }: Route): Promise<RenewalAnswer> {
    // Its successors may exist by now, and a parent that is rebuilding must not take it for them.
    if (this.isFrozen) return { kind: 'wait', reason: `${this.name} is being regrouped` };
    const { world, connections } = this.seat;
    const atMs = world.clock.now();
    const child = { child: this.route, level: this.level, isAdopted: this.#isAdopted };
    const renewal = { group, ...child, report: this.report(), bulletin: this.bulletin.version };
    const answer = await connections.call(address, 'directory.report', renewal).catch((error: SlotmeshError) => {
      this.#hasStalled ||= error.code === 'TIMEOUT';
      throw error;
    });
    if (answer.kind === 'taken' && !this.isFrozen) this.end();
    if (answer.kind !== 'renewed') return answer;
    // Members below it may not have got through meanwhile. If its lease ran out unseen, another group may have had them.
    const mayHaveBeenReplaced = group !== this.#renewed.by && world.clock.now() - this.#renewed.atMs > leaseMs;
    if (this.isAdrift || this.#hasStalled) this.doubtFor(gatherMs + (mayHaveBeenReplaced ? noticeMs : 0));
    this.#hasStalled = false;
    this.#isAdopted = true;
    this.#renewed = { atMs, by: group };
    if (answer.bulletin) {
      this.bulletin = answer.bulletin;
      this.seat.onBulletin(answer.bulletin);
    }
    return answer;
  }

  #tick(): void {
    const nowMs = this.seat.world.clock.now();
    const passedMs = nowMs - this.#tickedMs;
    if (passedMs > tickMs + lagMs) this.#overloadedUntilMs = nowMs + gatherMs;
    const isOverloaded = nowMs < this.#overloadedUntilMs;
    const countedMs = isOverloaded ? tickMs / overloadStretch : tickMs;
    if (isOverloaded && this.doubtUntilMs > this.#tickedMs) this.doubtUntilMs += passedMs - countedMs;
    this.#tickedMs = nowMs;
    if (this.#frozenForMs !== undefined) this.#frozenForMs += countedMs;
    else if (this.#isAdopted) this.tick(countedMs);
    // The parent that froze it is lost.
    if (this.#frozenForMs !== undefined && this.#frozenForMs > leaseMs) this.end();
  }
}

/** Those that lead the fewest groups, so that routes stay small, and of those the one of highest capacity. */
export function bestOf<C extends Candidate>(candidates: Iterable<C | undefined>): C | undefined {
  let best: C | undefined;
  for (const one of candidates) {
    if (one && (!best || (one.leads - best.leads || best.capacity - one.capacity) < 0)) best = one;
  }
  return best;
}

export function candidateIn(entry: Entry): Candidate | undefined {
  if ('report' in entry) return entry.report.spare;
  const { id, address, capacity, leads } = entry;
  return leads === undefined ? undefined : { id, address, capacity, leads };
}
