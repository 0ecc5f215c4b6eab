import { isDeepStrictEqual } from 'node:util';
import { SlotmeshError } from '../base/errors.ts';
import { subjectIdOf } from '../base/ids.ts';
import { systemClock } from '../base/system.ts';
import type { Bearer, Cancel, Channel, Clock } from '../base/world.ts';
import type { Grant } from './grant.ts';
import {
  type GrantKey,
  grantKeyOf,
  isGrant,
  openGrant,
  type Provenance,
  type SignedGrant,
  signGrant,
} from './grant-token.ts';
import { identityOf } from './handshake.ts';
import { NodeKey } from './node-key.ts';
import { checkSecret } from './secret.ts';
import {
  type Credential,
  derive,
  expiredToken,
  fingerprintOf,
  madeAtMs,
  parseToken,
  readLabel,
  type Token,
  verifyToken,
} from './token.ts';

/** Which genuine tokens and grants are refused. */
export interface Revocations {
  readonly revoked: ReadonlySet<string>;
  /** Those made before this time are refused too, unless they are listed. */
  readonly voidBeforeMs: number;
  readonly listed: ReadonlySet<string>;
  /** Grants are good only in the cluster that made them. Empty until the node has joined. */
  readonly cluster: string;
  /** Grants of earlier epochs than these are refused: everyone's, and by its id, a subject's. */
  readonly voidBeforeEpoch: number;
  readonly subjects: ReadonlyMap<string, number>;
}

export const noRevocations: Revocations = {
  revoked: new Set(),
  voidBeforeMs: 0,
  listed: new Set(),
  cluster: '',
  voidBeforeEpoch: 0,
  subjects: new Map(),
};

/** A wall clock may be set, and a timer would not follow that. */
const expiryCheckMs = 10_000;

/** A secret, and the keys that are made of it when they are first needed. */
interface Held {
  readonly secret: string;
  grantKey?: GrantKey;
  nodeKey?: NodeKey;
}

/** Whom a node lets in. It can change while the node runs, which closes the links that no longer qualify. */
export class Keyring {
  /** By which tokens expire. A node sets the cluster's. */
  clock: Pick<Clock, 'wall' | 'after'> = systemClock;
  #secrets: readonly string[] = [];
  /** By fingerprint. */
  #held = new Map<string, Held>();
  #revocations = noRevocations;
  readonly #watchers = new Set<() => void>();

  constructor(secrets: readonly string[]) {
    this.replaceSecrets(secrets);
  }

  /** `tlsNetwork(keyring)` dials with these, in order, as they are at the time. */
  get secrets(): readonly string[] {
    return this.#secrets;
  }

  replaceSecrets(secrets: readonly string[]): void {
    this.#secrets = checkSecrets(secrets);
    this.#held = new Map(this.#secrets.map((secret) => [fingerprintOf(secret), { secret }]));
    this.#announce();
  }

