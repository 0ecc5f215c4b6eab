import { messageOf, type SlotmeshError } from '../base/errors.ts';
import { hashText } from '../base/hash.ts';
import { type DirectoryConnection, within } from './connections.ts';
import { bestOf, candidateIn, type Figures, Group, type Held, type Seat } from './group.ts';
import {
  type Answer,
  type Charter,
  combine,
  type GroupRoute,
  gap,
  type MemberEntry,
  type MemberRenewal,
  nothing,
  type Peer,
  type Question,
  type RenewalAnswer,
} from './messages.ts';
import { gatherMs, leaseMs, readMs, rebuildMs, redialMs, returnMaxMs } from './periods.ts';
import { covers, rangeOf } from './range.ts';
import { type Filter, matches, type Resources, recordOf } from './records.ts';
import { isGenuine, issueTicket } from './ticket.ts';

/** Members that an outline names in one group. */
const outlineMembersMax = 12;
/** Tickets are renewed too, so that they follow a change of the secret. */
const resealMs = 20_000;

interface Member extends Held<MemberEntry> {
  /** It came with the group, and has yet to renew here. */
  isMoving?: boolean;
  /** The parent has a checksum that counts it. */
  isReported?: boolean;
  resealAtMs?: number;
  /** Those that it has yet to answer. */
  reads?: Set<Read>;
  /** One read serves all who want its id meanwhile, so that they cannot swamp it. */
  contest?: Promise<Answer> | undefined;
}

/** A request for a member's record. It outlasts the loss of a connection. */
interface Read {
  readonly filter: Filter;
  /** Counted from when it is first sent. A member that leaves it unanswered is silent, however it renews. */
  lease?: { leftMs: number };
  /** With `undefined` if the member is dropped, or the group ends. */
  resolve(resources: Resources | null | undefined): void;
}

/** A group of members. Their records stay with them, and are read over the connections on which they renew. */
export class BottomGroup extends Group<MemberEntry> {
  readonly #members = new Map<string, Member>();
  /** Of the claims, which no member knows of another, so none can make a rebuild end early. */
  #checksum = 0;
  #awaitedChecksum: number | undefined;
  /** When it was made without entries, unless it is known to have them all back. */
  #emptyAtMs: number | undefined;

  constructor(seat: Seat, charter: Charter) {
    super(seat, charter);
    for (const entry of charter.entries as MemberEntry[]) this.#add({ entry, isMoving: true, isReported: true });
    this.doubtFor(charter.rebuild?.forMs ?? 0);
    this.#awaitedChecksum = charter.rebuild?.checksum;
    this.#emptyAtMs = charter.rebuild && seat.world.clock.now();
    this.#endRebuildIfWhole();
  }

