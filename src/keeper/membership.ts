import { Acceptor } from '../agreement/acceptor.ts';
import type { Register, Tenure } from '../agreement/register.ts';
import { VoterRegister } from '../agreement/voter-register.ts';
import { type Failure, failureOf, invariant, SlotmeshError } from '../base/errors.ts';
import { checkPlain } from '../base/plain.ts';
import { randomId } from '../base/random.ts';
import { type Cancel, type Durable, every, type Link, sleep, type World } from '../base/world.ts';
import { tickMs } from '../leases/periods.ts';
import type { Marks } from '../replication/marks.ts';
import type { Request } from '../topology/change.ts';
import { checkCapacity, valuesBytesMax } from '../topology/commands.ts';
import { backEndConflict } from '../topology/settings.ts';
import { type Identity, isAlive, memberOf, type NodeId, paceOf, type Topology } from '../topology/topology.ts';
import { Candidate } from './candidate.ts';
import { ClockPoll } from './clock-poll.ts';
import type { MembershipObserver, MembershipOptions } from './contract.ts';
import { Follower } from './follower.ts';
import { Introductions } from './introductions.ts';
import { Keeper } from './keeper.ts';
import { Ledger } from './ledger.ts';
import type { Line } from './line.ts';
import { FolderLineage } from './lineage.ts';
import { MemberLines } from './member-lines.ts';
import type { Card, Message } from './messages.ts';
import { Reporter } from './reporter.ts';
import { Requests } from './requests.ts';
import { Survey } from './survey.ts';
import { waveSizeDefault } from './waves.ts';

/** Several changes of keeper. An operator is then better served by the reason than by more waiting. */
const commandMs = 10_000;

/** One change of keeper, with room to spare. */
const stopMs = 1500;

/** A node that is slow to answer because many are starting would only be slowed further by new handshakes. */
const crowdSilenceMs = 2000;

/** Between tries at writing to a disk that is full. */
const saveAgainMs = 1000;

/** One node's part in keeping the topology: it follows the keeper, may vote, and may be the keeper. */
export class Membership {
  readonly #world: World;
  readonly #options: MembershipOptions;
  readonly #observer: MembershipObserver;
  readonly #ledger: Ledger;
  readonly #lineage: FolderLineage;
  readonly #introductions: Introductions;
  readonly #peers: MemberLines;
  readonly #acceptor: Acceptor;
  readonly #follower: Follower;
  readonly #survey: Survey;
  readonly #candidate: Candidate;
  readonly #requests: Requests;
  readonly #reporter: Reporter;
  #tenant: Keeper | undefined;
  #phase: 'loading' | 'running' | 'stopping' | 'stopped' | 'closed' = 'loading';
  #cancelTicks: Cancel = () => {};

