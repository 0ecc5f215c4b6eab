// One Moleculer node. Arguments: its index, then the ports of all brokers.
import type { Context } from 'moleculer';
import { type Addition, wordsOf } from '../harness/contender.ts';
import { createBroker } from './moleculer-broker.ts';

const [index, ...ports] = process.argv.slice(2).map(Number);
const broker = createBroker(ports, index!);
const totals = new Map<string, number>();

broker.createService({
  name: 'bench',
  actions: {
    add: {
      strategy: 'Shard',
      // The cache holds every key, so that none is hashed twice.
      strategyOptions: { shardKey: 'key', cacheSize: 100_000 },
      handler({ params: { key, n } }: Context<Addition>): number {
        const total = (totals.get(key) ?? 0) + n;
        totals.set(key, total);
        return total;
      },
    },
    async split({ params }: Context<{ text: string }>): Promise<void> {
      await Promise.all(wordsOf(params.text).map((key) => broker.call('bench.add', { key, n: 1 })));
    },
    totals: () => [...totals],
    peers: () => broker.registry.getActionEndpoints('bench.add')?.count(),
  },
});
await broker.start();
