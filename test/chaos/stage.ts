import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import type { Random } from '../../src/base/random.ts';
import type { Cluster } from '../cluster/harness/cluster.ts';
import { commandFile } from '../cluster/harness/node-process.ts';
import type { Stage } from '../promises/features/stage.ts';

const appFile = fileURLToPath(new URL('app.ts', import.meta.url));
/** A deploy is rightly refused when a node is lost while it loads the bundle, and faults go on meanwhile. */
const deployTriesMax = 20;

/** Real processes, to which `slotmesh deploy` brings each version of `app.ts`. */
export async function stageOf(cluster: Cluster, random: Random, timeoutMs: number): Promise<Stage> {
  async function deploy(version: number): Promise<void> {
    const file = join(cluster.folder, `version-${version}.ts`);
    writeFileSync(file, `import { appAt } from ${JSON.stringify(appFile)};\nexport default appAt(${version});\n`);
    for (let tries = 1; ; tries++) {
      const addresses = cluster.nodes.map(({ address }) => address).join();
      const args = ['deploy', file, '--cluster', addresses, '--timeout', String(timeoutMs)];
      const { status, stderr } = await cluster.run([process.execPath, commandFile, ...args]);
      console.error(`${new Date().toISOString()} deploy ${version}: ${status === 0 ? 'done' : stderr.trim()}`);
      if (status === 0) return;
      if (tries === deployTriesMax) throw new Error(`version ${version} could not be deployed: ${stderr}`);
      await sleep(1000);
    }
  }

  return {
    client: await cluster.connect(),
    random,
    patient: { timeoutMs },
    now: () => performance.now(),
    wall: Date.now,
    sleep,
    deploy,
    isBlame: ({ message }) => message.includes('killed or hung its node'),
  };
}