  constructor(world: World, durable: Durable, options: MembershipOptions, observer: MembershipObserver) {
    const fatal = (failure: Failure): void => this.#end(() => observer.onFatal(failure));
    this.#world = world;
    this.#options = options;
    this.#observer = observer;
    this.#ledger = new Ledger(durable, world.log);
    const refuse = (message: string): void => this.#refuse(message);
    this.#lineage = new FolderLineage(world, this.#ledger, options.identity, options.marks, {
      refuse,
      renewed: () => {
        this.#keeper?.resign();
        this.#follower.standing = 'down';
        this.#report();
      },
    });
    this.#introductions = new Introductions(this.#lineage, {
      refuse,
      card: () => this.#card,
      keeper: () => (this.#keeper ? options.identity.address : this.#follower.keeper?.address),
      topology: () => this.#knownTopology,
      remember: (address) => {
        this.#ledger.kept.addresses = [...this.#ledger.kept.addresses, address];
      },
    });
    this.#peers = new MemberLines(world, options.identity.address, (message, line) => this.#handle(message, line));
    this.#acceptor = new Acceptor(world.clock, this.#ledger);
    this.#follower = new Follower(world, options, this.#peers, {
      cluster: () => this.#cluster,
      accepts: (topology) => this.#lineage.accepts(topology),
      log: () => this.#lineage.logAtStart,
      changed: () => this.#report(),
      lostKeeper: (id, isBroken) => void this.#lostKeeper(id, isBroken),
      refused: fatal,
    });
    this.#survey = new Survey(world, options, this.#peers, {
      card: () => this.#card,
      isLost: () => this.#isLost,
      probeFor: (address) => this.#introductions.introduce({ address }),
      sighted: (other, line) => {
        if (this.#phase !== 'closed' && this.#introductions.meet(other, line)) this.#hint(other.cluster, other.keeper);
      },
    });
    this.#candidate = new Candidate(world, options, this.#peers, {
      register: options.register ?? this.#voterRegister(),
      survey: this.#survey,
      host: {
        card: () => this.#card,
        contacts: () => this.#ledger.kept.addresses,
        epoch: () => this.#ledger.kept.timeline.epoch,
        save: () => this.#ledger.save(),
        isLost: () => this.#isLost,
        took: (tenure, topology) => void this.#becomeKeeper(tenure, topology),
        fail: (error) => this.#fail(error),
      },
    });
    this.#requests = new Requests({
      propose: async (change) => {
        const address = this.#follower.keeper?.address;
        return address
          ? this.#peers.line(address).call({ kind: 'propose', cluster: this.#cluster, change })
          : undefined;
      },
      shownEpoch: () => this.#reporter.shown?.epoch ?? 0,
    });
    this.#reporter = new Reporter(world, this.#ledger, this.#follower, observer, fatal);
  }

  /** Whatever goes wrong from here on is reported to the observer. */
  start(): void {
    this.#load().catch((error) => this.#fail(error));
  }

  /** Takes an incoming link of the membership channel. One that holds only a token is closed. */
  accept(link: Link): void {
    this.#peers.accept(link);
  }

  /** Resolves once `onTopology` has shown the change. An incarnation's own changes are tried for as long as it lives. */
  async request(request: Request): Promise<void> {
    const { clock, random } = this.#world;
    if (request.kind === 'arrange' || request.kind === 'leaving' || request.kind === 'disk') {
      const check = (): void => {
        const { identity, standing } = this.#follower;
        if (this.#isOver || standing === 'down' || identity.incarnation !== request.incarnation) {
          throw new SlotmeshError('CLOSED', 'this life of the node has ended', 'unknown');
        }
      };
      await this.#requests.submit(request, check);
      return check();
    }
    if (request.kind === 'set') checkPlain(request.value, `"${request.key}"`, valuesBytesMax);
    const deadlineMs = clock.now() + commandMs;
    await this.#requests.submit({ kind: 'command', id: request.id ?? randomId(random), command: request }, () => {
      if (this.#isOver) throw new SlotmeshError('CLOSED', 'this node is stopping; ask another', 'unknown');
      if (clock.now() < deadlineMs) return;
      throw new SlotmeshError('TIMEOUT', `not agreed yet: waiting for ${this.#waitingFor ?? 'the keeper'}`, 'unknown');
    });
  }

  /** Joins as a new incarnation, also after `stop`. The earlier one must have stopped serving: its slots move with no quiet. */
  rejoin(identity: Identity): void {
    const { id, folder, address } = this.#options.identity;
    const isSameNode = identity.id === id && identity.folder === folder && identity.address === address;
    const isNew = identity.incarnation !== this.#follower.identity.incarnation;
    invariant(isSameNode && isNew, 'a node rejoins as a new incarnation of itself');
    void this.#beginIncarnation(identity);
    if (this.#phase !== 'stopped') return;
    this.#phase = 'running';
    this.#follower.start();
    this.#candidate.seek();
  }

  /** Takes note of how far other nodes have synced their logs. */
  witness(marks: Marks): void {
    this.#lineage.witness(marks);
  }

  /** Takes note that this node has handled an event. */
  served(): void {
    this.#lineage.hasServed = true;
  }

  /** Declares that this incarnation serves no more, and gives up the keeper's role. The node votes on until `close`. */
  async stop(): Promise<void> {
    if (this.#phase !== 'running') return;
    this.#phase = 'stopping';
    const { clock } = this.#world;
    const { id: node, incarnation } = this.#follower.identity;
    const deadlineMs = clock.now() + stopMs;
    await this.#requests
      .submit({ kind: 'stop', node, incarnation }, () => {
        const isHopeless = this.#isOver || !this.#follower.topology || this.#candidate.waitingFor !== undefined;
        if (isHopeless || clock.now() >= deadlineMs) throw new SlotmeshError('TIMEOUT', 'no keeper answered');
      })
      .catch(() => this.#world.log.info({}, 'stopping without the keeper, which will find out for itself'));
    if (this.#phase === 'stopping') this.#phase = 'stopped';
    this.#follower.stop();
    this.#keeper?.resign();
  }

  close(): void {
    this.#phase = 'closed';
    this.#cancelTicks();
    this.#follower.stop();
    this.#keeper?.resign();
    this.#peers.close();
    this.#requests.wake();
  }

  get #isActive(): boolean {
    return this.#phase === 'running' || this.#phase === 'stopping';
  }

  get #isLost(): boolean {
    return this.#isActive && !this.#follower.keeper && !this.#keeper;
  }

  get #isOver(): boolean {
    return this.#phase === 'stopped' || this.#phase === 'closed';
  }

  get #keeper(): Keeper | undefined {
    return this.#tenant?.isOver ? undefined : this.#tenant;
  }

  get #cluster(): string | undefined {
    return this.#ledger.kept.cluster ?? this.#follower.topology?.cluster ?? this.#candidate.cluster;
  }

  get #knownTopology(): Topology | undefined {
    return this.#follower.topology ?? this.#candidate.peeked;
  }

  get #card(): Card {
    return { cluster: this.#cluster, identity: this.#follower.identity, settings: this.#options.settings };
  }

  get #waitingFor(): string | undefined {
    if (this.#follower.keeper) return undefined;
    const asked = new Set([...this.#options.join, ...this.#ledger.kept.addresses]);
    asked.delete(this.#options.identity.address);
    return this.#candidate.waitingFor ?? (asked.size > 0 ? `a keeper (asking ${[...asked].join(', ')})` : 'a keeper');
  }

  async #load(): Promise<void> {
    await this.#ledger.load();
    if (this.#phase !== 'loading') return;
    checkCapacity(this.#options.identity.capacity);
    const { kept } = this.#ledger;
    const { etcd } = this.#options.settings;
    if (kept.cluster && kept.etcd !== etcd) throw new SlotmeshError('REFUSED', backEndConflict(etcd, kept.etcd));
    if (this.#lineage.objection) throw new SlotmeshError('REFUSED', this.#lineage.objection);
    kept.etcd = etcd;
    await this.#candidate.load();
    if (this.#phase !== 'loading') return;
    void this.#beginIncarnation(this.#options.identity);
    this.#phase = 'running';
    if (kept.cluster) this.#reporter.pinned();
    this.#cancelTicks = every(this.#world.clock, tickMs, () => this.#tick());
    this.#follower.start();
    this.#candidate.seek();
  }

  async #beginIncarnation(given: Identity): Promise<void> {
    const identity = this.#lineage.begin({ ...given, isFounder: this.#options.join.length === 0 });
    const isCurrent = (): boolean => this.#follower.identity === identity && this.#phase !== 'closed';
    this.#follower.beginIncarnation(identity);
    // A folder that has been in no cluster has nothing to forget, and stays untouched if it is refused.
    while (this.#cluster && isCurrent() && !(await this.#ledger.save())) await sleep(this.#world.clock, saveAgainMs);
    if (isCurrent()) this.#follower.join();
  }

  #voterRegister(): Register {
    const own = (): string => this.#lineage.folder;
    return new VoterRegister(this.#world.clock, own, this.#ledger, (voter, ask) => {
      const { folder } = voter;
      const address =
        folder === own() ? this.#options.identity.address : (this.#survey.addressOf(folder) ?? voter.address);
      return this.#peers.line(address).call({ kind: 'vote', cluster: this.#cluster, folder, ask });
    });
  }

  #handle(message: Message, line: Line): unknown {
    if (this.#phase === 'loading') return undefined;
    const cluster = this.#cluster;
    switch (message.kind) {
      case 'renew':
        return this.#keeper?.renew(message, line);
      case 'propose':
        return message.cluster === cluster ? this.#keeper?.propose(message.change, line) : undefined;
      case 'changes':
      case 'whole':
        return this.#follower.receive(message, line);
      case 'vote':
        if (message.folder !== this.#lineage.folder || !this.#candidate.hasSurveyed) return undefined;
        if ((cluster ?? message.cluster) !== message.cluster) return undefined;
        this.#ledger.kept.cluster = message.cluster;
        return this.#acceptor.answer(message.ask);
      case 'probe':
        this.#survey.note(message);
        this.#introductions.meet(message, line);
        return this.#phase === 'closed' ? undefined : this.#introductions.introduce(message.identity);
      case 'outdated':
        return message.folder === this.#lineage.folder ? this.#lineage.outdated(message.timeline) : undefined;
      case 'pledge':
        return this.#pledge(message, message.heard).catch((error) => this.#fail(error));
      case 'announce':
        return this.#hint(message.cluster, message.address);
      default:
        return undefined;
    }
  }

  /** The founder lists this incarnation, and a folder that then forgot it would be taken for an older copy. */
  async #pledge(founder: Card, heard: readonly string[] = []): Promise<Card | undefined> {
    const card = this.#card;
    return (await this.#candidate.pledge(founder, heard)) && (await this.#ledger.save()) ? card : undefined;
  }

  async #lostKeeper(id: NodeId, isBroken: boolean): Promise<void> {
    const { clock, random } = this.#world;
    const keeper = this.#follower.topology?.voters.find((voter) => voter.id === id);
    if (keeper && isBroken && (await this.#peers.isGone(keeper.address))) this.#acceptor.forget(keeper.folder);
    // A moment apart, so that voters seldom bid against each other.
    clock.after(random() * this.#follower.periods.renewalMs * 0.1, () => this.#candidate.seek());
  }

  #hint(cluster: string | undefined, keeper: string | undefined): void {
    if (keeper && cluster === (this.#cluster ?? cluster)) void this.#follower.try(keeper);
  }

  async #becomeKeeper(tenure: Tenure, topology: Topology): Promise<void> {
    const { identity, experiment } = this.#options;
    const waveSize = experiment?.waveSize ?? waveSizeDefault;
    if (!this.#lineage.accepts(topology)) return tenure.release();
    const { time } = this.#follower;
    const clocks = new ClockPoll(time?.isAgreed ? time.offsetMs : undefined, this.#ledger.kept.agreedWallMs);
    const isGone = (address: string): Promise<boolean> => this.#peers.isGone(address);
    const keeper = new Keeper(this.#world, identity.id, tenure, topology, { waveSize, clocks, isGone });
    this.#tenant = keeper;
    if (!this.#isActive) keeper.resign();
    await keeper.confirm();
    if (keeper.isOver) return;
    this.#world.log.info({ epoch: topology.epoch }, 'this node is the keeper');
    // Those beyond one wave find it by asking around.
    const addresses = topology.members.filter(isAlive).map(({ address }) => address);
    for (const address of new Set([identity.address, ...addresses.slice(0, waveSize)])) {
      this.#peers.line(address).tell({ kind: 'announce', cluster: topology.cluster, address: identity.address });
    }
  }

  #tick(): void {
    const { silenceMs } = this.#follower.periods;
    this.#peers.tick(this.#candidate.isInCrowd ? Math.max(silenceMs, crowdSilenceMs) : silenceMs);
    this.#keeper?.tick();
    this.#follower.tick();
    this.#survey.tick();
    this.#callFounders();
    this.#candidate.tick(paceOf(this.#follower.topology?.members ?? []));
    if (this.#keeper && !this.#follower.keeper) void this.#follower.try(this.#options.identity.address);
    if (this.#follower.keeper) this.#requests.wake();
    else this.#report();
  }

  /** A founder asks nobody, so if it comes back with an emptied or an old folder, only a call can tell it. */
  #callFounders(): void {
    const keeper = this.#keeper;
    if (!this.#isActive || (!keeper && this.#follower.keeper)) return;
    for (const member of this.#knownTopology?.members ?? []) {
      const isMissed = member.isFounder && member.id !== this.#options.identity.id && !keeper?.hasJustHeard(member);
      if (isMissed) void this.#survey.probe(member.address);
    }
  }

  #report(): void {
    if (this.#isActive) {
      const { topology, identity, standing } = this.#follower;
      const isUp = standing === 'member' && memberOf(topology!, identity.id)!.state !== 'quiet';
      if (isUp) this.#lineage.up(topology!.epoch);
      if (this.#follower.keeper) this.#candidate.found();
      this.#reporter.showTopology(() => this.#report());
      if (topology?.removed.includes(this.#lineage.folder)) {
        this.#end(() => this.#observer.onRemoved());
      }
    }
    if (this.#phase === 'running') this.#reporter.showIncarnation();
    if (this.#isActive) this.#reporter.showStatus(this.#waitingFor);
    this.#requests.wake();
  }

  /** The reason may be one that the folder must remember. */
  #refuse(message: string): void {
    const saved = this.#ledger.kept.dispute ? this.#ledger.save() : Promise.resolve();
    if (this.#phase === 'closed') return;
    this.close();
    void saved.then(() => this.#observer.onFatal({ code: 'REFUSED', message }));
  }

  #fail(error: unknown): void {
    if (!(error instanceof SlotmeshError)) throw error;
    this.#end(() => this.#observer.onFatal(failureOf(error, error.code)));
  }

  #end(tell: () => void): void {
    if (this.#phase === 'closed') return;
    this.close();
    tell();
  }
}
