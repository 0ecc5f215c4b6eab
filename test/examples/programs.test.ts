// The examples as their commands run them: real processes, on the built package.

import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { briefRunFlags } from '../cluster/harness/node-process.ts';

const env = { ...process.env, PORT: '0', SLOTMESH_SECRET: 'the secret of the examples, in their tests' };
const jiti = 'node_modules/jiti/lib/jiti-cli.mjs';

const output = async (...args) => (await promisify(execFile)(process.execPath, args, { env })).stdout;

/** Starts a server, and waits for it to print what matches. */
async function serve({ onTestFinished }, program, pattern) {
  const child = spawn(process.execPath, [...briefRunFlags, jiti, program], {
    env,
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  let printed = '';
  while (!pattern.test(printed)) printed += await once(child.stdout, 'data');
  return { child, found: pattern.exec(printed) };
}

test.concurrent('weather: run closes windows at the end of input, so time may jump back', async () => {
  const files = ['examples/weather/app.ts', 'examples/weather/sample.csv'];
  const lines = (await output('dist/cli/main.js', 'run', ...files, '--event', 'reading', '--nodes', '2')).trim();
  const days = lines.split('\n').map((line) => JSON.parse(line));
  expect(days.map(({ key, value }) => [key, ...Object.values(value)]).sort()).toEqual([
    ['HILL', '2026-02-01', 4, 29, 38.25, 0.3],
    ['HILL', '2026-02-02', 2, 27.5, 27.5, 0.05],
    ['PIER', '2026-02-01', 2, 39, 44.75, 0.3],
    ['PIER', '2026-02-02', 1, 40, 40, 0],
  ]);
});

test.concurrent('transfers: a repeated payment moves the money once', async () => {
  expect(await output(jiti, 'examples/transfers/main.ts')).toMatch(/insufficient.*ada \D+30.*bob \D+70/s);
});

test.concurrent('device alerts: the silent device is reported once the webhook is up', async () => {
  expect(await output(jiti, 'examples/device-alerts/main.ts')).toMatch(/200 for .*freezer/);
});

test.concurrent('quotas: the server answers through its embedded node, and stops on SIGTERM', async (context) => {
  const { child, found } = await serve(context, 'examples/quotas/main.ts', /http:\S+/);
  const response = await fetch(found[0], { headers: { 'X-Api-Key': 'ada' } });
  expect([await response.json(), response.headers.get('RateLimit-Remaining')]).toEqual([{ hello: 'world' }, '4']);
  child.kill();
  expect(await once(child, 'exit')).toEqual([0, null]);
});

test.concurrent("game room: the game and its open stream carry on when the room's node is killed", async (context) => {
  const { found } = await serve(context, 'examples/game-room/main.ts', /(http:\S+).*kill -9 (\d+)\n/);
  const [, url, pid] = found;
  const claim = async (player, cell) =>
    (await fetch(`${url}/rooms/lobby/claims`, { method: 'POST', body: JSON.stringify({ player, cell }) })).json();
  const stream = (await fetch(`${url}/rooms/lobby`)).body.pipeThrough(new TextDecoderStream());
  expect(await claim('ada', 1)).toEqual({ won: true });
  process.kill(Number(pid), 'SIGKILL');
  expect([await claim('bob', 1), await claim('bob', 2)]).toEqual([{ won: false }, { won: true }]);
  let seen = '';
  for await (const text of stream) {
    seen += text;
    if (seen.includes('"scores":[["ada",1],["bob",1]]')) break;
  }
  expect(seen).toContain('"owners":[["1","ada"],["2","bob"]]');
});
