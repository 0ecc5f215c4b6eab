import { messageOf, SlotmeshError } from '../base/errors.ts';
import { sleep, type World } from '../base/world.ts';
import type { Methods } from '../wire/connection.ts';
import { type DirectoryConnection, within } from './connections.ts';
import { Member } from './member.ts';
import {
  type Answer,
  combine,
  gap,
  nothing,
  type Outline,
  type Question,
  type Route,
  type Seek,
  type TopNews,
} from './messages.ts';
import { topLevelFor } from './order.ts';
import { pauseMinMs } from './periods.ts';
import { everything, type Range, rangeOf } from './range.ts';
import {
  checkFilter,
  type DirectoryMember,
  type Filter,
  type ResourceRecord,
  type Resources,
  recordOf,
} from './records.ts';
import { askBelow, askGroup } from './routing.ts';
import { type LiveNode, Top } from './top.ts';

export interface DirectoryOptions {
  readonly world: World;
  readonly self: DirectoryMember;
  readonly hopLimit: number;
  /** The cluster is being founded, so nobody can be in its directory yet. */
  readonly isFounding: boolean;
  /** This node's figures as they are now. Fields beyond `Resources` travel with them. */
  resources(): Resources;
  secrets(): readonly string[];
  /** Which tokens are refused, as plain data for the members that are super nodes. */
  revocations(): unknown;
  hasLease(): boolean;
  /** The connection that this node keeps to another. */
  connect(address: string): DirectoryConnection;
}

export type Located = ResourceRecord & { readonly hops: number };

/** What the tree is given for a question that the nodes themselves can answer too. */
const nodeAnswerMs = 500;
/** What a survey waits for a node. */
const surveyMs = 1000;
/** Between attempts, doubling up to this. */
const retryPauseMaxMs = 250;
/** No attempt starts later. Outlasts the repair of several levels at once. */
const retryForMs = 20_000;
const outlineGroupsMax = 64;

/** Stands for whichever group is the top on the node that is asked. */
const topName = 'top';

/** A node's part of the directory. It is a member like any other, the way in for the rest, and it asks for its clients. */
export class Directory {
  readonly member: Member;
  readonly #options: DirectoryOptions;
  readonly #topLevel: number;
  /** By falling capacity. The first holds the top. */
  #nodes: readonly LiveNode[] = [];
  #listed = new Map<string, LiveNode | undefined>();
  #top: Top | undefined;
  /** A copy of the top's routes, with which this node shares that group's work. */
  #news: TopNews | undefined;
  /** Nothing while it cannot tell. Once false, it stays so. */
  #hasOnlyNodes: boolean | undefined;
  #isClosed = false;

