// A node has one port and two threads. The membership thread listens, since it is never busy for long, and passes
// data connections to the main thread before TLS begins. From then on each thread reads its own sockets.
import { once } from 'node:events';
import net from 'node:net';
import type { Channel, Link } from '../base/world.ts';
import { type Address, cannotListen, formatAddress, parseAddress } from './address.ts';
import { Gate } from './gate.ts';
import { receiveSockets, sendSockets } from './hand-over.ts';
import { greeting, protocolVersion, readGreeting } from './handshake.ts';
import type { Keyring } from './keyring.ts';
import { Lobby, lobbySocketsMax } from './lobby.ts';

export interface ListenOptions {
  /** `HOST:PORT`, where port 0 takes any free one. */
  readonly address: string;
  readonly keys: Keyring;
  /** Gets the membership links. */
  readonly onLink: (link: Link) => void;
  /** From `receiveLinks`, which gets the data links. */
  readonly handOver: string;
}

export interface Listener {
  /** The host as it was given, and the port that was bound. */
  readonly address: string;
  /** Frees the port and closes the membership links. */
  close(): void;
}

export interface LinkReceiver {
  /** For `listen`, on any thread, once. */
  readonly handOver: string;
  /** Closes the data links. */
  close(): void;
}

export async function listen({ address, keys, onLink, handOver }: ListenOptions): Promise<Listener> {
  const at = parseAddress(address, { anyPort: true });
  const dataThread = await sendSockets(handOver);
  const gate = new Gate('membership', keys, onLink);
  const pass = (socket: net.Socket, channel: Channel): void =>
    channel === 'data' ? dataThread.send(socket) : gate.admit(socket);
  return bind(at, pass, [gate, dataThread]);
}

/** For a process with one thread and no membership links. Without keys it holds the port, and lets nobody in. */
export async function listenForData(
  address: string,
  keys: Keyring | undefined,
  onLink: (link: Link) => void,
): Promise<Listener> {
  const at = parseAddress(address, { anyPort: true });
  const gate = keys && new Gate('data', keys, onLink);
  const pass = (socket: net.Socket, channel: Channel): void =>
    gate && channel === 'data' ? gate.admit(socket) : void socket.destroy();
  return bind(at, pass, gate ? [gate] : []);
}

/** Passes on each connection whose greeting is of this version. The parts close with the port. */
async function bind(
  { host, port }: Address,
  pass: (socket: net.Socket, channel: Channel) => void,
  parts: readonly { close(): void }[],
): Promise<Listener> {
  const lobby = new Lobby();
  const server = net.createServer((socket) => {
    lobby.enter(socket);
    readGreeting(socket, (heard) => {
      if (!heard) return void socket.destroy();
      if (heard.version !== protocolVersion) return void socket.end(greeting(heard.channel));
      lobby.leave(socket);
      pass(socket, heard.channel);
    });
  });
  const close = (): void => {
    for (const part of [server, lobby, ...parts]) part.close();
  };

  try {
    await once(server.listen({ host, port, backlog: lobbySocketsMax, exclusive: true }), 'listening');
  } catch (error) {
    close();
    throw cannotListen(formatAddress({ host, port }), '--listen', error as Error);
  }
  // A failed accept, as when descriptors run out, costs that connection only. Its dialler reports it.
  server.on('error', () => {});
  return { address: formatAddress({ host, port: (server.address() as net.AddressInfo).port }), close };
}

/** Serves, on the calling thread, the data links of the listener that is given `handOver`. */
export async function receiveLinks(keys: Keyring, onLink: (link: Link) => void): Promise<LinkReceiver> {
  const gate = new Gate('data', keys, onLink);
  const sockets = await receiveSockets((socket) => gate.admit(socket));
  return {
    handOver: sockets.path,
    close() {
      sockets.close();
      gate.close();
    },
  };
}
