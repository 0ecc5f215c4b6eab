// Moves an accepted socket to another thread, for which Node has no public call. The sockets travel as they do between
// the processes of `node:cluster`: over a Unix socket, with the kernel making a true duplicate that has one owner.
// This is the only file that touches Node's handles, and it uses only what `node:child_process` itself relies on.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import net from 'node:net';
import { devNull, tmpdir } from 'node:os';
import { join } from 'node:path';
import { invariant } from '../base/errors.ts';
import { lobbySocketsMax } from './lobby.ts';

interface Handle {
  readonly fd: number;
  readonly constructor: new (kind: number) => Handle;
  open(fd: number): number;
  readStop(): number;
  writeUtf8String(request: object, text: string, attached?: Handle): number;
}

/** The kind of pipe handle that can carry other handles. */
const carrierKind = 2;

/** Every message is this one byte: one way it bears a socket, the other way it says "ready" or "got it". */
const mark = '.';

/** How often to look whether a descriptor's number has come free. */
const retireRetryMs = 1000;

const handleOf = (socket: net.Socket): Handle => (socket as unknown as { _handle: Handle })._handle;
const socketOn = (handle: Handle, options: object = {}): net.Socket =>
  new net.Socket({ handle, ...options } as net.SocketConstructorOpts);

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

export async function sendSockets(path: string): Promise<SocketSender> {
  const unsent: Handle[] = [];
  // Ours stay open until theirs exist: macOS can discard a socket whose only reference is in transit.
  const unconfirmed: net.Socket[] = [];

  const carrier = newCarrier();
  const write = carrier.writeUtf8String;
  carrier.writeUtf8String = (request, text) => write.call(carrier, request, text, unsent.shift());
  // Without `_writev` marks are never joined, so each bears its own socket.
  const pipe = Object.assign(socketOn(carrier, { manualStart: true }), { _writev: undefined });
  const drop = (count: number): void => {
    for (const socket of unconfirmed.splice(0, count)) socket.destroy();
  };

  await new Promise((resolve, reject) => {
    pipe.once('data', resolve).on('error', reject);
    pipe.on('close', () => reject(new Error('the other thread hung up'))).connect(path);
  });
  pipe.on('data', (marks: Buffer) => drop(marks.length)).on('close', () => drop(unconfirmed.length));

  return {
    send(socket) {
      if (!pipe.writable || unconfirmed.length >= lobbySocketsMax) return void socket.destroy();
      // `pause` would leave the handle reading ahead, and taking bytes that are meant for the other thread.
      handleOf(socket).readStop();
      unsent.push(handleOf(socket));
      unconfirmed.push(socket);
      pipe.write(mark);
    },
    close: () => void pipe.destroy(),
  };
}

export async function receiveSockets(onSocket: (socket: net.Socket) => void): Promise<SocketReceiver> {
  // Linux has names outside the file system, which need no writable folder. Either kind is gone once it is used.
  const name = `slotmesh-${randomBytes(12).toString('hex')}`;
  const path = process.platform === 'linux' ? `\0${name}` : join(tmpdir(), name);
  let closePipe: (() => void) | undefined;
  const server = net.createServer({ pauseOnConnect: true }, (accepted) => {
    server.close();
    closePipe = receiveOn(accepted, onSocket);
  });
  await once(server.listen({ path, exclusive: true }), 'listening');
  return { path, close: () => void (closePipe ? closePipe() : server.close()) };
}

function receiveOn(accepted: net.Socket, onSocket: (socket: net.Socket) => void): () => void {
  // An accepted handle is never a carrier, so a second one is opened on its descriptor. See `retire`.
  const { fd } = handleOf(accepted.unref());
  const carrier = newCarrier();
  invariant(carrier.open(fd) === 0, 'a pipe handle can be opened on an idle descriptor');

  const arrived: Handle[] = [];
  Object.defineProperty(carrier, 'pendingHandle', { set: (handle: Handle) => arrived.push(handle) });
  const pipe = socketOn(carrier);
  pipe.on('error', () => {}).on('close', () => retire(accepted, fd));
  pipe.on('data', (marks: Buffer) => {
    pipe.write(marks);
    for (const handle of arrived.splice(0)) onSocket(socketOn(handle));
  });
  pipe.write(mark);
  return () => pipe.destroy();
}

function newCarrier(): Handle {
  // The only way to the class of pipe handles that is not deprecated is through an instance.
  const probe = net.connect(devNull).on('error', () => {});
  const Pipe = handleOf(probe).constructor;
  probe.destroy();
  return new Pipe(carrierKind);
}

/**
 * Closes a socket whose descriptor another handle has closed already. By now that number may be anybody's, so this
 * first wins it back with a placeholder, and otherwise waits. Numbers are given out lowest first.
 */
function retire(stale: net.Socket, fd: number): void {
  const placeholders: number[] = [];
  try {
    do placeholders.push(openSync(devNull, 'r'));
    while (placeholders.at(-1)! < fd);
  } catch {
    // Out of descriptors, which is one more reason to wait.
  }
  for (const placeholder of placeholders) if (placeholder !== fd) closeSync(placeholder);
  if (placeholders.includes(fd)) stale.destroy();
  else setTimeout(retire, retireRetryMs, stale, fd).unref();
}
