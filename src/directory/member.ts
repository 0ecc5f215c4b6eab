import { type ErrorCode, SlotmeshError } from '../base/errors.ts';
import { randomId } from '../base/random.ts';
import { type Cancel, type Link, sleep, type World } from '../base/world.ts';
import { Connection, type Methods } from '../wire/connection.ts';
import { localLink } from '../wire/local-link.ts';
import { BottomGroup } from './bottom-group.ts';
import { Connections, type Dialling, type DirectoryConnection } from './connections.ts';
import type { Group, Seat } from './group.ts';
import {
  type Bulletin,
  type Candidate,
  type Charter,
  checkRenewal,
  checkSeek,
  type EntryCalls,
  type GroupRenewal,
  gap,
  type MemberRenewal,
  type RenewalAnswer,
  type Route,
  type Seek,
  type SuperNodeCalls,
} from './messages.ts';
import { answerMs, pauseMinMs } from './periods.ts';
import { rangeOf } from './range.ts';
import { type DirectoryMember, matches, type Resources } from './records.ts';
import { Renewer } from './renewer.ts';
import type { Ticket } from './ticket.ts';
import { UpperGroup } from './upper-group.ts';

export interface MemberOptions {
  readonly world: World;
  readonly self: DirectoryMember;
  /** Its figures as they are now. */
  resources(): Resources;
  /** None for a member that has only a token. */
  secrets(): readonly string[];
  /** Whether it may be a super node, for which it needs the secret and an address that others can reach. */
  readonly mayLead: boolean;
  /** The addresses of some nodes. It learns of others. */
  readonly seeds?: readonly string[];
  /** What only a node has. */
  readonly node?: Pick<Seat, 'seek' | 'holdsTop'> & Pick<Dialling, 'standing'> & { methods(): Methods };
  onRevocations?(revocations: unknown): void;
  /** Told of each attempt to renew: with the cause, if it failed. */
  onRenewal?(trouble?: SlotmeshError): void;
  /** Whether a secret or token that the nodes refuse may yet be replaced. */
  awaitsCredentials?(): boolean;
  /** It was admitted once, and is now out for good. It renews no more; call `leave` to have its groups moved. */
  onOut?(cause: SlotmeshError): void;
}

/** No further attempt would change these. */
export const refusals: readonly ErrorCode[] = ['UNAUTHORIZED', 'FORBIDDEN', 'REFUSED'];
/** In a row, and at least one for each address: a single node may be behind, or another cluster's by now. */
const refusalsMax = 4;

/** For giving up its entry and its groups. Past it, they are repaired as after a crash. */
const leaveMaxMs = 2 * answerMs;
/** Enough to follow its group through a regrouping. An entry that is not given up ends with its connection. */
const leaveAttemptsMax = 4;

/** A node that is slower than this to name a group is not waited for alone. */
const hedgeMs = 500;

const gone = { kind: 'gone', reason: 'the group has ended' } as const;

/** One member of the directory, be it a node or not: its own entry, and the groups whose super node it is. */
export class Member implements Seat {
  readonly world: World;
  readonly connections: Connections;
  readonly groups = new Map<string, Group>();
  /** The latest that it has heard. */
  bulletin: Bulletin | undefined;
  isLeaving = false;

  readonly #options: MemberOptions;
  readonly #claim: string;
  readonly #renewer: Renewer;
  #methods: { member: Methods; secret: Methods } | undefined;
  #ticket: Ticket | undefined;
  #hasJoined = false;
  /** Of its searches for a group, in a row. */
  #refusals = 0;
  /** The entrance that it asks first: the last that answered, or the next after one that failed. */
  #entrance = 0;
  #isClosed = false;

  constructor(options: MemberOptions) {
    const { world, self, node } = options;
    this.world = world;
    this.#options = options;
    this.#claim = randomId(world.random) + randomId(world.random);
    const dial = (address: string): DirectoryConnection =>
      new Connection(
        address === self.address
          ? localLink(world.clock, (link) => this.accept(link))
          : world.network.dial(address, 'data'),
      );
    const standing = (address: string): DirectoryConnection | undefined =>
      address === self.address ? undefined : node?.standing?.(address);
    this.connections = new Connections(world.clock, { dial, standing }, { ...this.#entryCalls() });
    this.#renewer = new Renewer({
      world,
      connections: this.connections,
      seek: () => this.#seekOwnGroup(),
      renew: (route) => this.#renew(route),
      onTrouble: (trouble) => options.onRenewal?.(trouble),
    });
    void this.#renewer.hurry();
  }

