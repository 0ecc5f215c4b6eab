// A token reads `smt_LABEL_NODE_KEY`, and then `_SCOPES` if it has any. The key is derived from the label, and the label
// holds the id, the expiry and a hash of the scopes, so none of them can be altered. Those of 0.1.0 read `smt_ID_KEY`.
import { createHash, createHmac, randomBytes, timingSafeEqual } from 'node:crypto';
import { SlotmeshError } from '../base/errors.ts';
import type { Role, Scopes } from '../base/world.ts';
import { NodeKey, nodeHashDigits } from './node-key.ts';

/** What one end of a link holds. The key cannot be turned back into the secret, nor into any other key. */
export interface Credential {
  readonly role: Role;
  /** A token's; empty for the secret itself. */
  readonly label: string;
  readonly key: Buffer;
}

export interface Terms {
  /** When it expires, in epoch milliseconds. */
  readonly untilMs?: number | undefined;
  readonly scopes?: Scopes | undefined;
}

export interface Token extends Credential, Terms {
  readonly id: string;
  /** The hash of the key that a node must prove. A token of 0.1.0 has none. */
  readonly nodeHash?: string | undefined;
}

/** Keeps a token well within an HTTP header. */
export const scopesBytesMax = 4096;

/** An id is the millisecond in which the token was made, and then random digits. Those of 0.1.0 have only the second part. */
const [timeDigits, randomDigits, scopesHashDigits] = [12, 16, 32];
const idPattern = `(?:[0-9a-f]{${timeDigits}})?[0-9a-f]{${randomDigits}}`;
export const unscopedLabelPattern = `${idPattern}(?:-t[0-9a-f]{${timeDigits}})?`;

const labelShape = new RegExp(
  `^(?<id>${idPattern})(?:-t(?<until>[0-9a-f]{${timeDigits}}))?(?:-s(?<scopesHash>[0-9a-f]{${scopesHashDigits}}))?$`,
);
const tokenShape = new RegExp(
  `^smt_(?<label>[^_]+)(?:_(?<nodeHash>[0-9a-f]{${nodeHashDigits}}))?_(?<key>[0-9a-f]{64})(?:_(?<packed>[\\w-]+))?$`,
);

export function derive(secret: string, role: Role, label = ''): Credential {
  return { role, label, key: createHmac('sha256', secret).update(`slotmesh ${role} ${label}`).digest() };
}

/** Tells secrets apart in lists and logs. */
export function fingerprintOf(secret: string): string {
  return createHmac('sha256', secret).update('slotmesh fingerprint').digest().toString('hex', 0, 3);
}

export function newToken(secret: string, { untilMs, scopes }: Terms = {}): Token {
  const digitsOf = (timeMs: number): string => timeMs.toString(16).padStart(timeDigits, '0');
  const id = digitsOf(Date.now()) + randomBytes(randomDigits / 2).toString('hex');
  const packed = scopes && packScopes(scopes);
  if (packed && packed.length > scopesBytesMax) {
    throw new SlotmeshError('TOO_LARGE', `a token's scopes may take ${scopesBytesMax} bytes, found ${packed.length}`);
  }
  const label = id + (untilMs === undefined ? '' : `-t${digitsOf(untilMs)}`) + (packed ? `-s${hashOf(packed)}` : '');
  return { ...derive(secret, 'token', label), id, untilMs, scopes, nodeHash: new NodeKey(secret).hash };
}

export function readLabel(
  label: string,
): { id: string; untilMs: number | undefined; scopesHash: string | undefined } | undefined {
  const { id, until, scopesHash } = labelShape.exec(label)?.groups ?? {};
  return id ? { id, untilMs: until ? Number.parseInt(until, 16) : undefined, scopesHash } : undefined;
}

/** In epoch milliseconds, or 0 for an id that does not say. */
export function madeAtMs(tokenId: string): number {
  return Number.parseInt(tokenId.slice(0, -randomDigits), 16) || 0;
}

export function packScopes({ send, read, subscribe, directory }: Scopes): Buffer {
  return Buffer.from(JSON.stringify([send, read, subscribe, ...(directory ? [directory] : [])]));
}

/** Nothing unless they are the scopes that a label's hash stands for. */
export function unpackScopes(packed: Buffer, scopesHash: string | undefined): Scopes | undefined {
  if (packed.length > scopesBytesMax || hashOf(packed) !== scopesHash) return undefined;
  try {
    const [send, read, subscribe, directory] = JSON.parse(packed.toString()) as [string[], string[], string[], true?];
    return [send, read, subscribe].every(Array.isArray)
      ? { send, read, subscribe, ...(directory && { directory }) }
      : undefined;
  } catch {
    // Anyone can write a label whose hash fits, though not its key.
    return undefined;
  }
}

/** One word, safe in a header, a URL and a shell. */
export function formatToken({ label, nodeHash, key, scopes }: Omit<Token, 'id'>): string {
  const parts = ['smt', label, nodeHash, key.toString('hex'), scopes && packScopes(scopes).toString('base64url')];
  return parts.filter(Boolean).join('_');
}

export function makeToken(secret: string, terms?: Terms): string {
  return formatToken(newToken(secret, terms));
}

/** Takes a token apart, without saying whether it is genuine. */
export function parseToken(text: string): Token | undefined {
  const { label = '', nodeHash, key, packed = '' } = tokenShape.exec(text)?.groups ?? {};
  const { id, untilMs, scopesHash } = readLabel(label) ?? {};
  const scopes = unpackScopes(Buffer.from(packed, 'base64url'), scopesHash);
  if (!id || !key || (scopesHash && !scopes)) return undefined;
  const token: Token = { role: 'token', id, label, key: Buffer.from(key, 'hex'), nodeHash, untilMs, scopes };
  return formatToken(token) === text ? token : undefined;
}

/** Nothing unless it was made from one of the secrets. The time taken says nothing of the right key. */
export function verifyToken(secrets: readonly string[], text: string): Token | undefined {
  const token = parseToken(text);
  const secret = token && secrets.find((it) => timingSafeEqual(derive(it, 'token', token.label).key, token.key));
  return secret && (token.nodeHash === undefined || token.nodeHash === new NodeKey(secret).hash) ? token : undefined;
}

export function expiredToken(untilMs: number): SlotmeshError {
  const message = `the token expired at ${new Date(untilMs).toISOString()}; slotmesh token makes a new one`;
  return new SlotmeshError('UNAUTHORIZED', message);
}

function hashOf(packed: Buffer): string {
  return createHash('sha256').update(packed).digest('hex').slice(0, scopesHashDigits);
}
