// The examples as their commands run them: real processes, on the built package.

import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { briefRunFlags } from '../v8-flags.ts';
import { env, jiti, serve } from './rig.ts';

const output = async (...args) =>
  (await promisify(execFile)(process.execPath, [...briefRunFlags, ...args], { env })).stdout;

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
