// A grant's token is a JSON Web Token behind a prefix, signed with a key that only the cluster's secret gives.
import { createHmac, subtle, type webcrypto } from 'node:crypto';
import { SlotmeshError } from '../base/errors.ts';
import type { Grant, Rule } from './grant.ts';

/** Leaves a quarter of Node's 16 kB of HTTP headers to the others. */
export const grantBytesMax = 12 * 1024;

/** Who made a grant, and when. It ends with any of these. */
export interface Provenance {
  /** A restored cluster has another id, and so takes none of the old one's grants. */
  readonly cluster: string;
  /** The topology's epoch orders it with revocations, whatever the clocks say. */
  readonly epoch: number;
  /** The fingerprint of the secret. */
  readonly secret: string;
  readonly tokenId?: string | undefined;
}

export interface SignedGrant extends Grant, Provenance {
  /** The subject as revocations name it. */
  readonly subjectId: string;
}

type PackedRule = readonly [name: string, key?: string, isPrefix?: 1];

interface Claims {
  readonly sub: string;
  readonly aud: string;
  /** Epoch seconds, with a fraction. */
  readonly exp: number;
  readonly epoch: number;
  readonly token: string | undefined;
  readonly send: readonly PackedRule[];
  readonly read: readonly PackedRule[];
  readonly subscribe: readonly PackedRule[];
}

export type GrantKey = Promise<webcrypto.CryptoKey>;

const prefix = 'smg_';
const algorithm = 'HS256';
/** The last character has two bits to spare. They must be zero, or one grant would have four spellings. */
const grantShape = /^smg_[\w-]+\.[\w-]+\.[\w-]{42}[AEIMQUYcgkosw048]$/;

/** By its shape alone. */
export function isGrant(text: unknown): boolean {
  return typeof text === 'string' && text.startsWith(prefix);
}

export function grantKeyOf(secret: string): GrantKey {
  const bytes = createHmac('sha256', secret).update('slotmesh grant').digest();
  return subtle.importKey('raw', bytes, { name: 'HMAC', hash: 'SHA-256' }, false, ['sign', 'verify']);
}

// Loaded at the first grant, so that commands and clients start without it.
let loading: Promise<typeof import('jose')> | undefined;
const jose = (): Promise<typeof import('jose')> => (loading ??= import('jose'));

export async function signGrant(grant: Grant & Provenance, key: GrantKey): Promise<string> {
  const claims: Claims = {
    sub: grant.subject,
    aud: grant.cluster,
    exp: grant.untilMs / 1000,
    epoch: grant.epoch,
    token: grant.tokenId,
    send: grant.send.map(packed),
    read: grant.read.map(packed),
    subscribe: grant.subscribe.map(packed),
  };
  const { CompactSign } = await jose();
  const signer = new CompactSign(Buffer.from(JSON.stringify(claims)));
  const text = prefix + (await signer.setProtectedHeader({ alg: algorithm, kid: grant.secret }).sign(await key));
  if (text.length <= grantBytesMax) return text;
  const cause = `the grant's token would have ${text.length} bytes, and the limit is ${grantBytesMax}`;
  throw new SlotmeshError('TOO_LARGE', `${cause}; cover many keys with one keyPrefix`, 'not-applied');
}

/** Nothing unless it is whole and signed by the secret that it names. It may have expired or been revoked. */
export async function openGrant(
  text: string,
  keyOf: (fingerprint: string) => GrantKey,
): Promise<(Grant & Provenance) | undefined> {
  if (text.length > grantBytesMax || !grantShape.test(text)) return undefined;
  const { compactVerify, errors } = await jose();
  try {
    const { payload, protectedHeader } = await compactVerify(text.slice(prefix.length), ({ kid }) => keyOf(kid!), {
      algorithms: [algorithm],
    });
    const claims = JSON.parse(new TextDecoder().decode(payload)) as Claims;
    return {
      subject: claims.sub,
      untilMs: Math.round(claims.exp * 1000),
      send: claims.send.map(unpacked),
      read: claims.read.map(unpacked),
      subscribe: claims.subscribe.map(unpacked),
      cluster: claims.aud,
      epoch: claims.epoch,
      secret: protectedHeader.kid!,
      tokenId: claims.token,
    };
  } catch (error) {
    if (error instanceof errors.JOSEError) return undefined;
    throw error;
  }
}

function packed({ name, key, keyPrefix }: Rule): PackedRule {
  if (key !== undefined) return [name, key];
  return keyPrefix === undefined ? [name] : [name, keyPrefix, 1];
}

function unpacked([name, key, isPrefix]: PackedRule): Rule {
  if (key === undefined) return { name };
  return isPrefix ? { name, keyPrefix: key } : { name, key };
}
