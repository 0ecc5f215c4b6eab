import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';

export const loopback = '127.0.0.1';

/** Below the ports that systems give to outgoing connections, one of which could take a stopped node's. */
const [portMin, portMax] = [12_000, 32_000];
const triesMax = 100;

export interface Reservation {
  readonly port: number;
  release(): void;
}

/** A free TCP port. Holding its UDP twin keeps other tests from picking it while its node is stopped. */
export async function reservePort(): Promise<Reservation> {
  for (let tries = 1; ; tries++) {
    const port = randomInt(portMin, portMax);
    const twin = createSocket('udp4').unref();
    try {
      await once(twin.bind(port, loopback), 'listening');
      const probe = createServer().listen(port, loopback);
      await once(probe, 'listening');
      await once(probe.close(), 'close');
      return { port, release: () => void twin.close() };
    } catch (error) {
      twin.close();
      if (tries === triesMax) throw error;
    }
  }
}
