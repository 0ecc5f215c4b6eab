// The web client's contract in each runtime, side by side, against one cluster of real nodes.
import { spawn } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { chromium } from 'playwright-core';
import { connect } from 'slotmesh/web';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { WebSocket } from 'ws';
import { inProject } from '../cli/rig.ts';
import { until } from '../cluster/harness/until.ts';
import { programOrSkip } from '../gateway/rig.ts';
import { briefRunFlags } from '../v8-flags.ts';
import { cases } from './contract.ts';
import { Stage } from './stage.ts';

const allPassed = Object.fromEntries(Object.keys(cases).map((name) => [name, 'passed']));
/** Shorter than a call's default timeout, so that a timer of that length which `close` had left behind would show. */
const exitMs = 8000;

const stage = new Stage();
beforeAll(() => stage.start());
afterAll(() => stage.cluster.close());

/** Where a runtime's packages for this platform keep it, until an install script has put it on PATH. */
function foldersOf(scope: string, within = ''): string[] {
  const folder = inProject(`node_modules/${scope}`);
  return existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name, within)) : [];
}

const commands = {
  node: () => [process.execPath, ...briefRunFlags, '--experimental-websocket', '--no-warnings'],
  bun: (context) => [programOrSkip('bun', context, foldersOf('@oven', 'bin')), '--no-install'],
  deno: (context) => [
    programOrSkip('deno', context, foldersOf('@deno')),
    'run',
    '--cached-only',
    '--allow-net=127.0.0.1',
  ],
};

test.concurrent.for(Object.keys(commands))(
  'the contract holds in %s, which then exits by itself',
  async (name, context) => {
    const [program, ...flags] = commands[name](context);
    // With no variable of the user's, such as a proxy, and no call home.
    const env = { HOME: stage.project, NO_COLOR: '1', DENO_NO_UPDATE_CHECK: '1', DO_NOT_TRACK: '1' };
    const options = { cwd: stage.project, env, stdio: ['ignore', 'pipe', 'inherit'] };
    const child = spawn(program, [...flags, 'main.js', stage.site, name], options);
    context.onTestFinished(() => void child.kill('SIGKILL'));
    const { value: report = 'null' } = await createInterface(child.stdout)[Symbol.asyncIterator]().next();
    expect(JSON.parse(report)).toEqual(allPassed);
    expect(await until(`${name} to exit`, () => child.exitCode ?? child.signalCode ?? undefined, exitMs)).toBe(0);
  },
);

test.concurrent('the contract holds in chromium', async (context) => {
  const browser = await chromium.launch({
    executablePath: programOrSkip('chromium', context),
    args: ['--disable-gpu'],
  });
  context.onTestFinished(() => browser.close());
  const page = await browser.newPage();
  const uncaught = [];
  page.on('pageerror', (error) => uncaught.push(error));
  await page.goto(stage.site);
  expect([await page.evaluate("visitor.visit(location.origin, 'chromium')"), uncaught]).toEqual([allPassed, []]);
});

test("SIGTERM of a page's node fails none of its calls, and its subscription goes on", async () => {
  const { cluster, urls } = stage;
  const room = await cluster.keyOn(cluster.node('a'), 'stopping');
  const dialled = [];
  class FirstToA extends WebSocket {
    constructor(url: string) {
      super(dialled.push(url) === 1 ? `${urls.a}/connect` : url);
    }
  }
  const token = await stage.grant({ subject: 'stopping', keyPrefix: room });
  const web = await connect([urls.a, urls.b], { token, WebSocket: FirstToA });
  cluster.onClose(() => web.close({ timeoutMs: 0 }));
  const lines = web.subscribe('lines', { key: room });
  let said = 0;
  const sayTen = async () => {
    const values = Array.from({ length: 10 }, () => ++said);
    expect(await Promise.all(values.map((value) => web.request('say', { room, value })))).toEqual(values);
    for (const value of values) expect((await lines.next()).value.value).toBe(value);
  };
  await sayTen();
  const ending = cluster.node('a').terminate();
  while (cluster.node('a').isRunning) await sayTen();
  await sayTen();
  expect([await ending, dialled.length > 1]).toEqual([0, true]);
});

test('after all that, no log at debug level holds a token, good or bad', () => {
  const logs = stage.cluster.nodes.map(({ log }) => log).join('');
  expect(logs).toContain('serving HTTP');
  expect(stage.tokens.length).toBeGreaterThan(0);
  // An altered token has the good one's end, which is its signature.
  expect(stage.tokens.filter((token) => logs.includes(token.slice(-20)))).toEqual([]);
});
