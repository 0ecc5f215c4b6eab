import type { Tenure } from '../agreement/register.ts';
import { type ErrorEnvelope, envelopeOf, SlotmeshError } from '../base/errors.ts';
import { randomId } from '../base/random.ts';
import { sleep, type World } from '../base/world.ts';
import { FailureDetector } from '../leases/failure-detector.ts';
import { type Periods, periodsAt, tickMs } from '../leases/periods.ts';
import { apply } from '../topology/apply.ts';
import type { Change } from '../topology/change.ts';
import { encodeTopology } from '../topology/encoding.ts';
import { ownAppConflict } from '../topology/releases.ts';
import { settingsConflict } from '../topology/settings.ts';
import { isAlive, type Member, memberOf, type NodeId, paceOf, type Topology } from '../topology/topology.ts';
import type { ClockPoll } from './clock-poll.ts';
import { Duties } from './duties.ts';
import type { Line } from './line.ts';
import type { Renewal, Replies } from './messages.ts';
import { type Listener, Waves } from './waves.ts';

interface Session extends Listener {
  incarnation: string;
  /** Since when it has claimed the id of a live member, in listened time. */
  claimedMs?: number;
}

interface Proposal {
  readonly change: Change;
  readonly settle?: (outcome: Replies['propose'] | undefined) => void;
  refusal?: ErrorEnvelope;
}

export interface KeeperParts {
  readonly waveSize: number;
  readonly clocks: ClockPoll;
  isGone(address: string): Promise<boolean>;
}

/** Changes that wait for the next write. Past this, nodes are left to send theirs again. */
const proposalsMax = 4096;
/** A firewall that reloads its rules refuses connections for less than this. */
const lookAgainMs = 30;

/** One tenure in the keeper's role: it grants leases, and is the only writer of the topology. */
export class Keeper {
  isOver = false;
  readonly #world: World;
  readonly #id: NodeId;
  readonly #tenure: Tenure;
  readonly #detector: FailureDetector;
  readonly #clocks: ClockPoll;
  readonly #duties: Duties;
  readonly #isGone: (address: string) => Promise<boolean>;
  readonly #waves: Waves;
  readonly #sessions = new Map<Line, Session>();
  #topology: Topology;
  /** The incarnations that may be granted a lease: those alive in the topology, but for any that is being evicted. */
  #grantable = new Set<string>();
  #proposals: Proposal[] = [];
  #isWriting = false;
  #unconfirmedMs = 0;
  #ticks = 0;
  #failedRenewals = 0;

  constructor(world: World, id: NodeId, tenure: Tenure, topology: Topology, { waveSize, clocks, isGone }: KeeperParts) {
    this.#isGone = isGone;
    this.#clocks = clocks;
    this.#world = world;
    this.#id = id;
    this.#tenure = tenure;
    this.#topology = topology;
    this.#detector = new FailureDetector(world.clock, periodsAt(topology.pace));
    this.#duties = new Duties(this.#detector);
    this.#waves = new Waves(world.clock, waveSize, topology.epoch, tenure.value.bytes);
    this.#adopt(topology);
    this.#enqueue({ change: { kind: 'keeper', node: id, tenure: randomId(world.random) } });
    const predecessor = memberOf(topology, topology.keeper);
    if (predecessor) void this.#look(predecessor.incarnation);
  }

