import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import type { Random } from '../../src/base/random.ts';
import { releasesOf } from '../../src/topology/releases.ts';
import type { Cluster } from '../cluster/harness/cluster.ts';
import { commandFile } from '../cluster/harness/node-process.ts';
import type { Stage } from '../promises/features/stage.ts';

const appFile = fileURLToPath(new URL('app.ts', import.meta.url));
/** A deploy is rightly refused when a node is lost while it loads the bundle, and faults go on meanwhile. */
const deployTriesMax = 20;

/** Real processes, to which `slotmesh deploy` brings each version of `app.ts`. */
export async function stageOf(cluster: Cluster, random: Random, timeoutMs: number): Promise<Stage> {
  const client = await cluster.connect();

  /** A try that fails may have been agreed all the same, which `isDone` can tell. */
  async function switchCode(args: string[], isDone = async () => false): Promise<void> {
    for (let tries = 1; ; tries++) {
      const flags = ['--cluster', cluster.nodes.map(({ address }) => address).join(), '--timeout', String(timeoutMs)];
      const { status, stderr } = await cluster.run([process.execPath, commandFile, ...args, ...flags]);
      console.error(`${new Date().toISOString()} ${args.join(' ')}: ${status === 0 ? 'done' : stderr.trim()}`);
      if (status === 0 || (await isDone())) return;
      if (tries === deployTriesMax) throw new Error(`${args.join(' ')} failed: ${stderr}`);
      await sleep(1000);
    }
  }

  function deploy(...edition: [version: number, diary?: number]): Promise<void> {
    const file = join(cluster.folder, `version-${edition.join('-')}.ts`);
    writeFileSync(file, `import { appAt } from ${JSON.stringify(appFile)};\nexport default appAt(${edition});\n`);
    return switchCode(['deploy', file]);
  }

  async function detour(version: number): Promise<void> {
    const running = async () => releasesOf(await client.admin.topology({ timeoutMs }))!.history[0]!.name;
    await deploy(version, 2);
    await switchCode(['rollback'], async () => (await running()) === `version-${version}.ts`);
  }

  return {
    client,
    random,
    patient: { timeoutMs },
    now: () => performance.now(),
    wall: Date.now,
    sleep,
    deploy,
    detour,
    isBlame: ({ message }) => message.includes('killed or hung its node'),
  };
}
