import { messageOf, SlotmeshError } from '../base/errors.ts';
import { type Cancel, type Clock, sleep } from '../base/world.ts';
import { type DirectoryMember, layOut, viewOf } from './layout.ts';
import { checkMessage, type DirectoryAnswer, type DirectoryMessage, type GroupMessage } from './messages.ts';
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

/** For one node's own answer, a new connection included. */
const answerMs = 400;
/** Between attempts: about the time that a new member list takes to reach everyone. */
const retryPauseMs = 50;
/** No attempt starts later. Outlasts the detection of a failure several times over. */
const retryForMs = 10_000;

/** What this node keeps of the tree. */
interface Table {
  readonly view: number;
  readonly self: DirectoryMember;
  readonly routes: Routes;
}

/** One node's part of the directory: it asks on behalf of its clients, and answers for itself and its group. */
export class Directory<R extends Resources = Resources> {
  readonly #options: DirectoryOptions<R>;
  #members: { alive: readonly DirectoryMember[]; down: readonly string[] } | undefined;
  #table: Table | undefined;
  #isClosed = false;

  constructor(options: DirectoryOptions<R>) {
    this.#options = options;
  }

  /** Takes the agreed members, in any order. Costs nothing until the next lookup, so call it with every epoch. */
  update(alive: readonly DirectoryMember[], down: readonly string[]): void {
    this.#members = { alive, down };
  }

  /** A node's record and the hops that reached it. Rejects with `NOT_FOUND` if no live member has that id. */
  async locate(id: string): Promise<Located<R>> {
    if (typeof id !== 'string') throw new SlotmeshError('BAD_INPUT', "a node's id must be a string");
    const { records, hops } = await this.#fromTop((view) => ({ kind: 'locate', view, id }));
    if (records[0]) return { ...records[0], hops };
    throw new SlotmeshError('NOT_FOUND', `node ${JSON.stringify(id)} was not found; "slotmesh status" lists the nodes`);
  }

  /** The records that match, least loaded first. A member that does not answer for itself is left out. */
  async find(filter: Filter = {}): Promise<ResourceRecord<R>[]> {
    checkFilter(filter);
    const { records } = await this.#fromTop((view) => ({ kind: 'find', view, filter }));
    return records.toSorted((a, b) => a.load - b.load || (a.id < b.id ? -1 : 1));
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
      return { kind: 'records', records: matches(record, message.filter) ? [record] : [], hops: 0 };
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
    if (!this.#members) return this.#table;
    const { alive, down } = this.#members;
    const { id, hopLimit } = this.#options;
    this.#members = undefined;
    const view = viewOf(alive, down);
    if (view === this.#table?.view) return this.#table;
    const routes = routeTables(layOut(alive, down, hopLimit).top).get(id);
    const self = routes?.members.find((member) => member.id === id);
    this.#table = routes && self && { view, routes, self: { id, address: self.address, capacity: self.capacity } };
    return this.#table;
  }

  async #fromTop(messageFor: (view: number) => GroupMessage): Promise<DirectoryAnswer<R> & { kind: 'records' }> {
    const { id, clock } = this.#options;
    const endMs = clock.now() + retryForMs;
    while (!this.#isClosed) {
      const table = this.#currentTable();
      const answer = table
        ? await this.#askGroup(table.routes.top, messageFor(table.view))
        : retry(`${id} is not a live member`);
      if (answer.kind === 'records') return answer;
      if (clock.now() >= endMs) {
        const cause = `the directory gave no answer in ${retryForMs} ms (${answer.reason})`;
        throw new SlotmeshError('UNREACHABLE', `${cause}; check "slotmesh status"`);
      }
      await sleep(clock, retryPauseMs);
    }
    throw new SlotmeshError('CLOSED', 'the node is stopping; ask another');
  }

  async #descend(routes: Routes, message: GroupMessage & { kind: 'locate' }): Promise<DirectoryAnswer<R>> {
    const step = nextStep(routes, positionOf(message.id));
    if (step.kind === 'absent') return { kind: 'records', records: [], hops: 0 };
    if (step.kind === 'group') return this.#askGroup(step.group, message);
    return this.#askFirst([step.member], { kind: 'read', id: message.id, filter: {} }, answerMs);
  }

  async #fanOut(routes: Routes, message: GroupMessage & { kind: 'find' }): Promise<DirectoryAnswer<R>> {
    const read = (member: DirectoryMember): Promise<DirectoryAnswer<R>> =>
      this.#askFirst([member], { kind: 'read', id: member.id, filter: message.filter }, answerMs);
    const [own, below] = await Promise.all([
      Promise.all(routes.members.map(read)),
      Promise.all(routes.children.map((child) => this.#askGroup(child, message))),
    ]);
    // A silent member hides only itself, but a silent group may hide live nodes below it.
    const failed = below.find((answer) => answer.kind === 'retry');
    if (failed) return failed;
    const answers = [...own, ...below].filter((answer) => answer.kind === 'records');
    return {
      kind: 'records',
      records: answers.flatMap((answer) => answer.records),
      hops: answers.reduce((most, answer) => Math.max(most, answer.hops), 0),
    };
  }

  #askGroup(group: GroupRoute, message: GroupMessage): Promise<DirectoryAnswer<R>> {
    const spread = positionOf(message.kind === 'locate' ? message.id : this.#options.id).hash;
    // Each level waits long enough for the one below to give up on a silent node and ask its standby.
    return this.#askFirst(contactsOf(group, spread), message, answerMs * (1 + 2 * group.levels));
  }

  /** The answer of the first of these nodes that gives one. */
  async #askFirst(
    nodes: readonly DirectoryMember[],
    message: DirectoryMessage,
    waitMs: number,
  ): Promise<DirectoryAnswer<R>> {
    const { clock, ask } = this.#options;
    let reason = '';
    for (const { id, address } of nodes) {
      if (id === this.#options.id) return this.handle(message);
      let cancel: Cancel | undefined;
      try {
        const answer = await new Promise<DirectoryAnswer<R>>((resolve, reject) => {
          cancel = clock.after(waitMs, () => reject(new SlotmeshError('TIMEOUT', `silent for ${waitMs} ms`)));
          ask(address, message).then(resolve, reject);
        });
        return answer.kind === 'records' ? { ...answer, hops: answer.hops + 1 } : answer;
      } catch (error) {
        reason = `${id} at ${address}: ${messageOf(error)}`;
      } finally {
        cancel?.();
      }
    }
    return retry(reason);
  }
}

function retry(reason: string): DirectoryAnswer<never> & { kind: 'retry' } {
  return { kind: 'retry', reason };
}
