import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { loopback } from '../cluster/harness/ports.ts';

export interface ProxyPlan {
  /** One for each connection in turn, which is dropped after so many bytes, in the middle of a message as a rule. */
  readonly cuts?: { readonly toPage?: number; readonly toNode?: number }[];
  /** Takes the place of the runtime's own `Origin` header. */
  readonly origin?: string;
}

/** A TCP proxy in front of a node's HTTP port. */
export async function startProxy(node: string, { cuts = [], origin }: ProxyPlan) {
  const sockets = new Set<Socket>();
  let isBlocked = false;
  const withOrigin = (head: Buffer) =>
    Buffer.from(`${head}`.replace(/\r\norigin:[^\r]*/i, '').replace('\r\n', `\r\nOrigin: ${origin}\r\n`));

  function relay(from: Socket, to: Socket, bytesLeft = Number.POSITIVE_INFINITY, changeHead = (head: Buffer) => head) {
    sockets.add(from);
    from.on('error', () => {}).on('close', () => sockets.delete(from) && to.end());
    from.on('data', (chunk) => {
      const bytes = from.bytesRead === chunk.length ? changeHead(chunk) : chunk;
      if (to.writable) to.write(bytes.subarray(0, bytesLeft));
      bytesLeft -= bytes.length;
      if (bytesLeft <= 0) from.destroy();
    });
  }

  const server = createServer({ noDelay: true }, (near) => {
    if (isBlocked) return void near.destroy();
    const far = connect({ host: loopback, port: Number(new URL(node).port), noDelay: true });
    const { toNode, toPage } = cuts.shift() ?? {};
    relay(near, far, toNode, origin ? withOrigin : undefined);
    relay(far, near, toPage);
  });
  await once(server.listen(0, loopback), 'listening');

  function setBlocked(blocks: boolean) {
    isBlocked = blocks;
    if (blocks) for (const socket of sockets) socket.destroy();
  }
  const close = () => server.close() && setBlocked(true);
  return { url: `http://${loopback}:${server.address().port}`, setBlocked, close };
}
