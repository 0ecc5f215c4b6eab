// A carrier is a Unix socket whose bytes can bear other sockets, as between the processes of `node:cluster`. The kernel
// makes a true duplicate, so each descriptor has one owner. Node has no public call for that between threads.
// All that we use of Node's internals is in this file, and `node:child_process` rests on the same handles.
import { closeSync, openSync } from 'node:fs';
import net from 'node:net';
import { devNull } from 'node:os';
import { invariant } from '../base/errors.ts';

interface Handle {
  readonly fd: number;
  readonly constructor: new (kind: number) => Handle;
  open(fd: number): number;
  readStop(): number;
  writeUtf8String(request: object, text: string, attached?: Handle): number;
}

/** The kind of pipe handle that can carry other handles. */
const carrierKind = 2;

/** How often to look whether a descriptor's number has come free. */
const retireRetryMs = 1000;

export interface Carrier {
  readonly pipe: net.Socket;
  /** Writes `text`, bearing a duplicate of the socket. The socket itself is read no further. */
  write(text: string, socket: net.Socket): void;
}

/** The end that sends sockets. Its pipe has yet to connect. */
export function sendingEnd(): Carrier {
  const unsent: Handle[] = [];
  const handle = newCarrierHandle();
  const write = handle.writeUtf8String.bind(handle);
  handle.writeUtf8String = (request, text) => write(request, text, unsent.shift());
  // Without `_writev` texts are never joined, so each bears its own socket.
  const pipe = Object.assign(socketOn(handle, { manualStart: true }), { _writev: undefined });
  return {
    pipe,
    write(text, socket) {
      // `pause` would leave the handle reading ahead, and taking bytes that are meant for the other end.
      handleOf(socket).readStop();
      unsent.push(handleOf(socket));
      pipe.write(text);
    },
  };
}

/** The pipe that takes the place of `accepted`, which must be paused. */
export function receivingEnd(accepted: net.Socket, onSocket: (socket: net.Socket) => void): net.Socket {
  const arrived: Handle[] = [];
  const handle = newCarrierHandle();
  Object.defineProperty(handle, 'pendingHandle', { set: (borne: Handle) => arrived.push(borne) });
  // An accepted handle is never a carrier, so a second one is opened on its descriptor. See `retire`.
  const { fd } = handleOf(accepted.unref());
  invariant(handle.open(fd) === 0, 'a pipe handle can be opened on an idle descriptor');
  const pipe = socketOn(handle).on('close', () => retire(accepted, fd));
  return pipe.on('data', () => {
    for (const borne of arrived.splice(0)) onSocket(socketOn(borne));
  });
}

function handleOf(socket: net.Socket): Handle {
  return (socket as unknown as { _handle: Handle })._handle;
}

/** An error closes the socket, which is all that its user needs to hear. */
function socketOn(handle: Handle, options: object = {}): net.Socket {
  const socket = new net.Socket({ handle, ...options } as net.SocketConstructorOpts).on('error', () => {});
  invariant(handleOf(socket) === handle, 'a socket can be made on a handle');
  return socket;
}

function newCarrierHandle(): Handle {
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
