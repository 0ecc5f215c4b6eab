import { type ListenOptions, Server } from 'node:net';
import { ServiceBroker } from 'moleculer';
import { loopback } from '../harness/servers.ts';

export const nodeName = (index: number): string => `node-${index}`;

/** The broker at `ports[index]`, of a cluster over Moleculer's own TCP transport. */
export function createBroker(ports: readonly number[], index: number): ServiceBroker {
  const urls = ports.map((port, other) => `${loopback}:${port}/${nodeName(other)}`).join(',');
  const broker = new ServiceBroker({
    nodeID: nodeName(index),
    logger: false,
    transporter: {
      type: 'TCP',
      options: { udpDiscovery: false, port: ports[index], urls, gossipPeriod: 0.5, maxPacketSize: 64 * 1024 * 1024 },
    },
    // Preferring a local service would ignore the shard key.
    registry: { preferLocal: false },
  });
  keepOnLoopback(broker);
  return broker;
}

/** The transport has no setting for the address that it listens on, and dials its peers by their host names. */
function keepOnLoopback(broker: ServiceBroker): void {
  const listen = Server.prototype.listen as (this: Server, options: ListenOptions, ready: () => void) => Server;
  Object.assign(Server.prototype, {
    listen(this: Server, options: ListenOptions, ready: () => void): Server {
      return listen.call(this, { ...options, host: loopback }, ready);
    },
  });
  Object.assign(broker.transit!.tx, { getNodeAddress: () => loopback });
}
