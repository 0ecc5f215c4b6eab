import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import type { Cluster, NodeSetup } from './cluster.ts';
import { loopback } from './ports.ts';

/** The setup of a node behind a forwarded port, as in a container. `onBytes` hears how much has been sent to it in all. */
export async function mappedPort(cluster: Cluster, onBytes: (bytes: number) => void): Promise<NodeSetup> {
  const [outer, inner] = [await cluster.freePort(), await cluster.freePort()];
  let bytes = 0;
  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ host: loopback, port: inner, noDelay: true });
    near.on('data', (chunk) => {
      bytes += chunk.length;
      onBytes(bytes);
    });
    for (const [from, to] of [
      [near, far],
      [far, near],
    ] as const) {
      from.on('error', () => to.destroy()).pipe(to);
    }
  });
  await once(server.listen(outer, loopback), 'listening');
  cluster.onClose(() => void server.close());
  return { port: inner, advertise: `${loopback}:${outer}` };
}
