import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { buildApp } from '../../src/node/deploy/build-app.ts';
import { bundleApp, linked } from '../../src/node/deploy/bundle-app.ts';

async function appFile(text: string): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), 'slotmesh-build-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  const file = join(folder, 'app.ts');
  await writeFile(file, text);
  return file;
}

test("a bundle takes each of the package's entry points from the running copy", async () => {
  const { exports } = JSON.parse(await readFile(new URL('../../package.json', import.meta.url), 'utf8'));
  const entries = Object.keys(exports).filter((entry) => exports[entry].default);
  const { code } = await bundleApp(
    await appFile(entries.map((entry) => `import 'slotmesh${entry.slice(1)}';`).join('')),
  );
  for (const entry of entries) {
    expect(linked(code)).toContain(`import "${new URL(`../../${exports[entry].default}`, import.meta.url)}"`);
  }
});

test('a build that ends does not stop the compiler under another', async () => {
  const file = await appFile('export default "built";');
  const waitsForAnother = {
    name: 'waits',
    setup: (build) => build.onStart(async () => void (await buildApp(file, {}))),
  };
  expect(await buildApp(file, { plugins: [waitsForAnother] })).toContain('built');
  expect(await buildApp(file, {})).toContain('built');
}, 5000);
