import { randomBytes, randomUUID } from 'node:crypto';
import { existsSync, linkSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, isAbsolute, join } from 'node:path';
import { messageOf, SlotmeshError } from '../base/errors.ts';

/** Whoever records a handshake can try guesses at leisure, so a secret must be too long to guess. */
const secretLengthMin = 32;

export interface SecretSource {
  readonly secret?: string | undefined;
  readonly secretFile?: string | undefined;
}

/** The secret that is given, else the environment's, else this user's own, which is made at first use. */
export function loadSecret({ secret, secretFile }: SecretSource = {}): string {
  const { SLOTMESH_SECRET, SLOTMESH_SECRET_FILE } = process.env;
  if (secret !== undefined) return checkSecret(secret, 'the secret');
  if (secretFile !== undefined) return readSecret(secretFile);
  if (SLOTMESH_SECRET) return checkSecret(SLOTMESH_SECRET, 'SLOTMESH_SECRET');
  if (SLOTMESH_SECRET_FILE) return readSecret(SLOTMESH_SECRET_FILE);
  const path = userSecretPath();
  if (!existsSync(path)) createSecret(path);
  return readSecret(path);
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

function readSecret(path: string): string {
  let text: string;
  try {
    text = new TextDecoder().decode(readFileSync(path));
  } catch (error) {
    throw new SlotmeshError('BAD_SETTING', `cannot read the secret file ${path}: ${messageOf(error)}`);
  }
  return checkSecret(text.replace(/[\r\n]+$/, ''), `the secret in ${path}`);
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
