import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { timed, warmUpRuns } from '../harness/driver.ts';
import { Mesh } from '../harness/mesh.ts';
import type { Servers } from '../harness/servers.ts';
import { megabyte } from '../harness/usage.ts';
import { type Figures, largeKeys, type Scenario, smallMemoryFlags } from './scenario.ts';
import { Traffic } from './traffic.ts';

/**
 * Timed runs in a row, enough to take in a checkpoint. The folder's size after each shows whether the log and the
 * duplicate records stay bounded.
 */
const samples = 10;

export const keys: Scenario = {
  name: 'keys',
  run: async (servers, { keys = largeKeys, seconds }) => (await measure(servers, keys, seconds, '')).figures,
};

/** The same on two clusters in turn, the second with ten times the keys. */
export const manyKeys: Scenario = {
  name: 'many-keys',
  async run(servers, { keys = largeKeys, seconds }) {
    const few = await measure(servers, keys, seconds, '1× keys: ');
    const many = await measure(servers, 10 * keys, seconds, '10× keys: ');
    return { ...few.figures, ...many.figures, 'throughput kept': many.rate / few.rate };
  },
};

/** Creates the keys and adds to random ones, both through `sendAll`. */
async function measure(
  servers: Servers,
  keys: number,
  seconds: number,
  prefix: string,
): Promise<{ rate: number; figures: Figures }> {
  const mesh = await Mesh.found(servers, { flags: () => smallMemoryFlags });
  const stopWatching = mesh.watchMemory();

  const { traffic, ...filling } = await timed(servers, async () => ({
    calls: keys,
    traffic: await Traffic.fill(mesh, keys),
  }));
  await traffic.send(warmUpRuns * seconds);
  const [rates, folders]: [number[], number[]] = [[], []];
  while (rates.length < samples) {
    rates.push((await timed(servers, () => traffic.send(seconds))).perSecond);
    folders.push(Math.max(...mesh.nodes.map(({ data }) => bytesIn(data))) / megabyte);
  }
  await traffic.check();
  const peaks = stopWatching();
  await mesh.close();

  const figures = {
    [`${prefix}new keys/s`]: filling.perSecond,
    [`${prefix}events/s, run by run`]: rates,
    [`${prefix}largest data folder after each, MB`]: folders,
    [`${prefix}peak MB a node`]: peaks,
  };
  return { figures, rate: rates.reduce((sum, rate) => sum + rate) / samples };
}

function bytesIn(folder: string): number {
  const names = readdirSync(folder, { recursive: true, encoding: 'utf8' });
  // The node deletes files as it goes.
  return names.reduce((sum, name) => sum + (statSync(join(folder, name), { throwIfNoEntry: false })?.size ?? 0), 0);
}
