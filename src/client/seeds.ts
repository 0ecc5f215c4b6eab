import { SlotmeshError } from '../base/errors.ts';
import type { Clock } from '../base/world.ts';
import type { Routes } from '../wire/calls.ts';

/** How long the other addresses get once one has answered. Only one that is silent makes `connect` wait for it. */
const othersMs = 500;

/** Rejects if the addresses answer for different clusters. Whichever was quickest would else get this client's events. */
export async function requireOneCluster(
  clock: Clock,
  addresses: readonly string[],
  answers: readonly Promise<Routes>[],
): Promise<void> {
  const clusters: string[] = [];
  await new Promise<void>((resolve) => {
    const cancel = clock.after(othersMs, resolve);
    const noted = answers.map(async (answer, at) => {
      clusters[at] = (await answer).cluster;
    });
    void Promise.allSettled(noted).then(cancel).then(resolve);
  });
  if (new Set(clusters.filter(Boolean)).size <= 1) return;
  const found = clusters.flatMap((cluster, at) => `${addresses[at]} is in ${cluster}`).join(', ');
  const remedy = 'name only one, and if a node was emptied and founded its own, stop it';
  throw new SlotmeshError('REFUSED', `the addresses are of different clusters (${found}); ${remedy}`, 'not-applied');
}
