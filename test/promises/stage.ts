import { type Client, SlotmeshError } from '../../src/index.ts';
import { type Releases, releasesKey, releasesOf } from '../../src/topology/releases.ts';
import { SimulatedClock } from '../simulator/clock.ts';
import type { SimulatedCluster } from '../simulator/cluster.ts';
import type { Stage } from './features/stage.ts';

/** A simulated cluster. A deploy is only its agreed switch: each machine makes the new version itself. */
export function stageOf(cluster: SimulatedCluster, client: Client): Stage {
  const patient = { timeoutMs: 120_000 };

  async function deploy(version: number): Promise<void> {
    const release = { version, hash: String(version), name: 'app', bytes: 0, time: 0 };
    const value: Releases = { switches: version - 1, lastVersion: version, history: [release] };
    const expected = releasesOf(cluster.latest!);
    await client.admin.command({ kind: 'set', key: releasesKey, expected, value }, patient).catch((error) => {
      // A command that is sent again through another node meets its own first success.
      const isRefusal = error instanceof SlotmeshError && error.code === 'REFUSED';
      if (!isRefusal) throw error;
    });
    while (releasesOf(cluster.latest!)?.lastVersion !== version) await sleep(10);
  }

  const sleep = (delayMs: number) => new Promise<void>((resolve) => cluster.scheduler.after(delayMs, resolve));
  const now = (): number => cluster.scheduler.nowMs;
  const clock = new SimulatedClock(cluster.scheduler);
  return {
    client,
    random: cluster.random,
    patient,
    now,
    wall: () => clock.wall(),
    sleep,
    deploy,
    isBlame: () => false,
  };
}