  /** What it answers on connections that others open: for any member, and for holders of the secret. */
  get methods(): { member: Methods; secret: Methods } {
    this.#methods ??= this.#calls();
    return this.#methods;
  }

  #calls(): { member: Methods; secret: Methods } {
    const renew = (renewal: MemberRenewal, from: DirectoryConnection): Promise<RenewalAnswer> | RenewalAnswer => {
      requireMember(from.link);
      checkRenewal(renewal);
      const group = this.groups.get(renewal.group);
      return group instanceof BottomGroup ? group.renew(renewal, from) : gone;
    };
    const report = (renewal: GroupRenewal, from: DirectoryConnection): RenewalAnswer => {
      const group = this.groups.get(renewal.group);
      if (!group) return gone;
      if (group instanceof UpperGroup && group.level === renewal.level + 1) return group.renew(renewal, from);
      return { kind: 'taken', reason: 'the cluster was founded anew with a lower hop limit' };
    };
    const seek = (args: Seek, from: DirectoryConnection): Promise<Route> => {
      requireMember(from.link);
      const { node, self } = this.#options;
      if (!node)
        throw new SlotmeshError('FORBIDDEN', `${self.address} is a member and not a node; join through a node`);
      checkSeek(args);
      return node.seek(args);
    };
    const leading: Omit<SuperNodeCalls, 'directory.report'> = {
      'directory.ask': ({ group, question }) => this.groups.get(group)?.ask(question) ?? gap(question, gone.reason),
      'directory.has': ({ group }) => this.groups.has(group),
      'directory.freeze': ({ group }) => this.groups.get(group)?.freeze() ?? null,
      'directory.thaw': ({ group }) => this.groups.get(group)?.thaw(),
      'directory.retire': ({ group, successors }) => this.groups.get(group)?.end(successors),
      'directory.install': ({ charter, leads }) => {
        if (this.isLeaving) return Number.MAX_SAFE_INTEGER;
        return this.#leads > leads ? this.#leads : this.install(charter).report();
      },
    };
    const member = { 'directory.renew': renew, 'directory.seek': seek };
    return {
      member,
      secret: {
        ...member,
        ...this.#entryCalls(),
        ...leading,
        'directory.report': report,
        ...this.#options.node?.methods(),
      },
    };
  }

  /** Serves a link that another member has opened. */
  accept(link: Link): void {
    const { member, secret } = this.methods;
    new Connection(link, this.world.log).methods = link.role === 'secret' ? secret : member;
  }

  /** The ids whose addresses it holds. */
  routes(): string[] {
    const led = [...this.groups.values()].flatMap((group) => [group.renewer?.route, ...group.peers()]);
    const ids = new Set([this.#renewer.route, ...(this.bulletin?.entrances ?? []), ...led].map((peer) => peer?.id));
    return [...ids].filter((id): id is string => id !== undefined && id !== this.#options.self.id);
  }

  /** Gives up its entry, has its groups moved, and closes. */
  async leave(): Promise<void> {
    const { clock } = this.world;
    const untilMs = clock.now() + leaveMaxMs;
    this.isLeaving = true;
    // The entry first, so that no regrouping copies it or chooses this member again.
    for (let attempt = 0; this.#hasJoined && attempt < leaveAttemptsMax && clock.now() < untilMs; attempt++) {
      if (await this.#renewer.hurry()) break;
      await sleep(clock, pauseMinMs * 2 ** attempt);
    }
    this.#renewer.close();
    for (const group of this.groups.values()) void group.renewer?.hurry();
    while (this.groups.size > 0 && clock.now() < untilMs) await sleep(clock, pauseMinMs);
    this.close();
  }

  close(): void {
    this.#isClosed = true;
    this.#renewer.close();
    for (const group of this.groups.values()) group.end();
    this.connections.close();
  }

  candidate(): Candidate {
    return { ...this.#options.self, leads: this.#leads };
  }

  secrets(): readonly string[] {
    return this.#options.secrets();
  }

  holdsTop(): boolean {
    return this.#options.node?.holdsTop() ?? false;
  }

  seek(seek: Seek): Promise<Route> {
    const { node } = this.#options;
    if (node) return node.seek(seek);
    const addresses = this.#entrances;
    return new Promise((resolve, reject) => {
      const first = this.#entrance;
      let [asked, failed] = [0, 0];
      let cancel: Cancel | undefined;
      const askNext = (): void => {
        cancel?.();
        if (asked === addresses.length) return;
        const entrance = (first + asked++) % addresses.length;
        cancel = this.world.clock.after(hedgeMs, askNext);
        const end = (next: number): void => {
          cancel?.();
          asked = addresses.length;
          this.#entrance = next;
        };
        this.connections.call(addresses[entrance]!, 'directory.seek', seek).then(
          (route) => {
            end(entrance);
            resolve(route);
          },
          (error: SlotmeshError) => {
            if (error.code === 'UNREACHABLE' && ++failed < addresses.length) return askNext();
            if (error.code !== 'TIMEOUT') end(entrance + 1);
            reject(error);
          },
        );
      };
      askNext();
    });
  }

  install(charter: Charter): Group {
    const group = charter.level === 0 ? new BottomGroup(this, charter) : new UpperGroup(this, charter);
    this.groups.set(charter.group, group);
    if (this.#isClosed) group.end();
    return group;
  }

  onBulletin(bulletin: Bulletin): void {
    this.bulletin = bulletin;
    if (bulletin.revocations !== undefined) this.#options.onRevocations?.(bulletin.revocations);
  }

  onEnd(group: Group): void {
    this.groups.delete(group.route.group);
  }

  /** A frozen group is as good as gone. */
  get #leads(): number {
    let leads = 0;
    for (const group of this.groups.values()) if (!group.isFrozen) leads++;
    return leads;
  }

  get #entrances(): string[] {
    const { seeds = [] } = this.#options;
    return [...new Set([...seeds, ...(this.bulletin?.entrances ?? []).map(({ address }) => address)])];
  }

  /** Only the nodes can say that it is refused. What answers at a super node's address may be anyone by now. */
  async #seekOwnGroup(): Promise<Route> {
    const { self, node, awaitsCredentials } = this.#options;
    const member = node ? undefined : { id: self.id, isNew: !this.#hasJoined };
    try {
      const route = await this.seek({ level: 0, hash: rangeOf(self.id).from, member });
      this.#refusals = 0;
      return route;
    } catch (error) {
      const { code } = error as SlotmeshError;
      if (code === 'NOT_READY') this.#refusals = 0;
      const isRefused = refusals.includes(code) && ++this.#refusals >= Math.max(refusalsMax, this.#entrances.length);
      if (isRefused && (code === 'REFUSED' || !awaitsCredentials?.())) this.#giveUp(error as SlotmeshError);
      throw error;
    }
  }

  /** A newcomer's wait is ended by its program, and a node's id by the topology. */
  #giveUp(cause: SlotmeshError): void {
    const { node, onOut } = this.#options;
    if (node || !this.#hasJoined || this.isLeaving) return;
    this.#hasJoined = false;
    this.#renewer.close();
    onOut?.(cause);
  }

  #entryCalls(): EntryCalls {
    const { self, resources } = this.#options;
    return {
      'directory.read': ({ id, filter }) => {
        if (id !== self.id) throw new SlotmeshError('NOT_READY', `${self.id} now has the address of ${id}`);
        const own = resources();
        return !this.isLeaving && matches(own, filter) ? own : null;
      },
      'directory.moved': ({ entry, group, to }) =>
        (this.groups.get(entry)?.renewer ?? (entry === self.id ? this.#renewer : undefined))?.onMoved(group, to),
    };
  }

  async #renew({ address, group }: Route): Promise<RenewalAnswer> {
    const { self, node, mayLead, onRenewal } = this.#options;
    const answer = await this.connections.call(address, 'directory.renew', {
      ...self,
      group,
      claim: this.#claim,
      ticket: this.#ticket,
      isNode: node !== undefined,
      leads: mayLead ? this.#leads : undefined,
      isLeaving: this.isLeaving,
      bulletin: this.bulletin?.version ?? -1,
    });
    // If it went on trying, it would take the id back whenever its successor was away.
    if (answer.kind === 'taken') this.#giveUp(new SlotmeshError('REFUSED', answer.reason));
    if (answer.kind !== 'renewed') return answer;
    this.#refusals = 0;
    if (answer.bulletin) this.onBulletin(answer.bulletin);
    this.#ticket = answer.ticket ?? this.#ticket;
    this.#hasJoined = this.#ticket !== undefined;
    if (this.#hasJoined) onRenewal?.();
    return answer;
  }
}

function requireMember({ role, bearer }: Link): void {
  if (role === 'secret' || bearer?.scopes?.directory) return;
  throw new SlotmeshError(
    'FORBIDDEN',
    'this token is not for the directory; make one with: slotmesh token --directory',
  );
}
