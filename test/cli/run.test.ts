import { mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { until } from '../cluster/harness/until.ts';
import { childrenOf, gone, inProject, shop, wordCount, workplace } from './rig.ts';

const { folder, start, slotmesh, write } = workplace();
const small = ['--nodes', 1, '--slots', 16];
const order = (user, item, qty = 1) => `${JSON.stringify({ user, item, qty })}\n`;

function temporaryFolder(name) {
  mkdirSync(join(folder, name));
  return { TMPDIR: join(folder, name) };
}

test('three nodes count words exactly, sorted by key, tell how the work was spread, and leave nothing', async () => {
  const words = Array.from({ length: 6000 }, (_, n) => String.fromCharCode(97 + (n % 26), 97 + ((n * n) % 23)));
  write('words.txt', words.map((word, n) => word + (n % 7 ? ' ' : '\n')).join(''));
  const env = temporaryFolder('clean');
  const args = ['run', wordCount, 'words.txt', '--event', 'line', '--dump', 'tally'];
  const { status, rows, stderr } = await slotmesh(args, { env });
  const count = (key) => words.filter((word) => word === key).length;
  expect(rows).toEqual([...new Set(words)].sort().map((key) => ({ key, state: { n: count(key) } })));
  expect(stderr.match(/^ {2}node-\d: [1-9][\d,]* events \(\d+%\), 1,36[56] slots$/gm)).toHaveLength(3);
  expect([status, readdirSync(env.TMPDIR)]).toEqual([0, []]);
});

test('the access log example sums by path, and names a line that is cut short', async () => {
  const sample = inProject('examples/access-log/sample.log');
  write('cut.log', `\n${readFileSync(sample, 'utf8').slice(0, 90)}\n`);
  const app = inProject('examples/access-log/app.ts');
  const args = ['run', app, sample, 'cut.log', '--event', 'line', '--dump', 'paths', ...small];
  const { status, rows, stderr } = await slotmesh(args);
  expect(rows.map(({ key, state }) => [key, state.hits, state.bytes])).toEqual([
    ['/', 2, 10_240],
    ['/robots.txt', 1, 196],
    ['/style.css', 2, 860],
    ['/tickets', 1, 74],
    ['/timetable', 2, 4710],
  ]);
  expect(stderr).toMatch(/^cut\.log line 2: .*"parse".*cut short/m);
  expect(status).toBe(1);
});

test('publications come once and in order, whatever bad records and careless handlers lie between', async () => {
  const careless = ['throw', 'exit', 'print', 'reject', 'late', 'timer', 'gone.file'].map((item) => order('bob', item));
  const bad = ['{"user":\n', order('bob', 'pen', 'two'), order('k'.repeat(2000), 'pen')];
  write('orders.ndjson', [...careless, ...bad, order('ann', 'pen').repeat(3000)].join(''));
  const { status, rows, stderr } = await slotmesh(['run', shop, 'orders.ndjson', '--event', 'order', ...small]);
  const totals = (key, length) => Array.from({ length }, (_, n) => ({ topic: 'totals', key, value: n + 1 }));
  expect(rows.filter(({ key }) => key === 'ann')).toEqual(totals('ann', 3000));
  expect(rows.filter(({ key }) => key !== 'ann')).toEqual(totals('bob', 5));
  for (const pattern of [
    /^orders\.ndjson line 1: .*"basket".*out of stock/m,
    /^orders\.ndjson line 2: .*may not call process\.exit/m,
    /^orders\.ndjson line 8: .*JSON/m,
    /^orders\.ndjson line 9: .*qty/m,
    /^orders\.ndjson line 10: .*1024 bytes/m,
    /a handler printed this/,
    /rejection unhandled: nobody awaits this/,
    /exception uncaught: an app may not call/,
    /^3,010 records read, 5 rejected/m,
    /^1 timer pending/m,
    /^3 dead letters:(\n.*)*gone\.file is missing/m,
  ]) {
    expect(stderr).toMatch(pattern);
  }
  expect(stderr).not.toMatch(/starting it again/);
  expect(status).toBe(1);
});

test.each([
  ['Ctrl-C', (child) => process.kill(-child.pid, 'SIGINT'), 130],
  ['kill -9', (child) => child.kill('SIGKILL'), null],
  ['a reader that leaves', (child) => child.stdout.destroy() && child.stdin.write(order('ann', 'pen')), 0],
])('%s leaves no process or temporary folder', async (name, interrupt, status) => {
  const env = temporaryFolder(name);
  const args = ['run', shop, '-', '--format', 'ndjson', '--event', 'order', '--nodes', 2, '--slots', 16];
  const run = start(args, env);
  run.child.stdin.write(order('ann', 'pen'));
  await run.says(/"value":1/);
  const children = childrenOf(run.child.pid!);
  expect([children.length, readdirSync(env.TMPDIR).length]).toEqual([3, 1]);
  interrupt(run.child);
  expect(await run.done).toMatchObject({ status, stderr: '' });
  await gone(children);
  await until('the folder to go', () => readdirSync(env.TMPDIR).length === 0);
});

test.each([
  [[wordCount, 'none.txt', '--event', 'line'], 1, /none\.txt: no such file/],
  [[wordCount, '-', '--event', 'lines'], 1, /unknown event "lines": the app has line, word, count/],
  [[wordCount, '-', '--event', 'line', '--dump', 'split'], 1, /"split" has no state/],
  [['none.ts', '-', '--event', 'line'], 1, /cannot load none\.ts: no such file/],
  [[wordCount, '-'], 2, /--event/],
  [[wordCount, '-', '--event', 'line', '--nodes', '0'], 2, /--nodes/],
  [[wordCount, '-', '--event', 'line', '--min-copies', '3'], 2, /--min-copies must be/],
])('mistake %# gets one line', async (args, status, pattern) => {
  const result = await slotmesh(['run', ...args]);
  expect(result).toMatchObject({ status, stdout: '', stderr: expect.stringMatching(/^slotmesh: .*\n$/) });
  expect(result.stderr).toMatch(pattern);
});
