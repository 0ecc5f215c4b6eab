import { test as plainTest } from 'vitest';
import { Cluster } from './cluster.ts';

const linesShown = 25;

async function provide({ task }, use) {
  const cluster = new Cluster();
  await use(cluster);
  if (task.result?.state === 'fail') {
    const tails = cluster.nodes.map(({ id, log }) => `node ${id}:\n${log.split('\n').slice(-linesShown).join('\n')}`);
    console.error(`${task.name}\n${tails.join('\n')}`);
  }
  await cluster.close();
}

/**
 * A test that is handed an empty `cluster`, and `other` if it needs two. They are cleaned up however the test ends,
 * and a failure prints the end of each node's log.
 *
 * @example
 * test('a lone node is healthy', async ({ cluster }) => { await cluster.found(['a']); });
 */
export const test = plainTest.extend<{ cluster: Cluster; other: Cluster }>({ cluster: provide, other: provide });
