import type { Failure } from '../base/errors.ts';
import type { World } from '../base/world.ts';
import type { MembershipStatus } from '../topology/health.ts';
import { liveMember, type Topology } from '../topology/topology.ts';
import { areVotersInPlace } from '../topology/voters.ts';
import { contactsOf } from './candidate.ts';
import type { MembershipObserver } from './contract.ts';
import type { Follower } from './follower.ts';
import type { Ledger } from './ledger.ts';

/** An ordinary change of keeper is over sooner, and is no cause for a warning. */
const warnAfterMs = 1500;

/** Tells the observer what the follower has learned: each thing once, and in an order that is safe to act on. */
export class Reporter {
  shown: Topology | undefined;
  readonly #world: World;
  readonly #ledger: Ledger;
  readonly #follower: Follower;
  readonly #observer: MembershipObserver;
  readonly #fail: Fail;
  #pin: 'none' | 'saving' | 'saved' = 'none';
  #status: MembershipStatus | undefined;
  #votersInPlace = false;
  #lease = { incarnation: '', untilMs: 0 };
  #endedIncarnation = '';
  #contactMs: number;
  #warned: string | undefined;

  constructor(world: World, ledger: Ledger, follower: Follower, observer: MembershipObserver, fail: Fail) {
    this.#world = world;
    this.#ledger = ledger;
    this.#follower = follower;
    this.#observer = observer;
    this.#fail = fail;
    this.#contactMs = world.clock.now();
  }

  /** The cluster's id is on disk from an earlier run. */
  pinned(): void {
    this.#pin = 'saved';
  }

  /** The first one waits until the cluster's id is on disk, and then `onPinned` is called. */
  showTopology(onPinned: () => void): void {
    const { topology, standing, time } = this.#follower;
    if (!topology || topology === this.shown) return;
    if (this.#pin === 'none' && standing !== 'joining') void this.#savePin(topology, onPinned);
    // A node that took data and then forgot its cluster could found a second one.
    if (this.#pin !== 'saved') return;
    const { kept } = this.#ledger;
    const { id, incarnation, capacity } = this.#follower.identity;
    if (topology.epoch > kept.timeline.epoch) kept.timeline = { epoch: topology.epoch, tenures: topology.tenures };
    if (standing === 'member') kept.node = id;
    if (time?.isAgreed) kept.agreedWallMs = Math.floor(this.#world.clock.now() + time.offsetMs);
    kept.addresses = contactsOf(topology);
    void this.#ledger.save();
    const lacksApp = (shown?: Topology) => shown && liveMember(shown, id, incarnation)?.lacksApp;
    if (lacksApp(topology) && !lacksApp(this.shown) && capacity > 0) {
      const advice = 'restart it with that APP, or with --capacity 0 if it is a gateway';
      this.#world.log.warn(
        {},
        `this node was started without the APP that the others run, so it takes no slots; ${advice}`,
      );
    }
    this.#votersInPlace = areVotersInPlace(topology);
    this.shown = topology;
    this.#observer.onTopology(topology);
  }

  /** A new lease, or the end of this incarnation. */
  showIncarnation(): void {
    const follower = this.#follower;
    const lease = this.shown && follower.takeLease(this.shown.epoch);
    if (lease && (lease.incarnation !== this.#lease.incarnation || lease.untilMs > this.#lease.untilMs)) {
      this.#lease = lease;
      this.#observer.onLease(lease);
    }
    if (follower.standing === 'down' && this.#endedIncarnation !== follower.identity.incarnation) {
      this.#endedIncarnation = follower.identity.incarnation;
      this.#world.log.warn({ epoch: this.shown?.epoch }, 'this node counts as down, and will join again');
      this.#observer.onDown();
    }
  }

  showStatus(waitingFor: string | undefined): void {
    const { clock, log } = this.#world;
    const keeper = this.#follower.keeper?.id;
    const voters = this.shown?.voters.map(({ id }) => id) ?? [];
    const status = { keeper, voters, votersInPlace: this.#votersInPlace, waitingFor };
    if (waitingFor === undefined) {
      if (this.#warned) log.info({ keeper }, 'the keeper answers');
      this.#contactMs = clock.now();
      this.#warned = undefined;
    } else if (waitingFor !== this.#warned && clock.now() - this.#contactMs > warnAfterMs) {
      this.#warned = waitingFor;
      this.#contactMs = clock.now();
      log.warn({}, `waiting for ${waitingFor}`);
    }
    const before = this.#status;
    const isSame = before && before.keeper === keeper && before.waitingFor === waitingFor;
    if (isSame && before.votersInPlace === status.votersInPlace && before.voters.join() === voters.join()) return;
    this.#status = status;
    this.#observer.onStatus(status);
  }

  async #savePin(topology: Topology, onPinned: () => void): Promise<void> {
    this.#pin = 'saving';
    this.#ledger.kept.cluster = topology.cluster;
    this.#ledger.kept.addresses = contactsOf(topology);
    if (await this.#ledger.save()) {
      this.#pin = 'saved';
      onPinned();
    } else {
      this.#fail({
        code: 'DISK_FAILED',
        message: `cannot write to the data folder: ${this.#ledger.trouble}`,
      });
    }
  }
}

type Fail = (failure: Failure) => void;
