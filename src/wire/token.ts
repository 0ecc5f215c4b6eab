import { createHmac, randomBytes, timingSafeEqual } from 'node:crypto';
import type { Role } from '../base/world.ts';

/** What one end of a link holds. The key cannot be turned back into the secret, nor into any other key. */
export interface Credential {
  readonly role: Role;
  /** A token's id; empty for the secret itself. */
  readonly id: string;
  readonly key: Buffer;
}

/** An id is the millisecond in which the token was made, and then random digits. Those of 0.1.0 have only the second part. */
const [timeDigits, randomDigits] = [12, 16];
export const tokenIdPattern = `(?:[0-9a-f]{${timeDigits}})?[0-9a-f]{${randomDigits}}`;

const tokenShape = new RegExp(`^smt_(?<id>${tokenIdPattern})_(?<key>[0-9a-f]{64})$`);

export function derive(secret: string, role: Role, id = ''): Credential {
  return { role, id, key: createHmac('sha256', secret).update(`slotmesh ${role} ${id}`).digest() };
}

/** Tells secrets apart in lists and logs. */
export function fingerprintOf(secret: string): string {
  return createHmac('sha256', secret).update('slotmesh fingerprint').digest().toString('hex', 0, 3);
}

export function newToken(secret: string): Credential {
  const time = Date.now().toString(16).padStart(timeDigits, '0');
  return derive(secret, 'token', time + randomBytes(randomDigits / 2).toString('hex'));
}

/** In epoch milliseconds, or 0 for an id that does not say. Nobody can alter it, since the key is derived from the id. */
export function madeAtMs(tokenId: string): number {
  return Number.parseInt(tokenId.slice(0, -randomDigits), 16) || 0;
}

/** One word, safe in a header, a URL and a shell. */
export function formatToken({ id, key }: Credential): string {
  return `smt_${id}_${key.toString('hex')}`;
}

export function makeToken(secret: string): string {
  return formatToken(newToken(secret));
}

/** Takes a token apart, without saying whether it is genuine. */
export function parseToken(text: string): Credential | undefined {
  const { id, key } = tokenShape.exec(text)?.groups ?? {};
  return id && key ? { role: 'token', id, key: Buffer.from(key, 'hex') } : undefined;
}

/** The token's id, if it was made from one of the secrets. The time taken says nothing of the right key. */
export function verifyToken(secrets: readonly string[], text: string): string | undefined {
  const token = parseToken(text);
  if (!token) return undefined;
  const isGenuine = secrets.some((secret) => timingSafeEqual(derive(secret, 'token', token.id).key, token.key));
  return isGenuine ? token.id : undefined;
}
