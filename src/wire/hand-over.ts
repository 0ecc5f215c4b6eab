// Moves accepted sockets to another thread. docs/threads.md says why, and what else was weighed.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import net from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { messageOf, SlotmeshError } from '../base/errors.ts';
import { type Carrier, receivingEnd, sendingEnd } from './carrier.ts';
import { lobbySocketsMax } from './lobby.ts';

/** Every message is this one byte: one way it bears a socket, the other way it says "got it". */
const mark = '.';

export interface SocketSender {
  /** The socket is no longer the caller's. It is dropped if too many are waiting for the other thread. */
  send(socket: net.Socket): void;
  close(): void;
}

export interface SocketReceiver {
  /** For `sendSockets`, on any thread, once. */
  readonly path: string;
  close(): void;
}

/**
 * The first socket that it sends is a trial, on which the other thread echoes. So a Node whose internals have changed
 * stops a node at its start, where otherwise the node would join and then serve nobody.
 */
export async function sendSockets(path: string): Promise<SocketSender> {
  const [dialled, accepted] = await socketPair();
  let sender: SocketSender | undefined;
  try {
    const carrier = sendingEnd();
    sender = senderOn(carrier);
    // Like a real one, whose greeting has been read.
    accepted.resume();
    await once(carrier.pipe.connect(path), 'connect');
    sender.send(accepted);
    const echo = await dialled.end(mark).toArray();
    if (echo.join('') !== mark) throw new Error('the other thread did not answer on it');
    return sender;
  } catch (error) {
    sender?.close();
    for (const socket of [dialled, accepted]) socket.destroy();
    throw new SlotmeshError(
      'REFUSED',
      `a socket cannot be moved between threads on Node.js ${process.version} (${messageOf(error)}); ` +
        'run Slotmesh on an earlier Node.js, or upgrade Slotmesh',
    );
  }
}

export async function receiveSockets(onSocket: (socket: net.Socket) => void): Promise<SocketReceiver> {
  let pipe: net.Socket | undefined;
  let take = (trial: net.Socket): void => {
    take = onSocket;
    trial.pipe(trial);
  };
  const { path, server } = await listenOnce((accepted) => {
    try {
      pipe = receivingEnd(accepted, (socket) => take(socket));
      pipe.on('data', (marks: Buffer) => pipe!.write(marks));
    } catch {
      // This fails the sender's trial, which reports it.
      accepted.destroy();
    }
  });
  return { path, close: () => void (pipe ? pipe.destroy() : server.close()) };
}

function senderOn({ pipe, write }: Carrier): SocketSender {
  // Ours stay open until theirs exist: macOS can discard a socket whose only reference is in transit.
  const unconfirmed: net.Socket[] = [];
  const drop = (count: number): void => {
    for (const socket of unconfirmed.splice(0, count)) socket.destroy();
  };
  pipe.on('close', () => drop(unconfirmed.length));
  pipe.once('connect', () => pipe.on('data', (marks: Buffer) => drop(marks.length)));
  return {
    send(socket) {
      if (!pipe.writable || unconfirmed.length >= lobbySocketsMax) return void socket.destroy();
      unconfirmed.push(socket);
      write(mark, socket);
    },
    close: () => void pipe.destroy(),
  };
}

/** A local server that takes one connection, paused. */
async function listenOnce(onAccepted?: (socket: net.Socket) => void): Promise<{ path: string; server: net.Server }> {
  // Linux has names outside the file system, which need no writable folder. Either kind is gone once it is used.
  const name = `slotmesh-${randomBytes(12).toString('hex')}`;
  const path = process.platform === 'linux' ? `\0${name}` : join(tmpdir(), name);
  const server = net.createServer({ pauseOnConnect: true }, (accepted) => {
    server.close();
    onAccepted?.(accepted);
  });
  await once(server.listen({ path, exclusive: true }), 'listening');
  return { path, server };
}

async function socketPair(): Promise<[dialled: net.Socket, accepted: net.Socket]> {
  const { path, server } = await listenOnce();
  const dialled = net.connect(path).on('error', () => {});
  const [[accepted]] = await Promise.all([once(server, 'connection'), once(dialled, 'connect')]);
  return [dialled, accepted];
}
