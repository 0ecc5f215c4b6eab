// One node, the owner of the first slot that has one, shares each `concurrency` limit out as quotas. Nothing is stored:
// a quota lasts for its epoch, and in each epoch the broker asks every owner what it holds before it grants anything.
import { SlotmeshError } from '../../base/errors.ts';
import type { Owners } from '../owners.ts';

/** One node's use of one limit. */
export interface Use {
  readonly name: string;
  readonly permits: number;
  readonly held: number;
  readonly waiting: number;
  /** It may go on filling this until it has the answer. */
  readonly quota: number;
  /** Whether it has handed out a permit since its last report. */
  readonly hasStarted: boolean;
}

export interface UseReport {
  readonly epoch: number;
  /** One that the node owns. */
  readonly slot: number;
  /** Rises with each report. */
  readonly number: number;
  readonly uses: readonly Use[];
}

/** Between nodes. Both are refused unless the two are in the same epoch. */
export interface PermitCalls {
  /** Gives the quota of each use. */
  sharePermits(report: UseReport): Promise<number[]>;
  permitsHeld(args: { epoch: number }): readonly Use[];
}

export interface Share {
  /** The most that the node can have at work. */
  taken: number;
  readonly demand: number;
  /** Rises whenever it starts a handler. The lowest has waited longest. */
  readonly servedAt: number;
}

export const otherEpoch = (): SlotmeshError => new SlotmeshError('REFUSED', 'the nodes are in different epochs');

/** The shares of one epoch. */
export class Broker {
  readonly #epoch: number;
  readonly #addresses: readonly string[];
  readonly #owners: Owners;
  readonly #nodes = new Map<string, { readonly number: number; readonly shares: Map<string, Share> }>();
  #survey: Promise<unknown> | undefined;
  #turns = 0;

  constructor(epoch: number, owners: Owners) {
    this.#epoch = epoch;
    this.#addresses = owners.addresses;
    this.#owners = owners;
  }

  async share({ slot, number, uses }: UseReport): Promise<number[]> {
    const address = this.#addresses[slot]!;
    this.#note(address, number, uses);
    await this.#surveyed();
    const own = this.#nodes.get(address)!;
    if (own.number !== number) throw new SlotmeshError('REFUSED', 'a later report has come');
    return uses.map(({ name, permits }) => {
      const share = own.shares.get(name)!;
      const shares = [...this.#nodes.values()].flatMap((node) => node.shares.get(name) ?? []);
      const free = shares.reduce((left, other) => left - (other === share ? 0 : other.taken), permits);
      const quota = Math.max(0, Math.min(free, fairShare(permits, share, shares)));
      share.taken = Math.max(share.taken, quota);
      return quota;
    });
  }

  #note(address: string, number: number, uses: readonly Use[]): void {
    const before = this.#nodes.get(address);
    if (before && before.number >= number) return;
    const shares = uses.map(({ name, held, waiting, quota, hasStarted }): [string, Share] => {
      const earlier = before?.shares.get(name);
      const servedAt = earlier?.demand && !hasStarted ? earlier.servedAt : ++this.#turns;
      return [name, { taken: Math.max(held, quota), demand: Math.max(held + waiting, hasStarted ? 1 : 0), servedAt }];
    });
    this.#nodes.set(address, { number, shares: new Map(shares) });
  }

  #surveyed(): Promise<unknown> {
    const ask = async (address: string): Promise<void> =>
      this.#note(address, 0, await this.#owners.to<PermitCalls>(address).call('permitsHeld', { epoch: this.#epoch }));
    this.#survey ??= Promise.all(
      [...new Set(this.#addresses)].filter((address) => address && !this.#nodes.has(address)).map(ask),
    ).catch((error) => {
      this.#survey = undefined;
      throw error;
    });
    return this.#survey;
  }
}

/**
 * Nodes that want less than an equal part get all they want, and the others equal parts of the rest. What does not
 * divide goes to those that have waited longest, so a limit below the number of nodes starves none.
 */
export function fairShare(permits: number, own: Share, all: readonly Share[]): number {
  if (own.demand === 0) return 0;
  const wanting = all.filter(({ demand }) => demand > 0).sort((a, b) => a.demand - b.demand);
  let left = permits;
  let met = 0;
  while (met < wanting.length && wanting[met]!.demand <= left / (wanting.length - met)) left -= wanting[met++]!.demand;
  // With room to spare, a node's next events need not ask first.
  if (met === wanting.length) return own.demand + Math.floor(left / met);
  const unmet = wanting.slice(met).sort((a, b) => a.servedAt - b.servedAt);
  const rank = unmet.indexOf(own);
  return rank < 0 ? own.demand : Math.floor(left / unmet.length) + (rank < left % unmet.length ? 1 : 0);
}
