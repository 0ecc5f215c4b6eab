import { randomBytes } from 'node:crypto';
import { SlotmeshError } from '../../base/errors.ts';
import type { Client } from '../../client/client.ts';
import { connect } from '../../client/connect.ts';
import type { CompiledApp } from '../../node/deploy/compile-app.ts';
import type { PlainOptions } from '../serve.ts';
import { freeAddresses } from './free-ports.ts';
import { LocalCluster } from './local-cluster.ts';
import { Scratch } from './scratch.ts';
import { siblingsOf } from './siblings.ts';

/** Another program may take a free port before its node does. */
const startsMax = 3;

export interface Trial {
  readonly app: CompiledApp;
  readonly nodes: number;
  /** For every node. */
  readonly options: PlainOptions;
  /** Ends the trial at once, with the signal's reason. */
  readonly signal: AbortSignal;
}

/** Does the work on a new cluster with its own ports, secret and folder, and leaves nothing of it behind. */
export async function withTrialCluster(trial: Trial, work: (client: Client) => Promise<void>): Promise<void> {
  const { app, nodes, signal } = trial;
  const { durability, copies } = trial.options;
  const restarts = durability !== 'memory' || (nodes >= 3 && copies !== 1);
  const secret = randomBytes(32).toString('hex');
  for (let starts = 1; ; starts++) {
    const addresses = await freeAddresses(nodes);
    signal.throwIfAborted();
    const scratch = new Scratch();
    const options = { ...trial.options, id: 'node', capacity: 1, secret, data: scratch.folder };
    const supervision = { reservesStdout: true, restarts, onSpawn: scratch.adopt };
    const cluster = new LocalCluster(siblingsOf(options, addresses), app, supervision);
    // Nothing that the nodes hold is wanted afterwards, so they need hand nothing over.
    const kill = (): void => cluster.stop('SIGKILL');
    signal.addEventListener('abort', kill);
    let client: Client | undefined;
    try {
      await cluster.joined;
      client = await cluster.unlessEnded(connect(addresses, { secret }));
      return await cluster.unlessEnded(work(client));
    } catch (error) {
      signal.throwIfAborted();
      if (!(error instanceof SlotmeshError && error.code === 'PORT_IN_USE' && starts < startsMax)) throw error;
    } finally {
      kill();
      await Promise.allSettled([cluster.ended, client?.close({ timeoutMs: 0 })]);
      await scratch.remove();
    }
  }
}