  replaceRevocations(revocations: Revocations): void {
    if (isDeepStrictEqual(revocations, this.#revocations)) return;
    this.#revocations = revocations;
    this.#announce();
  }

  /** Throws `UNAUTHORIZED` unless it is genuine and still good. */
  verifyToken(text: string): Token {
    const token = verifyToken(this.#secrets, text);
    if (token?.untilMs !== undefined && this.hasExpired(token)) throw expiredToken(token.untilMs);
    if (token && !this.#refuses(token.id)) return token;
    const causes = "revoked, older than a restore, incomplete or not this cluster's";
    throw unauthorized(`the token is ${causes}; slotmesh token makes a new one`);
  }

  hasExpired({ untilMs }: Pick<Bearer, 'untilMs'>): boolean {
    return untilMs !== undefined && this.clock.wall() >= untilMs;
  }

  /** Calls back once that time has come, and never from within this call. */
  atExpiry(untilMs: number, end: () => void): Cancel {
    const wait = (): Cancel =>
      this.clock.after(Math.max(0, Math.min(untilMs - this.clock.wall(), expiryCheckMs)), check);
    const check = (): void => {
      if (this.hasExpired({ untilMs })) end();
      else cancel = wait();
    };
    let cancel = wait();
    return () => cancel();
  }

  /** The token with this label under each of the secrets. None if it is revoked or has expired. */
  tokensOf(label: string): Credential[] {
    return this.#accepts(label) ? this.#secrets.map((secret) => derive(secret, 'token', label)) : [];
  }

  /** What a dialler who claims this identity must hold, if it may open the channel at all. */
  credentialFor(identity: string, channel: Channel): (Credential & Pick<Bearer, 'secret'>) | undefined {
    const [role, label = ''] = identity.split('.');
    const isAllowed = role === 'secret' || (role === 'token' && channel === 'data' && this.#accepts(label));
    if (!isAllowed) return undefined;
    return [...this.#held]
      .map(([fingerprint, { secret }]) => ({ ...derive(secret, role, label), secret: fingerprint }))
      .find((credential) => identityOf(credential, channel) === identity);
  }

  /** `secret` is the fingerprint of one that is accepted now. */
  nodeKey(secret: string): NodeKey {
    const held = this.#held.get(secret)!;
    held.nodeKey ??= new NodeKey(held.secret);
    return held.nodeKey;
  }

  /** A grant's token. It is signed with its maker's secret, or the current one, and so falls with that. */
  async signGrant(
    grant: Grant & Omit<Provenance, 'secret'>,
    secret: string = fingerprintOf(this.#secrets[0]!),
  ): Promise<string> {
    return signGrant({ ...grant, secret }, this.#grantKey(secret));
  }

  /** Rejects with `UNAUTHORIZED` and the cause, which never quotes the token. */
  async verifyGrant(text: string, wallMs: number): Promise<SignedGrant> {
    if (typeof text !== 'string' || text === '') throw unauthorized('the token is missing; client.grant makes one');
    if (!isGrant(text) && parseToken(text)) {
      throw unauthorized("that is a server's token, which no page may hold; give it one from client.grant");
    }
    const opened = await openGrant(text, (secret) => this.#grantKey(secret));
    if (!opened) throw unauthorized("the token is malformed or altered, or not this cluster's");
    const grant = { ...opened, subjectId: subjectIdOf(opened.subject) };
    const refusal = this.refusalOf(grant, wallMs);
    if (refusal) throw refusal;
    return grant;
  }

  /** Why a grant that `verifyGrant` gave has ended since, if it has. */
  refusalOf(grant: SignedGrant, wallMs: number): SlotmeshError | undefined {
    const { cluster, voidBeforeEpoch, subjects } = this.#revocations;
    if (wallMs >= grant.untilMs) return unauthorized('the token has expired');
    if (cluster === '') return new SlotmeshError('NOT_READY', 'the node has yet to learn which grants are revoked');
    if (grant.cluster !== cluster) return unauthorized("the token is another cluster's, or older than a restore");
    if (grant.epoch < Math.max(voidBeforeEpoch, subjects.get(grant.subjectId) ?? 0)) {
      return unauthorized('the token is revoked');
    }
    if (!this.#held.has(grant.secret) || (grant.tokenId !== undefined && this.#refuses(grant.tokenId))) {
      return unauthorized('the token is revoked, with the token or secret that made it');
    }
    return undefined;
  }

  /** Calls back after each change. */
  watch(onChange: () => void): Cancel {
    this.#watchers.add(onChange);
    return () => void this.#watchers.delete(onChange);
  }

  #accepts(label: string): boolean {
    const token = readLabel(label);
    return token !== undefined && !this.#refuses(token.id) && !this.hasExpired(token);
  }

  #refuses(tokenId: string): boolean {
    const { revoked, voidBeforeMs, listed } = this.#revocations;
    return revoked.has(tokenId) || (madeAtMs(tokenId) < voidBeforeMs && !listed.has(tokenId));
  }

  #grantKey(fingerprint: string): GrantKey {
    const held = this.#held.get(fingerprint);
    if (!held) throw unauthorized("the token is altered, another cluster's, or revoked with the secret that made it");
    held.grantKey ??= grantKeyOf(held.secret);
    return held.grantKey;
  }

  #announce(): void {
    for (const watcher of this.#watchers) watcher();
  }
}

const unauthorized = (message: string): SlotmeshError => new SlotmeshError('UNAUTHORIZED', message, 'not-applied');

export function checkSecrets(secrets: readonly string[]): string[] {
  if (secrets.length === 0) throw new SlotmeshError('BAD_SETTING', 'at least one secret is needed');
  return secrets.map((secret) => checkSecret(secret, 'a secret'));
}
