import { spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, renameSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { RawPage } from '../gateway/raw-page.ts';
import { logIn } from '../gateway/rig.ts';
import { freeAddress, inProject, workplace } from './rig.ts';

const { folder, start, slotmesh, write } = workplace();

/** What the command says of an app when asked for an event that it lacks, which starts no node. */
const verdict = async (file) => (await slotmesh(['run', file, '-', '--event', 'none'])).stderr;
const appNamed = (name) => `defineApp({ units: [unit('u').on(event(${name}), () => {})] })`;
const imports = "import { defineApp, event, unit } from 'slotmesh';\n";

write('common/package.json', '{ "type": "commonjs" }');
write('common/node_modules/slotmesh/index.js', 'throw new Error("the other copy was loaded");');
write('common/node_modules/plain/index.js', 'exports.name = require("node:path").basename(__dirname);');
write('common/node_modules/units/package.json', '{ "peerDependencies": { "slotmesh": "*" } }');
write('common/node_modules/units/index.js', 'exports.name = typeof require("slotmesh").unit;');
write('common/parts/name.txt', 'beside');
write(
  'common/parts/name.ts',
  "import { readFileSync } from 'node:fs';\n" +
    "export const name: string = readFileSync(new URL('name.txt', import.meta.url), 'utf8');",
);

test.each([
  ['bare.mjs', `${imports}export default ${appNamed('await "awaited"')};`, 'awaited'],
  ['common/module.js', `${imports}import { name } from 'plain'; export default ${appNamed('name')};`, 'plain'],
  ['common/library.ts', `${imports}import { name } from 'units'; export default ${appNamed('name')};`, 'function'],
  ['common/data.ts', `${imports}import { name } from './parts/name.js'; export default ${appNamed('name')};`, 'beside'],
  [
    'entry.mjs',
    `${imports}import { runSink } from 'slotmesh/connectors'; export default ${appNamed('runSink.name')};`,
    'runSink',
  ],
  [
    'common/old.js',
    `const { defineApp, event, unit } = require('slotmesh'); module.exports = ${appNamed('require("plain").name')};`,
    'plain',
  ],
])('%s loads with the running copy of slotmesh', async (file, text, name) => {
  write(file, text);
  expect(await verdict(file)).toBe(`slotmesh: unknown event "none": the app has ${name}\n`);
});

test.each([
  ['syntax.ts', '\nconst a = ;', /syntax\.ts line 2: Unexpected ";"/],
  ['throws.ts', 'type A = 1;\n\nthrow new Error("no\\ndatabase");', /throws\.ts line 3: no database/],
  ['lacks.ts', "import 'left-out';", /"left-out"; install it/],
  ['misspelt.ts', "import { unti } from 'slotmesh'; unti();", /'slotmesh' does not provide an export named 'unti'/],
  ['mistyped.ts', "import { tset } from 'slotmesh/testing'; tset();", /'slotmesh\/testing' does not provide/],
  ['empty.js', '', /default export is not an app/],
  ['exits.js', 'process.exit(0);', /may not call process\.exit/],
])('%s gets one line with the file and the cause', async (file, text, pattern) => {
  write(file, text);
  const said = await verdict(file);
  expect(said).toMatch(new RegExp(`^slotmesh: cannot load ${file}: .*\n$`));
  expect(said).toMatch(pattern);
});

const tool = (name, cwd, ...args) =>
  spawnSync(inProject(`node_modules/.bin/${name}`), args, { cwd: join(folder, cwd), encoding: 'utf8' });
const passedOne = { status: 0, stdout: expect.stringMatching(/ pass 1\n/) };

test('what init writes runs, type-checks and passes its test', async () => {
  expect((await slotmesh(['init', 'new app'])).status).toBe(0);
  // As `npm install` would.
  symlinkSync(inProject('node_modules/@types'), join(folder, 'new app/node_modules/@types'));
  write('new app/settings.ts', 'export const port = process.env.PORT;');
  expect(tool('tsc', 'new app')).toMatchObject({ status: 0, stdout: '' });
  expect(tool('tsx', 'new app', '--test', 'app.test.ts')).toMatchObject(passedOne);
  const args = ['run', 'new app/app.ts', 'new app/sample.txt', '--event', 'line', '--dump', 'tally', '--nodes', 1];
  expect((await slotmesh(args)).rows).toContainEqual({ key: 'the', state: { n: 6 } });
});

test('init adds to a CommonJS project, and overwrites nothing', async () => {
  const theirs = [write('old/package.json', '{}'), write('old/app.ts', '{}')];
  expect((await slotmesh(['init', 'old'])).stderr).toContain('slotmesh run mesh/app.ts mesh/sample.txt');
  mkdirSync(join(folder, 'old/node_modules'));
  symlinkSync(inProject(''), join(folder, 'old/node_modules/slotmesh'));
  expect(tool('tsx', 'old', '--test', 'mesh/app.test.ts')).toMatchObject(passedOne);

  theirs.push(write('old/mesh/app.ts', '{}'), write('loose/app.ts', '{}'));
  for (const name of ['old', 'loose'])
    expect(await slotmesh(['init', name])).toMatchObject({ status: 1, stderr: expect.stringMatching(/app\.ts/) });
  for (const file of theirs) expect(readFileSync(file, 'utf8')).toBe('{}');
});

test('dev takes a saved import and keeps the state, and runs on when a save does not load', async () => {
  write('dev/step.ts', 'export const step = 1;');
  write(
    'dev/app.ts',
    `${imports}import { step } from './step.ts';
    const sum = unit('sum', { state: () => 0 }).on(event('add', { key: 'k' }), (_, ctx) => ctx.reply(ctx.state += step));
    export default defineApp({ units: [sum] });`,
  );
  const address = await freeAddress();
  const http = [
    '--http',
    '127.0.0.1:0',
    '--http-origin',
    'http://LOCALHOST:3000/',
    '--http-origin',
    'https://a.example',
  ];
  const dev = start(['dev', 'dev/app.ts', '--listen', address, ...http, '--slots', 16]);
  const add = async () => (await slotmesh(['request', 'add', '{"k":1}', '--cluster', address])).rows[0];
  await dev.says(/is running/);
  expect(await add()).toBe(1);
  const link = (await slotmesh(['dashboard', '--cluster', address])).stdout.trim();
  await dev.says(new RegExp(`dashboard: ${new URL(link).origin}/#pass=`));
  expect((await logIn(link)).status).toBe(200);
  const refusalOf = async (origin: string) => (await new RawPage(link, { origin }).hello('no token').bye).code;
  const refusals = await Promise.all(
    ['http://localhost:3000', 'https://a.example', 'https://b.example'].map(refusalOf),
  );
  expect(refusals).toEqual(['UNAUTHORIZED', 'UNAUTHORIZED', 'FORBIDDEN']);

  renameSync(write('dev/step.tmp', 'export const step = 10;'), join(folder, 'dev/step.ts'));
  await dev.says(/reloaded/);
  expect(await add()).toBe(11);

  write('dev/step.ts', 'export const step = ;');
  await dev.says(/step\.ts line 1: Unexpected.*the old code runs on/);
  write('dev/step.ts', 'export const step = 5; throw new Error("not yet");');
  await dev.says(/not yet; the old code runs on/);
  expect(await add()).toBe(21);

  write('dev/step.ts', 'export const step = 1;');
  const source = readFileSync(join(folder, 'dev/app.ts'), 'utf8');
  const saveWith = (start: string) => write('dev/app.ts', source.replace("unit('sum', {", start));
  saveWith("unit('total', {");
  await dev.says(/unit "sum" is gone, but it has states.*the old code runs on/);
  saveWith("unit('total', { former: 'sum',");
  await dev.says(/did you mean "formerly"\?; the old code runs on/);
  saveWith("unit('total', { formerly: 'sum',");
  await dev.says(/did you mean.*reloaded/s);
  expect(await add()).toBe(22);

  process.kill(-dev.child.pid!, 'SIGINT');
  expect((await dev.done).status).toBe(0);
});
