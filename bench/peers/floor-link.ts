import { once } from 'node:events';
import { connect, createServer, type TLSSocket } from 'node:tls';
import { Packr } from 'msgpackr';
import { loopback } from '../harness/servers.ts';

export const codec = new Packr({ useRecords: true });

/** What a frame asks for. Its answer is the next frame to come back. */
export const ask = { add: 0, copy: 1, totals: 2 } as const;

const ciphers = 'TLS_AES_128_GCM_SHA256';
const headerBytes = 5;
const sharedKey = (): Buffer => Buffer.from(process.env.FLOOR_KEY!, 'hex');

export function writeFrame(socket: TLSSocket, kind: number, body: Uint8Array): void {
  const frame = Buffer.allocUnsafe(headerBytes + body.length);
  frame.writeUInt8(kind, frame.writeUInt32BE(body.length));
  frame.set(body, headerBytes);
  socket.write(frame);
}

function readFrames(socket: TLSSocket, onFrame: (kind: number, body: Buffer) => void): void {
  let unread: Buffer = Buffer.alloc(0);
  socket.setNoDelay(true).on('data', (chunk: Buffer) => {
    unread = unread.length > 0 ? Buffer.concat([unread, chunk]) : chunk;
    while (unread.length >= headerBytes) {
      const end = headerBytes + unread.readUInt32BE();
      if (unread.length < end) return;
      onFrame(unread[headerBytes - 1]!, unread.subarray(headerBytes, end));
      unread = unread.subarray(end);
    }
  });
}

export function listen(port: number, onFrame: (socket: TLSSocket, kind: number, body: Buffer) => void): void {
  const server = createServer({ ciphers, pskCallback: sharedKey }, (socket) => {
    // A client that leaves is no reason to stop.
    socket.on('error', () => {});
    readFrames(socket, (kind, body) => onFrame(socket, kind, body));
  });
  server.listen(port, loopback);
}

/** A TLS link on which answers come in the order of their questions. */
export class Link {
  readonly #socket: TLSSocket;
  readonly #waiting: ((answer: Buffer) => void)[] = [];

  constructor(port: number) {
    const pskCallback = (): { psk: Buffer; identity: string } => ({ psk: sharedKey(), identity: 'floor' });
    this.#socket = connect({ port, host: loopback, ciphers, pskCallback, checkServerIdentity: () => undefined });
    readFrames(this.#socket, (_, body) => this.#waiting.shift()!(body));
  }

  async opened(): Promise<this> {
    await once(this.#socket, 'secureConnect');
    return this;
  }

  send(kind: number, body: Uint8Array, onAnswer: (answer: Buffer) => void): void {
    this.#waiting.push(onAnswer);
    writeFrame(this.#socket, kind, body);
  }

  close(): void {
    this.#socket.end();
  }
}
