// The surroundings of a cloud: volumes that take milliseconds to sync, and a network between the machines.
import { spawnSync } from 'node:child_process';
import { inNamespace } from '../workflow/namespace.ts';
import { importSource, pathOf } from './built.ts';

export const slowSyncMs = 2;
const wantedRoundTripMs = 0.5;

/** Loopback delays a packet once on each way. */
const delayPackets = `tc qdisc add dev lo root netem delay ${(1000 * wantedRoundTripMs) / 2}us`;
const delayed = [...inNamespace, 'sh', '-c', `${delayPackets} && exec "$@"`, 'sh'];

export interface SlowNetwork {
  /** To put before a command. */
  readonly wrapper: readonly string[];
  readonly roundTripMs: number;
}

let network: SlowNetwork | undefined;

/** A network namespace with a slow loopback. Where the kernel has no netem, it is the usual loopback. */
export function slowNetwork(): SlowNetwork {
  network ??=
    spawnSync(delayed[0]!, [...delayed.slice(1), 'true']).status === 0
      ? { wrapper: delayed, roundTripMs: wantedRoundTripMs }
      : { wrapper: [], roundTripMs: 0 };
  return network;
}

/** What the tests slow disks down with. It lies outside of what the benchmark compiles. */
interface SlowDisksModule {
  readonly canSlowDisks: boolean;
  readonly SlowDisks: new (
    folder: string,
  ) => { envOf(name: string): NodeJS.ProcessEnv; delay(name: string, delayMs: number): void };
}

/** Holds every sync of the processes that this one starts from now on. */
export async function slowDownSyncs(folder: string): Promise<void> {
  const { canSlowDisks, SlowDisks } = await importSource<SlowDisksModule>(pathOf('test/cluster/harness/slow-disks.ts'));
  if (!canSlowDisks) throw new Error('slowing syncs down takes Linux and gcc');
  const disks = new SlowDisks(folder);
  disks.delay('servers', slowSyncMs);
  Object.assign(process.env, disks.envOf('servers'));
}