  held(): Member[] {
    return [...this.#members.values()];
  }

  peers(): Peer[] {
    return this.held().map(({ entry }) => entry);
  }

  async renew(renewal: MemberRenewal, connection: DirectoryConnection): Promise<RenewalAnswer> {
    const { id, address, capacity, claim } = renewal;
    const holdsSecret = connection.link.role === 'secret';
    const [isNode, leads] = holdsSecret ? [renewal.isNode, renewal.leads] : [false, undefined];
    if (!covers(this.route, rangeOf(id))) return { kind: 'gone', reason: `"${id}" does not belong in ${this.name}` };
    if (this.isFrozen) return { kind: 'wait', reason: `${this.name} is being regrouped` };
    const holder = this.#members.get(id);
    let member = holder?.entry.claim === claim ? holder : undefined;
    if (renewal.isLeaving) {
      if (member) this.#remove(member);
      return this.renewed(renewal.bulletin, holdsSecret);
    }
    const entry: MemberEntry = { ...rangeOf(id), id, address, capacity, claim, isNode, leads, leftMs: leaseMs };
    if (member) entry.unproven = member.entry.unproven;
    else {
      const rival = holder?.entry.unproven;
      const ticketMs = !isNode && (rival || this.#expectsReturns) ? this.#ticketMsOf(renewal) : undefined;
      // The topology has made sure of a node's id.
      if (!isNode && this.isInDoubt && ticketMs === undefined) {
        return { kind: 'wait', reason: `${this.name} cannot tell yet whether the id is free` };
      }
      const isLater = ticketMs !== undefined && ticketMs > (rival?.ticketMs ?? Number.POSITIVE_INFINITY);
      if (holder && !isNode && !isLater) return this.#contest(holder);
      if (holder) this.#remove(holder);
      if (ticketMs !== undefined) {
        entry.unproven = { ticketMs, leftMs: returnMaxMs };
        this.#awaitSlowerMembers();
      }
      member = { entry };
      this.#add(member);
      this.#endRebuildIfWhole();
    }
    member.entry = entry;
    this.#connect(member, connection);
    if (this.isInDoubt) return this.renewed(renewal.bulletin, holdsSecret);
    // Were this group lost now, its successor would not wait for a member that the parent's checksum lacks.
    if (!member.isReported) member.isReported = (await this.renewer?.hurry()) ?? true;
    if (!member.isReported) return { kind: 'wait', reason: `${this.name} is waiting for its parent` };
    const { clock } = this.seat.world;
    const answer = this.renewed(renewal.bulletin, holdsSecret);
    if (renewal.ticket && clock.now() < (member.resealAtMs ?? Number.NEGATIVE_INFINITY)) return answer;
    member.resealAtMs = clock.now() + resealMs;
    // A new time would put it ahead of a later holder in the next rebuild.
    const atMs = entry.unproven?.ticketMs ?? clock.wall();
    return { ...answer, ticket: issueTicket(this.seat.secrets(), renewal, atMs) };
  }

  async ask(question: Question): Promise<Answer> {
    const doubt = this.isInDoubt && gap(question, `${this.name} is waiting for its members`);
    if (question.kind === 'find') {
      if (doubt) return doubt;
      const members = this.held().filter(({ entry }) => covers(question, entry));
      const answers = members.map(async (member) => {
        if (!member.entry.isNode) return this.#read(member, 'find', question.filter);
        // The asker goes to a node that was not heard, for as long as the topology has it.
        return { ...(await this.#read(member, 'locate', question.filter)), gaps: [] };
      });
      return combine(await Promise.all(answers));
    }
    if (question.kind === 'locate') {
      const member = this.#members.get(question.id);
      // Its ticket may be an old one, and the id's present holder still on its way.
      const isUnproven = member?.entry.unproven && member.connection?.link.role !== 'secret';
      if (doubt && (!member || isUnproven)) return doubt;
      return member ? this.#read(member, 'locate') : nothing;
    }
    const members = [...this.#members.keys()].slice(0, outlineMembersMax);
    return { ...nothing, outline: { superNode: this.route.id, size: this.#members.size, members, children: [] } };
  }

  override end(successors?: readonly GroupRoute[]): void {
    super.end(successors);
    for (const member of this.#members.values()) abandonReads(member);
  }

  protected get mayFreeze(): boolean {
    return true;
  }

  protected figures(): Figures {
    const members = this.held();
    const own = this.#members.get(this.route.id);
    return {
      width: new Set(members.map(({ entry }) => entry.from)).size,
      size: members.length,
      hasOnlyNodes: members.every(({ entry }) => entry.isNode),
      checksum: this.#checksum ^ (own ? hashText(own.entry.claim) : 0),
      spare: bestOf(
        members.map(({ entry, connection, isMoving }) => (connection || isMoving ? candidateIn(entry) : undefined)),
      ),
    };
  }

  protected tick(countedMs: number): void {
    for (const member of this.#members.values()) {
      const { unproven } = member.entry;
      if (unproven && !this.isInDoubt) unproven.leftMs -= countedMs;
      if (unproven && unproven.leftMs < 0) member.entry.unproven = undefined;
      const leases = [member.entry, ...[...(member.reads ?? [])].flatMap(({ lease }) => lease ?? [])];
      for (const lease of leases) lease.leftMs -= countedMs;
      if (leases.some(({ leftMs }) => leftMs < 0)) this.#remove(member);
    }
  }

  #add(member: Member): void {
    this.#members.set(member.entry.id, member);
    this.#checksum ^= hashText(member.entry.claim);
  }

  #remove(member: Member): void {
    this.#members.delete(member.entry.id);
    this.#checksum ^= hashText(member.entry.claim);
    member.unwatch?.();
    // A connection keeps its unanswered calls, and a token's holder could gather them without end.
    if (member.reads?.size && member.connection?.link.role === 'token') member.connection.close();
    member.connection = undefined;
    abandonReads(member);
    void this.renewer?.hurry();
  }

  #connect(member: Member, connection: DirectoryConnection): void {
    const isNew = member.connection !== connection;
    this.link(member, connection, () => {
      member.entry.leftMs = Math.min(member.entry.leftMs, redialMs);
    });
    member.isMoving = false;
    if (isNew) for (const read of member.reads ?? []) send(member, read);
  }

  /** Also the first group of a new cluster, which learns only from a ticket that there was one before it. */
  get #expectsReturns(): boolean {
    return this.isInDoubt || this.#ageMs < rebuildMs;
  }

  get #ageMs(): number {
    return this.seat.world.clock.now() - (this.#emptyAtMs ?? Number.NEGATIVE_INFINITY);
  }

  /** A super node cannot see that its members are overloaded, except by how long one of them took to return. */
  #awaitSlowerMembers(): void {
    const ageMs = this.#ageMs;
    if (this.#expectsReturns) this.doubtFor(Math.min(Math.max(gatherMs, 2 * ageMs), rebuildMs, returnMaxMs - ageMs));
  }

  #endRebuildIfWhole(): void {
    if (this.#checksum !== this.#awaitedChecksum) return;
    this.#awaitedChecksum = undefined;
    this.#emptyAtMs = undefined;
    this.doubtUntilMs = Number.NEGATIVE_INFINITY;
  }

  #ticketMsOf(renewal: MemberRenewal): number | undefined {
    const { ticket } = renewal;
    return ticket && isGenuine(this.seat.secrets(), renewal, ticket) ? ticket.atMs : undefined;
  }

  /** A holder that is silent loses the id only with its lease. */
  async #contest(holder: Member): Promise<RenewalAnswer> {
    const { id, address } = holder.entry;
    holder.contest ??= this.#read(holder, 'locate').finally(() => {
      holder.contest = undefined;
    });
    const { records } = await holder.contest;
    if (records.length === 0)
      return { kind: 'wait', reason: `the id "${id}" is still held by a silent member at ${address}` };
    return { kind: 'taken', reason: `the id "${id}" belongs to a live member at ${address}; choose another` };
  }

