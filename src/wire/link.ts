import type { Socket } from 'node:net';
import { SlotmeshError } from '../base/errors.ts';
import type { Bearer, Link, Role } from '../base/world.ts';
import { FrameReader, framed } from './frames.ts';

/** How long a closed link waits for the other end to take its last frames. */
const lingerMs = 5000;

/** Silence after which TCP starts probing, so that a vanished machine's links close and idle ones outlive a NAT. */
const keepAliveMs = 10_000;

/** A link over one authenticated socket, which a dialler attaches only once it has one. */
export class SocketLink implements Link {
  readonly role: Role;
  bearer: Bearer | undefined;
  onFrame: (frame: Buffer) => void = () => {};
  onClose: (cause?: SlotmeshError) => void = () => {};
  /** Stops the connecting, if the link closes before it has a socket or anything to send. */
  onAbandon: () => void = () => {};

  readonly #reader = new FrameReader((frame) => {
    if (!this.#isClosed) this.onFrame(frame);
  });
  #socket: Socket | undefined;
  #queue: Uint8Array[] = [];
  #queuedBytes = 0;
  #isPaused = false;
  #framesInTick = 0;
  #isClosed = false;

  constructor(role: Role) {
    this.role = role;
  }

  get backlogBytes(): number {
    return this.#socket ? this.#socket.writableLength : this.#queuedBytes;
  }

  /** `peer` names the other end in errors. */
  attach(socket: Socket, peer: string): void {
    const lose = (why: string): void => this.fail(new SlotmeshError('UNREACHABLE', `lost the link to ${peer}: ${why}`));
    this.#socket = socket
      .setNoDelay(true)
      .setKeepAlive(true, keepAliveMs)
      .on('data', (chunk: Buffer) => this.#read(chunk))
      .on('end', () => (this.#reader.isMidFrame ? lose('it ended in the middle of a frame') : this.close()))
      .on('error', (error: NodeJS.ErrnoException) => lose(error.code ?? error.message))
      .on('close', () => this.close());
    this.#write(this.#queue.splice(0));
    if (this.#isClosed) linger(socket);
    else if (this.#isPaused) socket.pause();
  }

  send(...parts: Uint8Array[]): void {
    if (this.#isClosed) return;
    const frame = framed(parts);
    this.#gather();
    if (Array.isArray(frame)) this.#write(frame);
    else if (this.#socket) this.#socket.write(frame);
    else this.#write([frame]);
  }

  pause(): void {
    this.#isPaused = true;
    if (!this.#isClosed) this.#socket?.pause();
  }

  resume(): void {
    this.#isPaused = false;
    this.#socket?.resume();
  }

  close(): void {
    this.#finish(undefined);
  }

  /** Closes at once, dropping what has not left yet. */
  fail(cause: SlotmeshError): void {
    this.#queue = [];
    this.#queuedBytes = 0;
    this.#socket?.destroy();
    this.#finish(cause);
  }

  #finish(cause: SlotmeshError | undefined): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    if (this.#socket) linger(this.#socket);
    else if (this.#queue.length === 0) this.onAbandon();
    // Not in a tick, which may come in the middle of a batch.
    setImmediate(() => this.onClose(cause));
  }

  /** A tick's first frame leaves at once. Any more leave together at its end, in one write. */
  #gather(): void {
    if (++this.#framesInTick === 1) process.nextTick(this.#endTick);
    else if (this.#framesInTick === 2) this.#socket?.cork();
  }

  readonly #endTick = (): void => {
    if (this.#framesInTick > 1) this.#socket?.uncork();
    this.#framesInTick = 0;
  };

  #write(pieces: readonly Uint8Array[]): void {
    const socket = this.#socket;
    if (socket) {
      socket.cork();
      for (const piece of pieces) socket.write(piece);
      socket.uncork();
      return;
    }
    for (const piece of pieces) {
      this.#queue.push(piece);
      this.#queuedBytes += piece.length;
    }
  }

  #read(chunk: Buffer): void {
    if (this.#isClosed) return;
    try {
      this.#reader.push(chunk);
    } catch (error) {
      if (!(error instanceof SlotmeshError)) throw error;
      this.#finish(error);
    }
  }
}

function linger(socket: Socket): void {
  if (socket.destroyed) return;
  const timer = setTimeout(() => socket.destroy(), lingerMs).unref();
  socket.once('close', () => clearTimeout(timer));
  // It goes on reading: to close with input unread resets the connection, which can discard our last frames.
  socket.resume().end(() => socket.unref());
}
