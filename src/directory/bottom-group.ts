import { messageOf } from '../base/errors.ts';
import { hashText } from '../base/hash.ts';
import { type DirectoryConnection, within } from './connections.ts';
import { bestOf, candidateIn, type Figures, Group, type Held, type Seat } from './group.ts';
import {
  type Answer,
  type Charter,
  combine,
  gap,
  type MemberEntry,
  type MemberRenewal,
  nothing,
  type Peer,
  type Question,
  type RenewalAnswer,
} from './messages.ts';
import { leaseMs, readMs, redialMs, tickMs } from './periods.ts';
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
  /** The time of the ticket that it entered with, while the group was in doubt. */
  ticketMs?: number;
  resealAtMs?: number;
  /** Reads that wait for it to connect, or to be dropped. */
  change?: { readonly happened: Promise<void>; announce(): void } | undefined;
}

/** A group of members. Their records stay with them, and are read over the connections on which they renew. */
export class BottomGroup extends Group<MemberEntry> {
  readonly #members = new Map<string, Member>();
  /** Of the claims, which no member knows of another, so none can make a rebuild end early. */
  #checksum = 0;
  #awaitedChecksum: number | undefined;

  constructor(seat: Seat, charter: Charter) {
    super(seat, charter);
    for (const entry of charter.entries as MemberEntry[]) this.#add({ entry, isMoving: true, isReported: true });
    this.doubtFor(charter.rebuild?.forMs ?? 0);
    this.#awaitedChecksum = charter.rebuild?.checksum;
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
    const entry = { ...rangeOf(id), id, address, capacity, claim, isNode, leads, leftMs: leaseMs };
    if (!member) {
      const ticketMs = this.isInDoubt ? this.#ticketMsOf(renewal) : undefined;
      // The topology has made sure of a node's id.
      if (!isNode && this.isInDoubt && ticketMs === undefined) {
        return { kind: 'wait', reason: `${this.name} cannot tell yet whether the id is free` };
      }
      const isLater = ticketMs !== undefined && ticketMs > (holder?.ticketMs ?? Number.POSITIVE_INFINITY);
      if (holder && !isNode && !isLater) return this.#contest(holder);
      if (holder) this.#remove(holder);
      member = { entry, ...(!isNode && ticketMs !== undefined && { ticketMs }) };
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
    return { ...answer, ticket: issueTicket(this.seat.secrets(), renewal, clock.wall()) };
  }

  async ask(question: Question): Promise<Answer> {
    const doubt = this.isInDoubt && gap(question, `${this.name} is waiting for its members`);
    if (question.kind === 'find') {
      if (doubt) return doubt;
      const members = this.held().filter(({ entry }) => covers(question, entry));
      const answers = members.map(async (member) => {
        const answer = await this.#read(member, question.filter);
        // One that is silent is left out. One that may be on its way to another group, or to this one, is asked for again.
        const mayBeMoving = (member.isMoving || this.isEnded) && !member.entry.isNode;
        return answer.gaps.length === 0 || mayBeMoving ? answer : nothing;
      });
      return combine(await Promise.all(answers));
    }
    if (question.kind === 'locate') {
      const member = this.#members.get(question.id);
      return member ? this.#read(member, {}) : doubt || nothing;
    }
    const members = [...this.#members.keys()].slice(0, outlineMembersMax);
    return { ...nothing, outline: { superNode: this.route.id, size: this.#members.size, members, children: [] } };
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

  protected tick(): void {
    for (const member of this.#members.values()) {
      member.entry.leftMs -= tickMs;
      if (member.entry.leftMs < 0) this.#remove(member);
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
    member.connection = undefined;
    this.#settle(member);
    void this.renewer?.hurry();
  }

  #connect(member: Member, connection: DirectoryConnection): void {
    this.link(member, connection, () => {
      member.entry.leftMs = Math.min(member.entry.leftMs, redialMs);
    });
    this.#settle(member);
  }

  #settle(member: Member): void {
    member.isMoving = false;
    member.change?.announce();
    member.change = undefined;
  }

  #endRebuildIfWhole(): void {
    if (this.#checksum !== this.#awaitedChecksum) return;
    this.#awaitedChecksum = undefined;
    this.doubtUntilMs = Number.NEGATIVE_INFINITY;
  }

  #ticketMsOf(renewal: MemberRenewal): number | undefined {
    const { ticket } = renewal;
    return ticket && isGenuine(this.seat.secrets(), renewal, ticket) ? ticket.atMs : undefined;
  }

  /** A holder that is silent loses the id only with its lease. */
  async #contest(holder: Member): Promise<RenewalAnswer> {
    const { id, address } = holder.entry;
    const { records } = await this.#read(holder, {});
    if (records.length === 0)
      return { kind: 'wait', reason: `the id "${id}" is still held by a silent member at ${address}` };
    return { kind: 'taken', reason: `the id "${id}" belongs to a live member at ${address}; choose another` };
  }

  async #read(member: Member, filter: Filter): Promise<Answer> {
    const { id, isNode, address } = member.entry;
    try {
      const resources = await within(this.seat.world.clock, readMs, this.#resourcesOf(member, filter), id);
      if (resources === undefined) return this.#members.has(id) ? gap(member.entry, `${id} has changed`) : nothing;
      const record = resources && recordOf(member.entry, isNode, resources);
      const records = record && matches(record, filter) ? [record] : [];
      return { records, nodes: isNode ? [id] : [], gaps: [], hops: id === this.route.id ? 0 : 1 };
    } catch (error) {
      return gap(member.entry, `${id} at ${address}: ${messageOf(error)}`);
    }
  }

  /** Outlasts the loss of a connection. Gives `undefined` once the member has been dropped. */
  async #resourcesOf(member: Member, filter: Filter): Promise<Resources | null | undefined> {
    const { clock } = this.seat.world;
    const { id } = member.entry;
    const untilMs = clock.now() + readMs;
    while (this.#members.get(id) === member && clock.now() < untilMs) {
      const { connection } = member;
      try {
        if (connection) return (await connection.call('directory.read', { id, filter })) ?? null;
        member.change ??= expectation();
        await member.change.happened;
      } catch (error) {
        if (!connection?.cause || this.isEnded) throw error;
      }
    }
    return undefined;
  }
}

function expectation(): { happened: Promise<void>; announce(): void } {
  let announce!: () => void;
  const happened = new Promise<void>((resolve) => {
    announce = resolve;
  });
  return { happened, announce };
}