  /** Gives a gap for as long as the member may be live and has not answered. */
  async #read(member: Member, kind: Question['kind'], filter: Filter = {}): Promise<Answer> {
    const { entry } = member;
    const { id, isNode, address } = entry;
    const answered = new Promise<Resources | null | undefined>((resolve) => {
      const read = { filter, resolve };
      member.reads = (member.reads ?? new Set()).add(read);
      send(member, read);
    });
    try {
      const resources = await within(this.seat.world.clock, readMs(kind), answered, id);
      // Whoever has the id by now came after the question. To ask again would let one member keep a `find` from ending.
      if (resources === undefined)
        return this.isEnded || this.isInDoubt ? gap(entry, `${id} is changing groups`) : nothing;
      const record = resources && recordOf(entry, isNode, resources);
      const records = record && matches(record, filter) ? [record] : [];
      return { records, nodes: isNode ? [id] : [], gaps: [], hops: id === this.route.id ? 0 : 1 };
    } catch (error) {
      // What is malformed or too large is no record, and must not keep those of the others from being found.
      if (kind === 'find' && (error as SlotmeshError).code !== 'TIMEOUT') return nothing;
      return gap(entry, `${id} at ${address}: ${messageOf(error)}`);
    }
  }
}

/** One that fails is sent again on the member's next connection. */
function send({ entry, connection, reads }: Member, read: Read): void {
  if (!connection) return;
  read.lease ??= { leftMs: leaseMs };
  const onAnswer = (resources: Resources | null): void => {
    reads!.delete(read);
    read.resolve(resources ?? null);
  };
  connection.call('directory.read', { id: entry.id, filter: read.filter }).then(onAnswer, () => {});
}

function abandonReads({ reads }: Member): void {
  for (const { resolve } of reads ?? []) resolve(undefined);
  reads?.clear();
}
