import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { dirname, join } from 'node:path';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { loadSecret, userSecretPath } from '../../src/wire/secret.ts';
import { derive, makeToken, verifyToken } from '../../src/wire/token.ts';
import { otherSecret, secret, temporaryFolder } from './rig.ts';

beforeEach(() => {
  vi.stubEnv('XDG_CONFIG_HOME', temporaryFolder());
  vi.stubEnv('SLOTMESH_SECRET', undefined);
  vi.stubEnv('SLOTMESH_SECRET_FILE', undefined);
});

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
  syncBuiltinESMExports();
});

function fileOf(text: string) {
  const path = join(temporaryFolder(), 'secret');
  fs.writeFileSync(path, text);
  return path;
}

test('what is given wins over SLOTMESH_SECRET, which wins over SLOTMESH_SECRET_FILE', () => {
  vi.stubEnv('SLOTMESH_SECRET_FILE', fileOf('a'.repeat(32)));
  expect(loadSecret()).toBe('a'.repeat(32));
  vi.stubEnv('SLOTMESH_SECRET', otherSecret);
  expect(loadSecret()).toBe(otherSecret);
  expect(loadSecret({ secret })).toBe(secret);
  expect(loadSecret({ secretFile: fileOf(secret) })).toBe(secret);
  expect(fs.existsSync(userSecretPath())).toBe(false);
});

test('a BOM and a trailing newline are no part of a secret', () => {
  expect(loadSecret({ secretFile: fileOf(`\uFEFF${secret}\r\n`) })).toBe(secret);
});

test('a short secret or a missing file is refused, and never replaced by the default', () => {
  expect(() => loadSecret({ secret: '' })).toThrow('32 characters or more');
  expect(() => loadSecret({ secretFile: fileOf(`${'a'.repeat(31)}\n`) })).toThrow('32 characters or more');
  expect(() => loadSecret({ secretFile: join(temporaryFolder(), 'none') })).toThrow('cannot read the secret file');
});

test('first use makes a secret that only its owner can read, and later uses find it', () => {
  const made = loadSecret();
  expect(loadSecret()).toBe(made);
  expect(fs.statSync(userSecretPath()).mode & 0o777).toBe(0o600);
  expect(fs.statSync(dirname(userSecretPath())).mode & 0o777).toBe(0o700);
});

test("the loser of a race to make the secret takes the winner's, and leaves nothing behind", () => {
  const link = fs.linkSync;
  vi.spyOn(fs, 'linkSync').mockImplementation((draft, path) => {
    fs.writeFileSync(path, otherSecret);
    link(draft, path);
  });
  syncBuiltinESMExports();
  expect(loadSecret()).toBe(otherSecret);
  expect(fs.readdirSync(dirname(userSecretPath()))).toEqual(['secret']);
});

test('a token verifies against its own secret only, and not with any character changed', () => {
  const token = makeToken(secret);
  expect(verifyToken([otherSecret, secret], token)?.id).toBe(token.split('_')[1]);
  expect(verifyToken([otherSecret], token)).toBeUndefined();
  expect(makeToken(secret)).not.toBe(token);
  for (let at = 0; at < token.length; at++) {
    const changed = token.slice(0, at) + (token[at] === '0' ? '1' : '0') + token.slice(at + 1);
    expect(verifyToken([secret], changed)).toBeUndefined();
  }
  for (const text of ['', secret, token.slice(0, -1)]) expect(verifyToken([secret], text)).toBeUndefined();
});

test('keys differ by role, so that a token never holds the key of the secret', () => {
  expect(derive(secret, 'token', 'a').key).not.toEqual(derive(secret, 'secret', 'a').key);
});
