import { execSync } from 'node:child_process';
import { copyFileSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';

test("the image's pruning keeps the connectors' clients at their locked versions, and no tools", () => {
  const folder = mkdtempSync(join(tmpdir(), 'slotmesh-image-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const file of ['package.json', 'package-lock.json']) copyFileSync(file, join(folder, file));
  const [, pruning] = /^RUN (.*npm prune.*)$/m.exec(readFileSync('deploy/Dockerfile', 'utf8'));
  // On the lock file alone, which needs no network.
  const env = { ...process.env, npm_config_package_lock_only: 'true', npm_config_offline: 'true' };
  execSync(pruning, { cwd: folder, env, stdio: 'pipe' });

  const [locked, kept] = ['.', folder].map(
    (root) => JSON.parse(readFileSync(join(root, 'package-lock.json'))).packages,
  );
  for (const name of Object.keys(locked[''].peerDependencies)) {
    expect([name, kept[`node_modules/${name}`]?.version]).toEqual([name, locked[`node_modules/${name}`].version]);
  }
  // TypeScript is an optional peer of Valibot, which stays.
  expect(Object.keys(kept).filter((path) => /\/(vitest|@?typescript)(\/|$)/.test(path))).toEqual([]);
});
