import { SlotmeshError } from '../base/errors.ts';
import type { Cancel, Channel } from '../base/world.ts';
import { identityOf } from './handshake.ts';
import { checkSecret } from './secret.ts';
import { type Credential, derive, madeAtMs, verifyToken } from './token.ts';

/** Which genuine tokens are refused. */
export interface Revocations {
  readonly revoked: ReadonlySet<string>;
  /** Those made before this time are refused too, unless they are listed. */
  readonly voidBeforeMs: number;
  readonly listed: ReadonlySet<string>;
}

export const noRevocations: Revocations = { revoked: new Set(), voidBeforeMs: 0, listed: new Set() };

/** Whom a node lets in. It can change while the node runs, which closes the links that no longer qualify. */
export class Keyring {
  #secrets: readonly string[];
  #revocations = noRevocations;
  readonly #watchers = new Set<() => void>();

  constructor(secrets: readonly string[]) {
    this.#secrets = checkSecrets(secrets);
  }

  /** `tlsNetwork(keyring)` dials with these, in order, as they are at the time. */
  get secrets(): readonly string[] {
    return this.#secrets;
  }

  replaceSecrets(secrets: readonly string[]): void {
    this.#secrets = checkSecrets(secrets);
    this.#announce();
  }

  replaceRevocations(revocations: Revocations): void {
    this.#revocations = revocations;
    this.#announce();
  }

  /** The token's id, if it is genuine and not revoked. */
  verifyToken(text: string): string | undefined {
    const id = verifyToken(this.#secrets, text);
    return id === undefined || this.#refuses(id) ? undefined : id;
  }

  /** The token with this id under each of the secrets. None if it is revoked. */
  tokensOf(id: string): Credential[] {
    return this.#refuses(id) ? [] : this.#secrets.map((secret) => derive(secret, 'token', id));
  }

  /** What a dialler who claims this identity must hold, if it may open the channel at all. */
  credentialFor(identity: string, channel: Channel): Credential | undefined {
    const [role, id = ''] = identity.split('.');
    const isAllowed = role === 'secret' || (role === 'token' && channel === 'data' && !this.#refuses(id));
    if (!isAllowed) return undefined;
    return this.#secrets
      .map((secret) => derive(secret, role, id))
      .find((credential) => identityOf(credential, channel) === identity);
  }

  /** Calls back after each change. */
  watch(onChange: () => void): Cancel {
    this.#watchers.add(onChange);
    return () => void this.#watchers.delete(onChange);
  }

  #refuses(tokenId: string): boolean {
    const { revoked, voidBeforeMs, listed } = this.#revocations;
    return revoked.has(tokenId) || (madeAtMs(tokenId) < voidBeforeMs && !listed.has(tokenId));
  }

  #announce(): void {
    for (const watcher of this.#watchers) watcher();
  }
}

export function checkSecrets(secrets: readonly string[]): string[] {
  if (secrets.length === 0) throw new SlotmeshError('BAD_SETTING', 'at least one secret is needed');
  return secrets.map((secret) => checkSecret(secret, 'a secret'));
}
