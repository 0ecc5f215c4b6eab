// What the nodes' data folders show of the work that storage did.
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { segmentName } from '../../src/storage/log/segment.ts';
import { openLevelStore } from '../../src/storage/store/level-store.ts';
import { pagesOf, rowKeys } from '../../src/storage/store/store-keys.ts';
import type { Cluster } from '../cluster/harness/cluster.ts';
import type { NodeProcess } from '../cluster/harness/node-process.ts';
import type { Search } from '../erasing/erasure-load.ts';
import { filesHolding } from '../erasing/folders.ts';

/** Only a finished checkpoint removes the log's first segment. */
export function hasCheckpointed({ data }: NodeProcess): boolean {
  const names = existsSync(join(data, 'slots')) ? readdirSync(join(data, 'slots')) : [];
  return names.some((name) => name.endsWith('.log')) && !names.includes(segmentName(1));
}

/** Of a node that has stopped. */
export async function countSpilledRows({ data }: NodeProcess): Promise<number> {
  const store = await openLevelStore(join(data, 'slots', 'store'), () => {});
  let count = 0;
  for await (const entries of pagesOf(store, ...rowKeys)) count += entries.length;
  await store.close();
  return count;
}

/** Looks through the folders of the nodes that answer as members. */
export function searchOf(cluster: Cluster): Search {
  return async (text, away) => {
    const { nodes } = await cluster.status('a status', () => true);
    const serving = nodes.filter(({ id, handled }) => handled !== undefined && !away.includes(id)).map(({ id }) => id);
    return cluster.running.filter(({ id }) => serving.includes(id)).flatMap(({ data }) => filesHolding(data, text));
  };
}
