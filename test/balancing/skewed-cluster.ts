import { seededRandom } from '../../src/base/random.ts';
import type { Clock } from '../../src/base/world.ts';
import type { Client } from '../../src/client/client.ts';
import { defineApp, event, unit } from '../../src/index.ts';
import { movedSlots } from '../../src/placement/plan.ts';
import type { Settings } from '../../src/topology/topology.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';
import type { Keys } from './keys.ts';

export const Hit = event<{ key: string }>('hit', { key: 'key' });

const burstMs = 500;

/** A simulated cluster whose handlers take time, and a client that sends it keys at a steady rate. */
export class SkewedCluster {
  readonly cluster: SimulatedCluster;
  client!: Client;
  /** What an event costs, by key and node. */
  costMs: (key: string, node: string) => number = () => 1;
  /** By slot: how often the plan has given it to another node. */
  readonly moves = new Map<number, number>();
  sent = 0;
  handled = 0;
  readonly #random;

  constructor(seed: number, settings: Partial<Settings>) {
    this.#random = seededRandom(seed);
    this.cluster = new SimulatedCluster(seed, { app: (clock) => this.#app(clock), settings });
    this.cluster.sizes = {};
  }

  static async of(nodes: number, settings: Partial<Settings>, seed = 1): Promise<SkewedCluster> {
    const skewed = new SkewedCluster(seed, settings);
    await skewed.cluster.found(nodes);
    skewed.client = await skewed.cluster.connect();
    return skewed;
  }

  async send(keys: Keys, perSecond: number, seconds: number): Promise<void> {
    const { cluster } = this;
    const sends: Promise<unknown>[] = [];
    for (let ms = 0; ms < 1000 * seconds; ms += burstMs) {
      const { plan } = cluster.latest!;
      const burst = Array.from({ length: (perSecond * burstMs) / 1000 }, () => ({ key: keys.draw(this.#random) }));
      this.sent += burst.length;
      sends.push(this.client.sendAll(Hit, burst));
      await cluster.scheduler.run(burstMs);
      for (const slot of movedSlots(plan, cluster.latest!.plan)) this.moves.set(slot, (this.moves.get(slot) ?? 0) + 1);
    }
    await cluster.scheduler.settle(Promise.all(sends));
  }

  /** The busiest node's work over the best possible, from the keys' true weights and the slots' owners now. */
  excess(keys: Keys): number {
    return keys.excess(this.cluster.latest!.owners);
  }

  /** A handler's time passes for its own node only, whose clock then stands still until true time has caught up. */
  #app(clock: Clock) {
    const trueNow = clock.now.bind(clock);
    let busyUntilMs = 0;
    clock.now = () => Math.max(trueNow(), busyUntilMs);
    const work = unit('work').on(Hit, ({ key }) => {
      this.handled++;
      busyUntilMs = clock.now() + this.costMs(key, this.cluster.machines.find((it) => it.clock === clock)!.id);
    });
    return defineApp({ units: [work] });
  }
}
