import { fileURLToPath } from 'node:url';
import { type Contender, nodeCount } from '../harness/contender.ts';
import { freePorts, until } from '../harness/servers.ts';

const nodeFile = fileURLToPath(new URL('moleculer-node.js', import.meta.url));

export const moleculerContender: Contender = {
  name: 'moleculer',
  keptOn: 'memory, one copy',
  workloads: ['counter', 'words'],
  async start(servers) {
    // Loaded late, to keep so large a library out of the other contenders' clients.
    const { createBroker, nodeName } = await import('./moleculer-broker.ts');
    const ports = await freePorts(nodeCount + 1);
    const nodes = Array.from({ length: nodeCount }, (_, index) => index);
    for (const index of nodes) servers.start(process.execPath, [nodeFile, index, ...ports]);

    const broker = createBroker(ports, nodeCount);
    await broker.start();
    const askAll = <Answer>(action: string): Promise<Answer[]> =>
      Promise.all(nodes.map((index) => broker.call(action, {}, { nodeID: nodeName(index) }) as Promise<Answer>));
    // Until every broker knows every node, they disagree about who owns a key.
    await until('the brokers to meet', async () => (await askAll('bench.peers')).every((seen) => seen === nodeCount));

    return {
      software: `Moleculer ${broker.MOLECULER_VERSION}, TCP`,
      request: (key, n) => broker.call('bench.add', { key, n }),
      countLine: (text) => broker.call('bench.split', { text }),
      totals: async () => (await askAll<[string, number][]>('bench.totals')).flat(),
      stop: () => broker.stop(),
    };
  },
};
