// Every holder of a token has that token's TLS key, so TLS alone does not tell a node from another holder. A node
// therefore signs each token's connection with a key that only the secret gives, and whose hash the token carries.
import { createHash, createHmac, createPrivateKey, createPublicKey, type KeyObject, sign, verify } from 'node:crypto';
import type { TLSSocket } from 'node:tls';

/** An Ed25519 key in PKCS #8 and in SPKI is this, and then its 32 bytes. */
const privatePrefix = Buffer.from('302e020100300506032b657004220420', 'hex');
const publicPrefix = Buffer.from('302a300506032b6570032100', 'hex');
const [publicBytes, signatureBytes] = [32, 64];

export const proofBytes = publicBytes + signatureBytes;
export const nodeHashDigits = 32;

export class NodeKey {
  readonly hash: string;
  readonly #private: KeyObject;
  readonly #public: Buffer;

  constructor(secret: string) {
    const seed = createHmac('sha256', secret).update('slotmesh node').digest();
    this.#private = createPrivateKey({ key: Buffer.concat([privatePrefix, seed]), format: 'der', type: 'pkcs8' });
    this.#public = createPublicKey(this.#private).export({ format: 'der', type: 'spki' }).subarray(publicPrefix.length);
    this.hash = hashOf(this.#public);
  }

  proofFor(socket: TLSSocket): Buffer {
    return Buffer.concat([this.#public, sign(null, bindingOf(socket), this.#private)]);
  }
}

export function isProofFor(socket: TLSSocket, proof: Buffer, nodeHash: string): boolean {
  const publicKey = proof.subarray(0, publicBytes);
  if (hashOf(publicKey) !== nodeHash) return false;
  const key = { key: Buffer.concat([publicPrefix, publicKey]), format: 'der', type: 'spki' } as const;
  return verify(null, bindingOf(socket), key, proof.subarray(publicBytes));
}

/** The same at both ends of one connection and on no other, so a proof cannot be passed on. */
function bindingOf(socket: TLSSocket): Buffer {
  return socket.exportKeyingMaterial(32, 'EXPORTER-slotmesh-node', Buffer.alloc(0));
}

function hashOf(publicKey: Buffer): string {
  return createHash('sha256').update(publicKey).digest('hex').slice(0, nodeHashDigits);
}
