import { checkOptions } from '../app/options.ts';
import { SlotmeshError } from '../base/errors.ts';
import { configOf } from '../node/config.ts';
import type { CompiledApp } from '../node/deploy/compile-app.ts';
import { evaluateApp } from '../node/deploy/load-app.ts';
import { Node } from '../node/node.ts';
import type { NodeOptions } from '../node/options.ts';
import { denyExit, surviveStrayErrors } from './stray-errors.ts';

/** A node's options as plain data, which can be sent to another process. */
export type PlainOptions = Omit<NodeOptions, 'app' | 'log'>;

export interface Service {
  readonly options: PlainOptions;
  readonly app: CompiledApp | undefined;
  /** Makes the node hand its slots over and close. */
  readonly stop: AbortSignal;
  /** It is a server, and not one of a short run. */
  readonly staysUp?: boolean | undefined;
  onStarted?(node: Node): void;
}

/** Gives this process over to one node, until it is stopped or removed. Rejects if it cannot start or is refused. */
export async function serve({ options, app, stop, staysUp, onStarted }: Service): Promise<void> {
  const bare = await configOf(options, 'info');
  denyExit();
  surviveStrayErrors(bare.log);
  const config = app ? { ...bare, app: await evaluateApp(app) } : bare;
  // A server only warns, since it may be restarting on code that an earlier version took.
  if (!staysUp) checkOptions(config.app);
  if (stop.aborted) return;
  const node = await Node.start(config, { embedded: false });
  config.log.info({ address: node.address, pid: process.pid }, `listening on ${node.address}`);
  // No link: logs are read, at once, by many who may not read the cluster's state.
  const url = node.http?.url;
  if (url) config.log.info({ url }, `serving HTTP at ${url}; slotmesh dashboard prints a link to the dashboard`);
  onStarted?.(node);
  if (stop.aborted) void node.close();
  stop.addEventListener('abort', () => void node.close());
  const failure = await node.closed;
  if (node.isHeldByDisk) {
    config.log.error({ code: failure!.code }, `${failure!.message}; ending the process`);
    // An exit would wait for the threads that the disk holds.
    process.kill(process.pid, 'SIGKILL');
  }
  // The command line was well formed, even if the cluster objects to a setting.
  if (failure) throw new SlotmeshError(failure.code === 'BAD_SETTING' ? 'REFUSED' : failure.code, failure.message);
  config.log.info({}, stop.aborted ? 'stopped' : 'stopped, since it was removed from the cluster');
}
