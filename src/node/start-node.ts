import type { Client } from '../client/client.ts';
import type { NodeOptions } from './options.ts';
import { refuseBundle } from './unbundled.ts';

export interface EmbeddedNode {
  readonly id: string;
  /** Where other nodes and clients reach it. */
  readonly address: string;
  /** With the `http` option: where it listens, and a link that opens the dashboard within the next ten minutes. */
  readonly http: { readonly url: string; dashboardLink(): string } | undefined;
  /** Closes with the node. */
  readonly client: Client;
  /** Hands the node's slots over and stops it. */
  close(): Promise<void>;
  /** Resolves once the node has stopped, by `close`, because an operator removed it, or for a cause that it has logged. */
  readonly closed: Promise<void>;
}

/**
 * Runs a node inside this process. Resolves once it has joined its cluster, or founded one; `signal` ends that wait.
 * It installs no signal handlers: call `close` from your own.
 *
 * @example
 * const { client, close } = await startNode({ app, id: 'a', listen: '127.0.0.1:7400', data: './data' });
 */
export async function startNode(options: NodeOptions & { readonly signal?: AbortSignal } = {}): Promise<EmbeddedNode> {
  refuseBundle('startNode');
  // Loaded here, so that a program which only sends events pays nothing for storage and threads.
  // In turn: under a loader hook, Node 20 can fail when pino requires a module that another import is still loading.
  const { configOf } = await import('./config.ts');
  const { Node } = await import('./node.ts');
  const node = await Node.start(await configOf(options, 'warn'), { embedded: true });
  const client = await node.connect({ signal: options.signal }).catch(async (error: unknown) => {
    await node.close();
    throw error;
  });
  const closed = node.closed.then((failure) => {
    if (failure) node.config.log.error({ code: failure.code }, `${failure.message}; this node has stopped`);
    return client.close({ timeoutMs: 0 });
  });
  const close = async (): Promise<void> => {
    await client.close();
    await node.close();
    await closed;
  };
  return { id: node.config.id, address: node.address, http: node.http, client, close, closed };
}
