// The package as a user gets it: packed, and in a project that has none of our development packages.
import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { gzipSync } from 'node:zlib';
import { build } from 'esbuild';
import { startNode } from 'slotmesh';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import app from '../../examples/word-count/app.ts';
import { inProject, secret, workplace } from '../cli/rig.ts';

const { folder, write } = workplace();
const run = (program: string, args: string[], cwd = folder) =>
  promisify(execFile)(program, args, { cwd }).then(
    ({ stdout }) => stdout,
    (error) => Promise.reject(new Error(error.message + error.stdout)),
  );

beforeAll(async () => {
  const { files, dependencies } = JSON.parse(readFileSync(inProject('package.json'), 'utf8'));
  const [source, modules] = [join(folder, 'source'), join(folder, 'node_modules')];
  // From a copy without src/, or packing would build dist/ again under the other tests.
  for (const name of ['package.json', ...files]) cpSync(inProject(name), join(source, name), { recursive: true });
  const packed = await run('npm', ['pack', '--silent', '--offline', '--ignore-scripts'], source);
  mkdirSync(join(modules, 'slotmesh'), { recursive: true });
  await run('tar', ['-xzf', join(source, packed.trim()), '--strip-components=1'], join(modules, 'slotmesh'));
  for (const name of Object.keys(dependencies)) {
    mkdirSync(dirname(join(modules, name)), { recursive: true });
    symlinkSync(inProject(`node_modules/${name}`), join(modules, name));
  }
});

test('the bundle for browsers is under 15 kB gzipped, and imports nothing of Node.js', async () => {
  const entryPoints = [write('all.js', "export * from 'slotmesh/web';")];
  // For this platform, an import of one of Node's modules fails the build.
  const options = { platform: 'browser', format: 'esm', bundle: true, minify: true, write: false, metafile: true };
  const { outputFiles, metafile } = await build({ entryPoints, ...options });
  expect(Object.values(metafile.outputs)).toMatchObject([{ imports: [], exports: ['SlotmeshError', 'connect'] }]);
  expect(gzipSync(outputFiles[0].contents).length).toBeLessThan(15_000);
});

/** Compiles a page in a project with the types of the DOM alone. */
async function compile(page: string, skipLibCheck: boolean) {
  const target = { module: 'preserve', target: 'es2022', lib: ['es2022', 'dom'], types: [] };
  const compilerOptions = { ...target, strict: true, noEmit: true, preserveSymlinks: true, skipLibCheck };
  write('tsconfig.json', JSON.stringify({ compilerOptions, files: [write('page.ts', page)] }));
  const files = await run(inProject('node_modules/.bin/tsc'), ['--listFiles']);
  expect(files).toContain('slotmesh/dist/web/index.d.ts');
  expect(files).not.toContain('@types/node');
}

test('its types compile in a DOM project without @types/node', () =>
  compile(
    `import { connect } from 'slotmesh/web';
    const web = await connect(location.origin, { token: 'a token', WebSocket });
    await web.send('add', { by: 1 }, { signal: AbortSignal.timeout(1) });
    // @ts-expect-error
    web.state === 'asleep';`,
    false,
  ));

test("so do an app's, with skipLibCheck", () => {
  write(
    'app.ts',
    "import { event } from 'slotmesh'; export const Add = event<{ by: number }>('add').returns<number>();",
  );
  return compile(
    `import { connect } from 'slotmesh/web';
    import type * as app from './app.ts';
    const web = await connect<typeof app>(location.origin, { token: 'a token' });
    const sum: number = await web.request('add', { by: 1 });
    // @ts-expect-error
    await web.send('add', { by: 'one' });`,
    true,
  );
});

test('every entry can be required', async () => {
  const { exports } = JSON.parse(readFileSync(inProject('package.json'), 'utf8'));
  const lines = Object.keys(exports).map((entry) => `require('slotmesh${entry.slice(1)}');`);
  write('all.cjs', `${lines.join('\n')} console.log(typeof require('slotmesh').startNode);`);
  expect(await run(process.execPath, ['all.cjs'])).toBe('function\n');
});

test('a client runs from a bundle of either format with no externals, and a node says what to mark', async () => {
  const node = await startNode({ app, listen: '127.0.0.1:0', durability: 'memory', secret });
  onTestFinished(node.close);
  const program = write(
    'program.js',
    `import { connect, startNode } from 'slotmesh';
    connect([process.argv[2]], { secret: '${secret}' }).then(async (client) => {
      console.log(await client.request(await client.event('count'), { word: 'ferry' }));
      await client.close();
      await startNode().catch(({ message }) => console.log(message));
    });`,
  );
  // Where no package can be found.
  const away = mkdtempSync(join(tmpdir(), 'slotmesh-bundle-'));
  onTestFinished(() => rmSync(away, { recursive: true }));
  for (const [format, name] of Object.entries({ cjs: 'bundle.cjs', esm: 'bundle.mjs' })) {
    const options = { platform: 'node', format, bundle: true, outfile: join(away, name) };
    expect((await build({ entryPoints: [program], ...options })).warnings).toEqual([]);
    expect(await run(process.execPath, [name, node.address], away)).toMatch(/^0\nstartNode .*--external:slotmesh/);
  }
});
