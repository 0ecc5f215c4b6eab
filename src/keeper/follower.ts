import type { Failure } from '../base/errors.ts';
import type { Cancel, World } from '../base/world.ts';
import { type Lease, leaseOf, renewalDelayMs } from '../leases/lease.ts';
import { type Periods, periodsAt, tickMs } from '../leases/periods.ts';
import { decodeTopology } from '../topology/encoding.ts';
import type { LogAtStart } from '../topology/log-ends.ts';
import { type Identity, liveMember, memberOf, type NodeId, paceOf, type Topology } from '../topology/topology.ts';
import type { ClusterTime } from './clock-poll.ts';
import type { MembershipOptions } from './contract.ts';
import type { Line } from './line.ts';
import type { MemberLines } from './member-lines.ts';
import type { Renewal, Wave } from './messages.ts';
import { replay } from './waves.ts';

export interface FollowerHost {
  cluster(): string | undefined;
  /** Whether the node may act on this topology. */
  accepts(topology: Topology): boolean;
  /** The topology, the leases or the keeper changed. */
  log(): LogAtStart | undefined;
  changed(): void;
  /** `isBroken` if its line was closed from outside, and not for its silence. */
  lostKeeper(id: NodeId, isBroken: boolean): void;
  refused(failure: Failure): void;
}

interface FollowedTime extends Pick<ClusterTime, 'isAgreed' | 'doubtMs'> {
  readonly offsetMs: number;
}

/** Grants that wait for their epoch. Past this many the newest is replaced, so the oldest still comes to count. */
const waitingLeasesMax = 4;

/** Every node's side of the keeper: it renews this incarnation's lease, and follows the topology. */
export class Follower {
  topology: Topology | undefined;
  identity: Identity;
  /** Where this incarnation stands. It is `down` for good. */
  standing: 'joining' | 'member' | 'down' = 'joining';
  /** The keeper, while it answers. */
  keeper: { readonly id: NodeId; readonly address: string } | undefined;
  /** The cluster's wall time less this node's monotonic time, as of the last grant. */
  time: FollowedTime | undefined;
  readonly #world: World;
  readonly #options: MembershipOptions;
  readonly #peers: MemberLines;
  readonly #host: FollowerHost;
  readonly #trying = new Set<string>();
  #leases: Lease[] = [];
  #unansweredMs = 0;
  #needsWhole = false;
  #mayJoin = false;
  #cancelRenewal: Cancel | undefined;

  constructor(world: World, options: MembershipOptions, peers: MemberLines, host: FollowerHost) {
    this.#world = world;
    this.#options = options;
    this.#peers = peers;
    this.#host = host;
    this.identity = options.identity;
  }

  get periods(): Periods {
    return periodsAt(paceOf(this.topology?.members ?? []));
  }

  /** Renews now, and from then on at random intervals. */
  start(): void {
    const { clock, random } = this.#world;
    const { periods } = this;
    const delayMs = this.#options.experiment?.fixedRenewals
      ? periods.renewalMs - (clock.now() % periods.renewalMs)
      : renewalDelayMs(periods, random);
    this.stop();
    this.#cancelRenewal = clock.after(delayMs, () => this.start());
    if (this.keeper) void this.#renew(this.keeper.address);
  }

  stop(): void {
    this.#cancelRenewal?.();
    this.#cancelRenewal = undefined;
  }

  beginIncarnation(identity: Identity): void {
    this.identity = identity;
    this.standing = 'joining';
    this.#leases = [];
    this.#mayJoin = false;
  }

  /** The folder will know this incarnation after a crash. */
  join(): void {
    this.#mayJoin = true;
    this.#hurry();
  }

