import { randomBytes, randomUUID } from 'node:crypto';
import { existsSync, linkSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, isAbsolute, join } from 'node:path';
import { messageOf, SlotmeshError } from '../base/errors.ts';

/** Whoever records a handshake can try guesses at leisure, so a secret must be too long to guess. */
const secretLengthMin = 32;

export interface SecretSource {
  readonly secret?: string | readonly string[] | undefined;
  readonly secretFile?: string | undefined;
}

/**
 * The secrets that are given, else the environment's, else this user's own, which is made at first use. The first is
 * the current one. Any others are accepted too, during a rotation.
 */
export function loadSecrets(source: SecretSource = {}): string[] {
  const path = secretFileOf(source);
  if (path !== undefined) return readSecrets(path);
  if (source.secret === undefined) return [checkSecret(process.env.SLOTMESH_SECRET!, 'SLOTMESH_SECRET')];
  const [first = '', ...others] = [source.secret].flat();
  return [first, ...others].map((secret) => checkSecret(secret, 'the secret'));
}

/** The current secret, from which new tokens are made. */
export function loadSecret(source?: SecretSource): string {
  return loadSecrets(source)[0]!;
}

/** The file that holds the secrets, unless they are given as text. */
export function secretFileOf({ secret, secretFile }: SecretSource): string | undefined {
  const { SLOTMESH_SECRET, SLOTMESH_SECRET_FILE } = process.env;
  if (secret !== undefined) return undefined;
  if (secretFile !== undefined) return secretFile;
  if (SLOTMESH_SECRET) return undefined;
  if (SLOTMESH_SECRET_FILE) return SLOTMESH_SECRET_FILE;
  const path = userSecretPath();
  if (!existsSync(path)) createSecret(path);
  return path;
}

/** Secrets that are read from their file at each use, so that a client which runs for long follows a rotation. */
export function followSecrets(source: SecretSource): { readonly secrets: readonly string[] } {
  const secretFile = secretFileOf(source);
  let secrets = loadSecrets(source);
  return {
    get secrets() {
      try {
        if (secretFile !== undefined) secrets = readSecrets(secretFile);
      } catch {
        // The file is being replaced, and those read before are the best guess.
      }
      return secrets;
    },
  };
}

export function userSecretPath(): string {
  const { XDG_CONFIG_HOME = '' } = process.env;
  return join(isAbsolute(XDG_CONFIG_HOME) ? XDG_CONFIG_HOME : join(homedir(), '.config'), 'slotmesh', 'secret');
}

export function checkSecret(secret: string, what: string): string {
  if (typeof secret === 'string' && secret.length >= secretLengthMin) return secret;
  throw new SlotmeshError(
    'BAD_SETTING',
    `${what} must be a text of ${secretLengthMin} characters or more; make one with: openssl rand -hex 32`,
  );
}

/** One secret a line. */
function readSecrets(path: string): string[] {
  let text: string;
  try {
    text = new TextDecoder().decode(readFileSync(path));
  } catch (error) {
    throw new SlotmeshError('BAD_SETTING', `cannot read the secret file ${path}: ${messageOf(error)}`);
  }
  const [first = '', ...others] = text.split(/[\r\n]+/).filter((line) => line !== '');
  const what = others.length > 0 ? `each line of ${path} is a secret, and` : `the secret in ${path}`;
  return [first, ...others].map((secret) => checkSecret(secret, what));
}

/** A link appears whole and never replaces a file, so processes that race all end up reading the winner's secret. */
function createSecret(path: string): void {
  const draft = `${path}.${randomUUID()}`;
  try {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    writeFileSync(draft, `${randomBytes(32).toString('hex')}\n`, { flag: 'wx', mode: 0o600, flush: true });
    linkSync(draft, path);
  } catch (error) {
    if (existsSync(path)) return;
    throw new SlotmeshError(
      'BAD_SETTING',
      `cannot make a secret in ${path} (${messageOf(error)}); set SLOTMESH_SECRET`,
    );
  } finally {
    if (existsSync(draft)) rmSync(draft);
  }
}
