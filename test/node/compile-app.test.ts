import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { buildApp } from '../../src/node/compile-app.ts';

test('a build that ends does not stop the compiler under another', async () => {
  const folder = await mkdtemp(join(tmpdir(), 'slotmesh-build-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  const file = join(folder, 'app.ts');
  await writeFile(file, 'export default "built";');
  const waitsForAnother = {
    name: 'waits',
    setup: (build) => build.onStart(async () => void (await buildApp(file, {}))),
  };
  expect(await buildApp(file, { plugins: [waitsForAnother] })).toContain('built');
  expect(await buildApp(file, {})).toContain('built');
}, 5000);
