import { messageOf, SlotmeshError } from '../base/errors.ts';
import { type Clock, sleep } from '../base/world.ts';
import { type DirectoryMember, layOut, viewOf } from './layout.ts';
import {
  checkMessage,
  type DirectoryAnswer,
  type DirectoryMessage,
  type GroupMessage,
  type Question,
} from './messages.ts';
import { positionOf } from './position.ts';
import { checkFilter, type Filter, matches, type ResourceRecord, type Resources } from './records.ts';
import { contactsOf, type GroupRoute, nextStep, type Routes, routeTables } from './routes.ts';

export interface DirectoryOptions<R extends Resources> {
  /** This node's id. */
  readonly id: string;
  readonly hopLimit: number;
  readonly clock: Clock;
  /** This node's figures as they are now. Fields beyond `Resources` travel with them. */
  readonly resources: () => R;
  /** Has the node at that address `handle` the message. May reject, or never settle. */
  readonly ask: (address: string, message: DirectoryMessage) => Promise<DirectoryAnswer<R>>;
}

export type Located<R extends Resources = Resources> = ResourceRecord<R> & { readonly hops: number };

/** For one node's own answer at first, a new connection included. Later attempts wait longer. */
const answerMs = 400;
/** Between attempts: about the time that a new member list takes to reach everyone. */
const retryPauseMs = 50;
/** No attempt starts later. Outlasts the detection of a failure several times over. */
const retryForMs = 10_000;
/** What a survey gives the tree: enough for a group to give up on a silent member. */
const surveyTreeMs = 600;
/** Members that a survey asks itself when the tree did not reach them. */
const surveyDirectMax = 64;

/** What this node keeps of the tree. */
interface Table {
  readonly view: number;
  readonly self: DirectoryMember;
  readonly routes: Routes;
}

/** One node's part of the directory: it asks on behalf of its clients, and answers for itself and its group. */
export class Directory<R extends Resources = Resources> {
  readonly #options: DirectoryOptions<R>;
  #members: { alive: readonly DirectoryMember[]; down: readonly string[] } = { alive: [], down: [] };
  #isTableStale = false;
  #table: Table | undefined;
  #isClosed = false;

  constructor(options: DirectoryOptions<R>) {
    this.#options = options;
  }

  /** Takes the agreed members, in any order. Costs nothing until the next lookup, so call it with every epoch. */
  update(alive: readonly DirectoryMember[], down: readonly string[]): void {
    this.#members = { alive, down };
    this.#isTableStale = true;
  }

  /** A node's record and the hops that reached it. Rejects with `NOT_FOUND` if no live member has that id. */
  async locate(id: string): Promise<Located<R>> {
    if (typeof id !== 'string') throw new SlotmeshError('BAD_INPUT', "a node's id must be a string");
    const { records, hops } = await this.#fromTop({ kind: 'locate', id });
    if (records[0]) return { ...records[0], hops };
    throw new SlotmeshError('NOT_FOUND', `node ${JSON.stringify(id)} was not found; "slotmesh status" lists the nodes`);
  }

