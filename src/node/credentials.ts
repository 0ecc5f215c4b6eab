import { unwatchFile, watchFile } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { messageOf } from '../base/errors.ts';
import type { Log } from '../base/world.ts';
import { revokedSubjectsIn } from '../topology/revoked-subjects.ts';
import { revokedIn, tokensIn, voidBeforeIn } from '../topology/tokens.ts';
import type { Topology } from '../topology/topology.ts';
import { type Keyring, noRevocations, type Revocations } from '../wire/keyring.ts';
import { loadSecrets } from '../wire/secret.ts';
import { fingerprintOf } from '../wire/token.ts';

/** Files are polled, because a mounted secret is replaced by swapping a link, which change notices miss. */
const pollMs = 1000;

/** As plain data, which is how it travels to the directory's super nodes. */
export interface TokenRevocations {
  readonly revoked: readonly string[];
  readonly voidBeforeMs: number;
  readonly listed: readonly string[];
}

export function tokenRevocationsIn(topology: Topology): TokenRevocations {
  const listed = tokensIn(topology)?.map(({ id }) => id) ?? [];
  return { revoked: revokedIn(topology), voidBeforeMs: voidBeforeIn(topology), listed };
}

export function revocationsOf({ revoked, voidBeforeMs, listed }: TokenRevocations): Revocations {
  return { ...noRevocations, revoked: new Set(revoked), voidBeforeMs, listed: new Set(listed) };
}

export function revocationsIn(topology: Topology): Revocations {
  const { voidBeforeEpoch, entries } = revokedSubjectsIn(topology);
  return {
    ...revocationsOf(tokenRevocationsIn(topology)),
    cluster: topology.cluster,
    voidBeforeEpoch,
    subjects: new Map(entries.map(([subjectId, epoch]) => [subjectId, epoch])),
  };
}

/** Keeps a node's secrets and certificates up to date with their files. */
export class Credentials {
  readonly #keys: Keyring;
  readonly #log: Log;
  readonly #files: { readonly path: string; readonly reread: () => void }[] = [];

  constructor(keys: Keyring, secretFile: string | undefined, log: Log) {
    this.#keys = keys;
    this.#log = log;
    if (secretFile !== undefined) this.follow(secretFile, () => this.#readSecrets(secretFile));
  }

  /** Calls `read` when the file changes. A file that is missing or half written changes nothing. */
  follow(path: string, read: () => void): void {
    const reread = (): void => {
      try {
        read();
      } catch (error) {
        this.#log.warn({ path }, `${messageOf(error)}; going on with what was read before`);
      }
    };
    this.#files.push({ path, reread });
    watchFile(path, { interval: pollMs, persistent: false }, reread);
  }

  close(): void {
    for (const { path, reread } of this.#files.splice(0)) unwatchFile(path, reread);
  }

  #readSecrets(secretFile: string): void {
    const secrets = loadSecrets({ secretFile });
    if (isDeepStrictEqual(secrets, this.#keys.secrets)) return;
    this.#keys.replaceSecrets(secrets);
    this.#log.info({ secrets: secrets.map(fingerprintOf) }, `the secrets have changed; accepting ${secrets.length}`);
  }
}