  get #periods(): Periods {
    return periodsAt(paceOf(this.#topology.members));
  }

  /** Renews the keeper's own lease, which takes no disk and carries no topology. */
  async confirm(): Promise<void> {
    const begunMs = this.#world.clock.now();
    if (await this.#tenure.renew()) {
      this.#detector.confirm(begunMs);
      this.#unconfirmedMs = 0;
      this.#failedRenewals = 0;
    } else if (++this.#failedRenewals > 1) {
      this.resign();
    }
  }

  tick(): void {
    const periods = this.#periods;
    this.#detector.tick(periods);
    this.#clocks.tick(this.#world.clock.now(), this.#topology.pace);
    this.#unconfirmedMs += tickMs;
    // Voters that hear a keeper which cannot hear them would otherwise keep everybody else out.
    if (this.#unconfirmedMs > periods.failureMs) this.resign();
    if (this.isOver) return;
    if (++this.#ticks % (periods.renewalMs / tickMs) === 0) void this.confirm();
    for (const line of this.#sessions.keys()) if (!line.isOpen) this.#sessions.delete(line);
    void this.#write();
  }

  renew(renewal: Renewal, line: Line): Replies['renew'] | undefined {
    const { cluster, epoch, settings } = this.#topology;
    const { incarnation, joining } = renewal;
    if ((renewal.cluster ?? cluster) !== cluster) return undefined;
    const session = this.#sessions.get(line) ?? { line, epoch: renewal.epoch, incarnation };
    const isMember = this.#grantable.has(incarnation);
    const codeConflict = joining?.join.identity.hasOwnApp ? ownAppConflict(this.#topology) : undefined;
    const why =
      joining &&
      (settingsConflict(joining.settings, settings) ?? codeConflict ?? (isMember || this.#admit(renewal, session)));
    if (typeof why === 'string') return { keeper: this.#id, refusal: { code: 'REFUSED', message: why } };

    session.incarnation = incarnation;
    line.onBroken = () => void this.#look(session.incarnation);
    this.#sessions.set(line, session);
    this.#waves.include(session);
    if (isMember) this.#detector.hear(incarnation);
    const periods = this.#periods;
    if (!this.#detector.holdsLease(periods)) return undefined;
    const nowMs = this.#world.clock.now();
    this.#clocks.hear(renewal.node, renewal.wallMs, nowMs);
    if (!isMember) return { keeper: this.#id };
    const grant = { incarnation, epoch, lengthMs: this.#detector.grant(incarnation, periods) };
    return { keeper: this.#id, grant, time: this.#clocks.read(this.#topology, nowMs) };
  }

  hasJustHeard(member: Member): boolean {
    return this.#duties.wasJustHeard(member, this.#topology);
  }

  /** Resolves to nothing if the change should be sent again. */
  async propose(change: Change, line: Line): Promise<Replies['propose'] | undefined> {
    if (change.kind === 'command' && change.command.kind === 'leave' && change.command.force) {
      // The operator has seen it die, and the keeper is about to.
      const member = memberOf(this.#topology, change.command.node);
      if (member && isAlive(member) && !this.hasJustHeard(member)) return undefined;
    }
    const outcome = await new Promise<Replies['propose'] | undefined>((settle) => this.#enqueue({ change, settle }));
    const session = this.#sessions.get(line);
    if (session) this.#waves.include(session);
    // A refusal takes no write, so nothing has shown yet that there is no successor with another topology.
    return outcome?.refusal && !(await this.#tenure.renew()) ? undefined : outcome;
  }

  /** Closing their lines sends the nodes looking for the next keeper. */
  resign(): void {
    if (this.isOver) return;
    this.isOver = true;
    this.#tenure.release();
    for (const { settle } of this.#proposals.splice(0)) settle?.(undefined);
    this.#world.clock.soon(() => {
      for (const line of this.#sessions.keys()) line.close();
    });
    this.#world.log.info({}, 'this node is the keeper no more');
  }

  /** For a member whose line has broken, or whose place this keeper has taken. */
  async #look(incarnation: string): Promise<void> {
    const member = this.#topology.members.find((it) => it.incarnation === incarnation);
    if (this.isOver || !member || !isAlive(member) || member.id === this.#id) return;
    const heardMs = this.#detector.heardMs(incarnation);
    if (!(await this.#isGone(member.address))) return;
    await sleep(this.#world.clock, lookAgainMs);
    // A keeper that the voters turn away too is the one that is cut off, and its verdict must not wait for its return.
    const findings = await Promise.all([this.#isGone(member.address), this.#tenure.renew()]);
    // One that has renewed meanwhile only cannot be dialled.
    if (findings.every(Boolean) && this.#detector.heardMs(incarnation) === heardMs)
      this.#enqueue({ change: { kind: 'crash', node: member.id, incarnation } });
  }

  /** Proposes the join once it fits. Returns the reason if it never will. */
  #admit({ node, joining }: Renewal, session: Session): string | undefined {
    const { join } = joining!;
    const { listenedMs } = this.#detector;
    const { members, pace } = this.#topology;
    const { rebuildMs, failureMs } = periodsAt(pace);
    const holder = memberOf(this.#topology, node);
    const isRestart = (member: Member): boolean =>
      member.folder === join.identity.folder && member.address === join.identity.address;
    if (holder && isAlive(holder) && !isRestart(holder)) {
      session.claimedMs ??= listenedMs;
      const isStillHeard = (this.#detector.heardMs(holder.incarnation) ?? 0) > session.claimedMs + failureMs;
      return isStillHeard ? `a node named "${node}" is running at ${holder.address}; choose another --id` : undefined;
    }
    const hasRebuilt = listenedMs >= rebuildMs || members.every(({ id }) => id === this.#id);
    if (hasRebuilt) this.#enqueue({ change: join });
    return undefined;
  }

  #enqueue(proposal: Proposal): void {
    if (this.isOver || this.#proposals.length >= proposalsMax) proposal.settle?.(undefined);
    else if (this.#proposals.push(proposal) === 1) this.#world.clock.soon(() => void this.#write());
  }

  /** Agrees all that is waiting or due in one compare-and-set. Nobody hears of a change before it is agreed. */
  async #write(): Promise<void> {
    if (this.#isWriting || this.isOver) return;
    const proposals = this.#proposals.splice(0);
    const { next, changes } = this.#draft(proposals);
    if (changes.length > 0) {
      this.#isWriting = true;
      for (const change of changes)
        if (change.kind === 'down' || change.kind === 'crash') this.#grantable.delete(change.incarnation);
      const bytes = encodeTopology(next);
      if (!(await this.#tenure.set({ bytes, voters: next.voters }))) this.resign();
      if (this.isOver) {
        for (const { settle } of proposals) settle?.(undefined);
        return;
      }
      this.#isWriting = false;
      this.#adopt(next);
      this.#waves.advance(changes, bytes);
      const failed = new Set(next.members.filter((member) => !isAlive(member)).map(({ incarnation }) => incarnation));
      for (const session of this.#sessions.values()) if (!failed.has(session.incarnation)) this.#waves.include(session);
      this.#world.clock.soon(() => void this.#write());
    }
    for (const { settle, refusal } of proposals) settle?.({ epoch: next.epoch, refusal });
  }

  #draft(proposals: readonly Proposal[]): { next: Topology; changes: Change[] } {
    const agreed = this.#topology;
    let next = agreed;
    const changes: Change[] = [];
    const add = (change: Change | undefined): void => {
      const before = next;
      if (change) next = apply(before, change);
      if (change && next !== before) changes.push(change);
    };
    for (const proposal of proposals) {
      try {
        add(proposal.change);
      } catch (error) {
        if (!(error instanceof SlotmeshError)) throw error;
        proposal.refusal = envelopeOf(error);
      }
    }
    if (this.#detector.holdsLease(this.#periods)) {
      for (const change of this.#duties.due(agreed, this.#world.clock.now())) add(change);
      if (next.voters.length === agreed.voters.length) add(this.#duties.voterChange(next));
    }
    return { next, changes };
  }

  #adopt(topology: Topology): void {
    this.#topology = topology;
    this.#grantable = new Set(topology.members.filter(isAlive).map(({ incarnation }) => incarnation));
    this.#duties.observe(topology);
    // Callers wait for a quiet to end, so it is not left to the next tick.
    const { clock } = this.#world;
    const endsMs = Math.min(...topology.quiet.map(({ incarnation }) => this.#detector.quietEndsMs(incarnation)));
    if (Number.isFinite(endsMs)) clock.after(endsMs - clock.now() + 1, () => void this.#write());
  }
}
