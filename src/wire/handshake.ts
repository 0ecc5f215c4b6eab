// A connection opens with a greeting each way, in the clear, so that the listener can pick the thread that serves it
// and another version gets a plain answer. TLS follows. Its key's identity repeats the greeting, where it cannot be forged.
import { constants, createHmac } from 'node:crypto';
import type { Socket } from 'node:net';
import type { SecureContextOptions } from 'node:tls';
import type { Channel } from '../base/world.ts';
import type { Credential } from './token.ts';

/** Rises whenever nodes of two releases could misread each other. The greeting itself never changes. */
export const protocolVersion = 2;

/** For connecting, greeting and TLS together. Leaves room for two lost packets or a busy handler. */
export const handshakeMs = 5000;

export const tlsSettings: SecureContextOptions = {
  minVersion: 'TLSv1.3',
  // Node's pre-shared keys work only with SHA-256 suites.
  ciphers: 'TLS_AES_128_GCM_SHA256',
  // With Node's default list, a server that has any trusted certificate would pass without knowing the key.
  ca: [],
  // A resumed session would skip the check of the key, and so outlive its revocation.
  secureOptions: constants.SSL_OP_NO_TICKET,
};

export interface Greeting {
  readonly version: number;
  readonly channel: Channel;
}

// The line end makes servers of text protocols answer at once, so a wrong port is told from a slow node.
const greetingShape = /^SLOTMESH (?<version>\d{4}) (?<channel>[dm])\r\n$/;
const greetingBytes = greeting('data').length;

export function greeting(channel: Channel): string {
  return `SLOTMESH ${String(protocolVersion).padStart(4, '0')} ${channel[0]}\r\n`;
}

/** Calls back with the other end's greeting, or with nothing if it sends anything else. */
export function readGreeting(socket: Socket, done: (greeting: Greeting | undefined) => void): void {
  let text = '';
  socket.on('data', function read(chunk: Buffer): void {
    text += chunk.toString('latin1');
    if (text.length < greetingBytes && 'SLOTMESH'.startsWith(text.slice(0, 8))) return;
    socket.off('data', read);
    const { version, channel } = greetingShape.exec(text)?.groups ?? {};
    done(version ? { version: Number(version), channel: channel === 'd' ? 'data' : 'membership' } : undefined);
  });
}

/** Calls back with the first bytes. Any more go to the listener that `done` adds. */
export function readFirst(socket: Socket, count: number, done: (bytes: Buffer) => void): void {
  let bytes = Buffer.alloc(0);
  socket.on('data', function read(chunk: Buffer): void {
    bytes = Buffer.concat([bytes, chunk]);
    if (bytes.length < count) return;
    socket.off('data', read);
    done(bytes.subarray(0, count));
    if (bytes.length > count) socket.unshift(bytes.subarray(count));
  });
}

/** Names a key to the listener. The fingerprint tells it from which of its secrets to derive that key. */
export function identityOf({ role, label, key }: Credential, channel: Channel): string {
  const fingerprint = createHmac('sha256', key).update('fingerprint').digest('hex').slice(0, 16);
  return [role, label, fingerprint, channel, protocolVersion].join('.');
}
