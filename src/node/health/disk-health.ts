import { SlotmeshError } from '../../base/errors.ts';
import type { World } from '../../base/world.ts';
import type { Request } from '../../topology/change.ts';
import {
  type DiskCondition,
  type Identity,
  isAlive,
  isHolder,
  liveMember,
  type Member,
  type Topology,
} from '../../topology/topology.ts';
import { DiskWatch, hungMs, probeMs } from './disk-watch.ts';

/** From one node's mark until another whose disk hangs too, even an idle one, has found that out and has its own. */
const othersMarkMs = probeMs + hungMs + 750;
/** The others' marks take as long to agree as this node's did. An agreement that took longer met an outage. */
const agreementMaxMs = 10_000;
/** How long a node that is closing waits for one call to its disk. */
const abandonMs = 3000;

interface Parts {
  readonly world: Pick<World, 'clock' | 'log'>;
  topology(): Topology | undefined;
  /** None while the node has stepped out, or is stopping. */
  identity(): Identity | undefined;
  request(request: Request): Promise<void>;
  stepOut(cause: SlotmeshError): void;
}

/**
 * What a node does about a disk that is slow or hangs. It marks that in the topology, and steps out once the mark
 * shows that the others can do without it: a majority has written the mark, and some other holder has none.
 */
export class DiskHealth {
  readonly watch: DiskWatch;
  readonly #parts: Parts;
  #logged: DiskCondition = 'ok';
  #isAsking = false;
  /** When the latest mark was agreed, on the watch's clock, and how long that took. */
  #agreed = { atMs: 0, tookMs: 0 };
  #abandon: (() => void) | undefined;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.watch = new DiskWatch({
      clock: parts.world.clock,
      isInDoubt: () => this.#isInDoubt,
      onTick: () => this.update(),
    });
  }

  /** Why the node is not ready, while its disk hangs. */
  get trouble(): string | undefined {
    return this.watch.condition === 'hung' ? `its disk hangs: a call to it took over ${hungMs / 1000} s` : undefined;
  }

  /** Call it after each new topology. */
  update(): void {
    const { condition, stalledMs } = this.watch;
    if (condition !== this.#logged) this.#log(condition);
    if (stalledMs >= abandonMs) this.#abandon?.();
    if (this.#isInDoubt) this.watch.wake();
    const [topology, identity] = [this.#parts.topology(), this.#parts.identity()];
    const self = topology && identity && liveMember(topology, identity.id, identity.incarnation);
    if (!self || this.#isAsking) return;
    if ((self.disk ?? 'ok') !== condition) void this.#mark(self, condition);
    else if (condition === 'hung' && this.#isDueToStepOut(topology)) {
      const cause = `the disk hangs: it has not answered for ${Math.round(stalledMs / 1000)} s`;
      this.#parts.stepOut(new SlotmeshError('DISK_FAILED', `${cause}; check the disk or its volume`));
    }
  }

  /** Waits for the node's closing, unless the disk hangs. Resolves to whether it came to its end. */
  finishes(closing: Promise<unknown>): Promise<boolean> {
    const abandoned = new Promise<boolean>((resolve) => {
      this.#abandon = () => resolve(false);
    });
    this.update();
    return Promise.race([closing.then(() => true), abandoned]).finally(() => this.watch.close());
  }

  /** A hung disk elsewhere may be the first sign of a volume that all share. */
  get #isInDoubt(): boolean {
    const isHung = (member: Member): boolean => member.disk === 'hung' && isAlive(member);
    return this.#abandon !== undefined || (this.#parts.topology()?.members.some(isHung) ?? false);
  }

  #isDueToStepOut({ members }: Topology): boolean {
    const { nowMs, stalledMs } = this.watch;
    const waitMs = othersMarkMs + Math.min(this.#agreed.tookMs, agreementMaxMs);
    if (nowMs - this.#agreed.atMs < waitMs || stalledMs < hungMs + waitMs) return false;
    return members.some((member) => isAlive(member) && isHolder(member) && member.disk !== 'hung');
  }

  async #mark({ id: node, incarnation }: Member, condition: DiskCondition): Promise<void> {
    const askedMs = this.watch.nowMs;
    this.#isAsking = true;
    // It fails only with the incarnation that made it.
    await this.#parts.request({ kind: 'disk', node, incarnation, condition }).catch(() => {});
    this.#isAsking = false;
    this.#agreed = { atMs: this.watch.nowMs, tookMs: this.watch.nowMs - askedMs };
    // The condition may have changed meanwhile.
    this.watch.wake();
  }

  #log(condition: DiskCondition): void {
    const { log } = this.#parts.world;
    const { syncMs } = this.watch;
    this.#logged = condition;
    if (condition === 'hung') log.warn({}, `the disk hangs: a call to it has been out for ${hungMs / 1000} s`);
    else if (condition === 'slow') log.warn({ syncMs }, `the disk is slow: a sync takes about ${syncMs} ms`);
    else log.info({}, 'the disk is quick again');
  }
}