  tick(): void {
    this.#unansweredMs += tickMs;
    if (this.#unansweredMs > 2 * this.periods.renewalMs) this.#lose();
  }

  /** Follows the node at that address, should it answer as the keeper. */
  async try(address: string): Promise<void> {
    if (this.#trying.has(address) || address === this.keeper?.address || !this.#cancelRenewal) return;
    this.#trying.add(address);
    await this.#renew(address);
    this.#trying.delete(address);
  }

  /** The longest of the leases granted since the last call whose epoch has been reached. */
  takeLease(epoch: number): Lease | undefined {
    const reached = this.#leases.filter((lease) => lease.epoch <= epoch);
    this.#leases = this.#leases.filter((lease) => lease.epoch > epoch);
    return this.standing === 'member' ? reached.sort((a, b) => b.untilMs - a.untilMs)[0] : undefined;
  }

  receive(wave: Wave, line: Line): void {
    const { experiment } = this.#options;
    const epoch = this.topology?.epoch ?? 0;
    let next: Topology | undefined;
    if (wave.kind === 'whole') {
      next = (experiment?.decode ?? decodeTopology)(wave.bytes);
    } else if (wave.from + wave.changes.length <= epoch) {
      return;
    } else if (this.topology && wave.from <= epoch) {
      next = (experiment?.replay ?? replay)(this.topology, wave.changes.slice(epoch - wave.from), wave.checksum);
    }
    this.#needsWhole = !next;
    if (!next) {
      this.#world.log.warn({ epoch }, "this node's topology differs from the keeper's; fetching the whole");
      line.close();
    } else if (next.epoch > epoch && next.cluster === (this.#host.cluster() ?? next.cluster)) {
      // The keeper counts it as sent, so only a new line brings it again.
      if (this.#host.accepts(next)) this.#adopt(next);
      else line.close();
    }
  }

  #adopt(topology: Topology): void {
    const { id, incarnation } = this.identity;
    const before = this.topology && memberOf(this.topology, id);
    this.topology = topology;
    const listed = this.#listedIncarnation();
    // An older copy of a folder keeps the start of its id, and has said what it is.
    if (before && listed === incarnation && !before.folder.startsWith(this.#options.identity.folder)) {
      const finding = `this node's data folder is new or was emptied, and its cluster knew "${id}" with another`;
      this.#world.log.warn({ cluster: topology.cluster }, `${finding}; it has joined as a replacement`);
    }
    if (this.standing === 'member' || (this.standing === 'joining' && listed === incarnation)) {
      this.standing = liveMember(topology, id, incarnation) ? 'member' : 'down';
    }
    this.#host.changed();
    // Either the join can now name the incarnation that it replaces, or it is agreed and a lease can be had.
    if (listed !== before?.incarnation) this.#hurry();
  }

  #listedIncarnation(): string | undefined {
    return this.topology && memberOf(this.topology, this.identity.id)?.incarnation;
  }

  #hurry(): void {
    if (this.#cancelRenewal) this.start();
  }

  async #renew(address: string): Promise<void> {
    const renewal = this.#renewal();
    const sentMs = this.#world.clock.now();
    const line = this.#peers.line(address);
    const reply = await line.call(renewal);
    if (!reply) {
      if (address === this.keeper?.address) this.#lose(line.isBroken);
      return;
    }
    if (reply.refusal) {
      this.#host.refused(reply.refusal);
      return;
    }
    const wasLost = !this.keeper;
    this.keeper = { id: reply.keeper, address };
    this.#unansweredMs = 0;
    line.onBroken ??= () => void (address === this.keeper?.address && this.#lose(true));
    if (reply.grant?.incarnation === this.identity.incarnation) {
      const { offsetMs: wallOffsetMs, doubtMs } = this.#setTime(reply.time!, sentMs);
      const lease = { ...leaseOf(reply.grant, sentMs), wallOffsetMs, doubtMs };
      this.#leases.splice(waitingLeasesMax - 1, 1, lease);
    }
    this.#host.changed();
    if (wasLost && renewal.joining && renewal.joining.join.replaces !== this.#listedIncarnation()) this.#hurry();
  }

  /** The keeper read its clock at some moment of the round trip. An offset that fits that stays, so time does not jitter. */
  #setTime({ wallMs, isAgreed, doubtMs, isProvisional }: ClusterTime, sentMs: number): FollowedTime {
    if (isProvisional && this.time) return this.time;
    const [leastMs, mostMs] = [wallMs - this.#world.clock.now(), wallMs - sentMs];
    const offsetMs = Math.min(Math.max(this.time?.offsetMs ?? leastMs, leastMs), mostMs);
    this.time = { offsetMs, isAgreed, doubtMs };
    return this.time;
  }

  #renewal(): Renewal {
    const { identity } = this;
    const { settings } = this.#options;
    const join = { kind: 'join', identity, replaces: this.#listedIncarnation(), log: this.#host.log() } as const;
    return {
      kind: 'renew',
      cluster: this.#host.cluster(),
      node: identity.id,
      incarnation: identity.incarnation,
      epoch: this.#needsWhole ? 0 : (this.topology?.epoch ?? 0),
      joining: this.standing === 'joining' && this.#mayJoin ? { join, settings } : undefined,
      wallMs: this.#world.clock.wall(),
    };
  }

  #lose(isBroken = false): void {
    if (!this.keeper) return;
    const { id } = this.keeper;
    this.keeper = undefined;
    this.#host.changed();
    this.#host.lostKeeper(id, isBroken);
  }
}