  /** The records that match, least loaded first. Waits for a member that is slow to answer, unless it is declared down. */
  async find(filter: Filter = {}): Promise<ResourceRecord<R>[]> {
    checkFilter(filter);
    const { records, silent } = await this.#fromTop({ kind: 'find', filter });
    const late = await Promise.all(silent.map((id) => this.#fromTop({ kind: 'locate', id })));
    const matching = late.flatMap((answer) => answer.records).filter((record) => matches(record, filter));
    return [...records, ...matching].sort((a, b) => a.load - b.load || (a.id < b.id ? -1 : 1));
  }

  /** The records of all who answer within a second, in no order. Never fails: it is most needed when members do. */
  async survey(): Promise<ResourceRecord<R>[]> {
    const asked = this.#attempt({ kind: 'find', filter: {} }, answerMs);
    const records = recordsOf(await this.#within(surveyTreeMs, asked).catch(() => retry('')));
    // A busy super node would otherwise hide all below it.
    const heard = new Set(records.map(({ id }) => id));
    const missing = this.#members.alive.filter(({ id }) => !heard.has(id)).slice(0, surveyDirectMax);
    const late = await Promise.all(missing.map((member) => this.#read(member, {}, answerMs)));
    return [...records, ...late.flatMap(recordsOf)];
  }

  /** Answers another node's `ask`. */
  async handle(message: unknown): Promise<DirectoryAnswer<R>> {
    checkMessage(message);
    const { id, resources } = this.#options;
    const table = this.#currentTable();
    if (!table) return retry(`${id} is not a live member`);
    if (message.kind === 'read') {
      if (message.id !== id) return retry(`${id} now has the address of ${message.id}`);
      const record = { ...resources(), ...table.self };
      return { kind: 'records', records: matches(record, message.filter) ? [record] : [], silent: [], hops: 0 };
    }
    // In another tree this node may stand elsewhere, and would miss members or send the lookup in a circle.
    if (message.view !== table.view) return retry(`${id} has another list of members`);
    return message.kind === 'locate' ? this.#descend(table.routes, message) : this.#fanOut(table.routes, message);
  }

  /** Calls that are retrying fail with `CLOSED` instead of making their next attempt. */
  close(): void {
    this.#isClosed = true;
  }

  #currentTable(): Table | undefined {
    if (!this.#isTableStale) return this.#table;
    const { alive, down } = this.#members;
    const { id, hopLimit } = this.#options;
    this.#isTableStale = false;
    const view = viewOf(alive, down);
    if (view === this.#table?.view) return this.#table;
    const routes = routeTables(layOut(alive, down, hopLimit).top).get(id);
    const self = routes?.members.find((member) => member.id === id);
    this.#table = routes && self && { view, routes, self: { id, address: self.address, capacity: self.capacity } };
    return this.#table;
  }

  async #fromTop(question: Question): Promise<DirectoryAnswer<R> & { kind: 'records' }> {
    const { clock } = this.#options;
    const startMs = clock.now();
    while (!this.#isClosed) {
      // A node that runs one long handler after another never answers within a fixed wait.
      const answer = await this.#attempt(question, Math.max(answerMs, clock.now() - startMs));
      if (answer.kind === 'records') return answer;
      if (clock.now() - startMs >= retryForMs) {
        const cause = `the directory gave no answer in ${retryForMs} ms (${answer.reason})`;
        throw new SlotmeshError('UNREACHABLE', `${cause}; check "slotmesh status"`);
      }
      await sleep(clock, retryPauseMs);
    }
    throw new SlotmeshError('CLOSED', 'the node is stopping; ask another');
  }

  async #attempt(question: Question, waitMs: number): Promise<DirectoryAnswer<R>> {
    const table = this.#currentTable();
    if (!table) return retry(`${this.#options.id} is not a live member`);
    return this.#askGroup(table.routes.top, { ...question, view: table.view, waitMs });
  }

  async #descend(routes: Routes, message: GroupMessage & { kind: 'locate' }): Promise<DirectoryAnswer<R>> {
    const step = nextStep(routes, positionOf(message.id));
    if (step.kind === 'absent') return { kind: 'records', records: [], silent: [], hops: 0 };
    if (step.kind === 'group') return this.#askGroup(step.group, message);
    return this.#read(step.member, {}, message.waitMs);
  }

  async #fanOut(routes: Routes, message: GroupMessage & { kind: 'find' }): Promise<DirectoryAnswer<R>> {
    const [own, below] = await Promise.all([
      Promise.all(routes.members.map((member) => this.#read(member, message.filter, message.waitMs))),
      Promise.all(routes.children.map((child) => this.#askGroup(child, message))),
    ]);
    // A silent member hides only itself, but a silent group may hide live nodes below it.
    const failed = below.find((answer) => answer.kind === 'retry');
    if (failed) return failed;
    const answers = [...own, ...below].filter((answer) => answer.kind === 'records');
    return {
      kind: 'records',
      records: answers.flatMap((answer) => answer.records),
      silent: [
        ...routes.members.filter((_, at) => own[at]!.kind === 'retry').map(({ id }) => id),
        ...answers.flatMap((answer) => answer.silent),
      ],
      hops: answers.reduce((most, answer) => Math.max(most, answer.hops), 0),
    };
  }

  #read(member: DirectoryMember, filter: Filter, waitMs: number): Promise<DirectoryAnswer<R>> {
    return this.#askFirst([member], { kind: 'read', id: member.id, filter }, waitMs);
  }

  #askGroup(group: GroupRoute, message: GroupMessage): Promise<DirectoryAnswer<R>> {
    const spread = positionOf(message.kind === 'locate' ? message.id : this.#options.id).hash;
    // Each level waits long enough for the one below to give up on a silent node and ask its standby.
    return this.#askFirst(contactsOf(group, spread), message, message.waitMs * (1 + 2 * group.levels));
  }

  /** The answer of the first of these nodes that gives one. */
  async #askFirst(
    nodes: readonly DirectoryMember[],
    message: DirectoryMessage,
    waitMs: number,
  ): Promise<DirectoryAnswer<R>> {
    let reason = '';
    for (const { id, address } of nodes) {
      if (id === this.#options.id) return this.handle(message);
      try {
        const answer = await this.#within(waitMs, this.#options.ask(address, message));
        return answer.kind === 'records' ? { ...answer, hops: answer.hops + 1 } : answer;
      } catch (error) {
        reason = `${id} at ${address}: ${messageOf(error)}`;
      }
    }
    return retry(reason);
  }

  #within<Result>(waitMs: number, call: Promise<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      const giveUp = (): void => reject(new SlotmeshError('TIMEOUT', `silent for ${Math.round(waitMs)} ms`));
      call.then(resolve, reject).finally(this.#options.clock.after(waitMs, giveUp));
    });
  }
}

function recordsOf<R extends Resources>(answer: DirectoryAnswer<R>): readonly ResourceRecord<R>[] {
  return answer.kind === 'records' ? answer.records : [];
}

function retry(reason: string): DirectoryAnswer<never> & { kind: 'retry' } {
  return { kind: 'retry', reason };
}