  /** Call `update` next. */
  constructor(options: DirectoryOptions) {
    const { world, self, resources, secrets, hasLease, connect } = options;
    this.#options = options;
    this.#topLevel = topLevelFor(options.hopLimit);
    this.#hasOnlyNodes = options.isFounding || undefined;
    const standing = (address: string): DirectoryConnection | undefined =>
      this.#nodes.some((node) => node.address === address) ? connect(address) : undefined;
    const node = { seek: (seek: Seek) => this.#seek(seek), holdsTop: hasLease, standing };
    const methods = (): Methods => this.#nodeCalls();
    this.member = new Member({ world, self, resources, secrets, mayLead: true, node: { ...node, methods } });
  }

  /** Takes the topology's members, in its order. */
  update(alive: readonly LiveNode[], down: readonly string[]): void {
    const { self, revocations } = this.#options;
    this.#nodes = alive.toSorted((a, b) => b.capacity - a.capacity);
    this.#listed = new Map([...down.map((id) => [id, undefined] as const), ...alive.map((it) => [it.id, it] as const)]);
    if (this.#nodes[0]?.id === self.id) {
      const parts = { member: this.member, level: this.#topLevel, nodes: () => this.#nodes, revocations };
      this.#top ??= new Top(parts, this.#hasOnlyNodes);
    } else {
      this.#top?.close();
      this.#top = undefined;
    }
  }

  /** A member's record and the hops that reached it. Rejects with `NOT_FOUND` if no live member has that id. */
  async locate(id: string): Promise<Located> {
    if (typeof id !== 'string') throw new SlotmeshError('BAD_INPUT', "a member's id must be a string");
    const question = { kind: 'locate', id, ...rangeOf(id) } as const;
    const { records, hops } = await this.#persist(async (waitMs) => {
      const node = this.#listed.get(id);
      if (!node && this.#listed.has(id)) return nothing;
      const asked = this.#descend(question);
      const answer = await (node || this.#hasOnlyNodes ? this.#briefly(question, asked) : asked);
      if (answer.records.some((record) => this.#isCurrent(record))) return answer;
      if (node) return this.#read(node, {}, waitMs);
      return this.#listsEveryone ? nothing : answer;
    });
    if (records[0]) return { ...records[0], hops };
    const advice = '"slotmesh find" lists the nodes and members';
    throw new SlotmeshError('NOT_FOUND', `node ${JSON.stringify(id)} was not found; ${advice}`);
  }

  /** The records that match, least loaded first. Waits for the parts of the tree that are being repaired. */
  async find(filter: Filter = {}): Promise<ResourceRecord[]> {
    checkFilter(filter);
    const answers: Answer[] = [];
    const ask = ({ from, to }: Range): Promise<Answer> => this.#askTop({ kind: 'find', filter, from, to });
    await this.#persist(async () => {
      const asked = Promise.all((answers.at(-1)?.gaps ?? [everything]).map(ask)).then(combine);
      answers.push(await (this.#hasOnlyNodes ? this.#briefly(everything, asked) : asked));
      return this.#listsEveryone ? nothing : answers.at(-1)!;
    });
    const { records, nodes } = combine(answers);
    const stale = new Set(records.filter((record) => !this.#isCurrent(record)).map(({ id }) => id));
    const heard = new Set(nodes.filter((id) => !stale.has(id)));
    const all = [...records.filter((record) => this.#isCurrent(record)), ...(await this.#readNodes(filter, heard))];
    const byId = new Map(all.map((record) => [record.id, record]));
    return [...byId.values()].sort((a, b) => a.load - b.load || (a.id < b.id ? -1 : 1));
  }

  /** The records of all nodes, however many other members there are. */
  nodes(): Promise<ResourceRecord[]> {
    return this.#readNodes({}, new Set());
  }

  /** Those of the nodes that answer within a second. Never fails: it is most needed when nodes do. */
  async survey(): Promise<readonly ResourceRecord[]> {
    return combine(await Promise.all(this.#nodes.map((node) => this.#read(node, {}, surveyMs)))).records;
  }

  async outline(): Promise<Outline> {
    const { outline, gaps } = await this.#askTop({ kind: 'outline', groups: outlineGroupsMax, ...everything });
    if (outline) return outline;
    throw new SlotmeshError('NOT_READY', `the directory gave no answer (${gaps[0]?.reason})`);
  }

  /** Calls that are retrying fail with `CLOSED` instead of making their next attempt. */
  close(): void {
    this.#isClosed = true;
    this.#top?.close();
    this.member.close();
  }

  #nodeCalls(): Methods {
    return {
      'directory.top': (news: TopNews) => {
        this.#news = news;
        if (this.#hasOnlyNodes !== false) this.#hasOnlyNodes = news.hasOnlyNodes ?? this.#hasOnlyNodes;
      },
      'directory.ask': ({ group, question }: { group: string; question: Question }) =>
        (group === topName ? this.#top?.group : this.member.groups.get(group))?.ask(question) ??
        gap(question, `${this.#options.self.id} does not have that group`),
      'directory.enter': (seek: Seek) => this.#enter(seek),
    };
  }

  async #seek(seek: Seek): Promise<Route> {
    const { member } = seek;
    if (member && this.#listed.has(member.id)) {
      throw new SlotmeshError('REFUSED', `the id "${member.id}" belongs to a node of the cluster; choose another`);
    }
    return this.#top
      ? this.#enter(seek)
      : this.member.connections.call(this.#nodes[0]!.address, 'directory.enter', seek);
  }

  async #enter({ level, hash, member }: Seek): Promise<Route> {
    const top = this.#top;
    if (!top) throw new SlotmeshError('NOT_READY', `${this.#options.self.id} does not hold the directory's top`);
    const told = member && top.expectMembers();
    if (member?.isNew && !(await told))
      throw new SlotmeshError('NOT_READY', 'a node has yet to hear of the first member');
    const { id, address, group } = top.group.route;
    if (level >= this.#topLevel) return { id, address, group };
    const { route, gaps } = await top.group.ask({
      kind: 'seek',
      level,
      isNew: member?.isNew === true,
      from: hash,
      to: hash + 1,
    });
    if (route) return route;
    throw new SlotmeshError('NOT_READY', gaps[0]!.reason);
  }

  #askTop(question: Question): Promise<Answer> {
    return askGroup(this.member, { ...this.#nodes[0]!, group: topName }, this.#topLevel, question);
  }

  /** A record is read from its member, so a copy that is out of date can miss one but never give a wrong one. */
  async #descend(question: Question): Promise<Answer> {
    const news = this.#top ? undefined : this.#news;
    const answer = news && (await askBelow(this.member, news.level, news.children, question));
    return answer?.records.length ? answer : this.#askTop(question);
  }

  #briefly(range: Range, asked: Promise<Answer>): Promise<Answer> {
    const answered = within(this.#options.world.clock, nodeAnswerMs, asked, 'the tree');
    return answered.catch((error: unknown) => gap(range, messageOf(error)));
  }

  /** Whether the topology has all members. A node without a lease may be down, and then is not told of the first other. */
  get #listsEveryone(): boolean {
    return this.#hasOnlyNodes === true && this.#options.hasLease();
  }

  /** The topology has the last word on an id that it lists. */
  #isCurrent({ id, address, kind }: ResourceRecord): boolean {
    return !this.#listed.has(id) || (kind === 'node' && this.#listed.get(id)?.address === address);
  }

  /** Asks each node that was not heard until it answers, or is declared down. */
  async #readNodes(filter: Filter, heard: ReadonlySet<string>): Promise<ResourceRecord[]> {
    const read = ({ id }: LiveNode): Promise<Answer> =>
      this.#persist(async (waitMs) => {
        const node = this.#listed.get(id);
        return node ? this.#read(node, filter, waitMs) : nothing;
      });
    const answers = await Promise.all(this.#nodes.filter(({ id }) => !heard.has(id)).map(read));
    return answers.flatMap(({ records }) => records);
  }

  async #read(node: LiveNode, filter: Filter, waitMs: number): Promise<Answer> {
    const { id, address } = node;
    try {
      const resources = await this.member.connections.call(address, 'directory.read', { id, filter }, waitMs);
      const records = resources ? [recordOf(node, true, resources)] : [];
      return { ...nothing, records, hops: id === this.#options.self.id ? 0 : 1 };
    } catch (error) {
      return gap(rangeOf(id), `${id} at ${address}: ${messageOf(error)}`);
    }
  }

  /** The first answer without a gap. */
  async #persist(attempt: (waitMs: number) => Promise<Answer>): Promise<Answer> {
    const { clock } = this.#options.world;
    const startMs = clock.now();
    for (let pauseMs = pauseMinMs; !this.#isClosed; pauseMs = Math.min(2 * pauseMs, retryPauseMaxMs)) {
      // A node that runs one long handler after another never answers within a fixed wait.
      const answer = await attempt(Math.max(nodeAnswerMs, clock.now() - startMs));
      if (answer.gaps.length === 0) return answer;
      if (clock.now() - startMs >= retryForMs) {
        const cause = `the directory gave no answer in ${retryForMs} ms (${answer.gaps[0]!.reason})`;
        throw new SlotmeshError('UNREACHABLE', `${cause}; check "slotmesh status"`);
      }
      await sleep(clock, pauseMs);
    }
    throw new SlotmeshError('CLOSED', 'the node is stopping; ask another');
  }
}
