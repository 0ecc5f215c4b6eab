import { once } from 'node:events';
import { createServer } from 'node:http';
import { chromium } from 'playwright-core';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { counter } from './app.ts';
import { programOrSkip, startGateway } from './rig.ts';

const markup = '<img src=x onerror="document.title=1"><b id=planted>';

let started: Promise<unknown[]> | undefined;
afterAll(async () => {
  const [browser, gateway] = (await started) ?? [];
  await Promise.all([browser?.close(), gateway?.node.close()]);
});

async function openDashboard(context) {
  const executablePath = programOrSkip('chromium', context);
  started ??= Promise.all([chromium.launch({ executablePath, args: ['--disable-gpu'] }), startGateway()]);
  const [browser, gateway] = await started;
  const session = await browser.newContext();
  onTestFinished(() => session.close());
  const page = await session.newPage();
  const problems = [];
  page.on('pageerror', (error) => problems.push(error.message));
  page.on('console', (line) => /Security Policy|Trusted/.test(line.text()) && problems.push(line.text()));
  page.on('request', (request) => request.url().startsWith(gateway.caller.url) || problems.push(request.url()));
  await page.goto(gateway.node.http.dashboardLink());
  const card = (name) => page.getByRole('region', { name, exact: true });
  return { ...gateway, session, page, card, problems };
}

test('the link opens the dashboard, and leaves no credential in the address bar or within reach of scripts', async (context) => {
  const { page, session, caller, card, problems } = await openDashboard(context);
  await page.getByText('Healthy', { exact: true }).waitFor();
  await card('Units').getByText('notebook').waitFor();
  expect(page.url()).toBe(`${caller.url}/`);
  expect(await session.cookies()).toMatchObject([{ httpOnly: true, sameSite: 'Strict' }]);
  expect(problems).toEqual([]);
});

test('markup in keys, state and errors is shown as text', async (context) => {
  const { page, caller, card, problems } = await openDashboard(context);
  await caller.post('note', { key: markup, text: `${markup} in state` });
  await caller.post('fail', { key: markup, why: `${markup} in an error` });
  for (const ms of [4000, 0, 0]) await caller.post('slow', { key: `${markup}!`, ms }, { prefer: 'respond-async' });
  await card('Backlogs').getByText(`${markup}!`).waitFor();
  await card('Dead letters').getByText(`${markup} in an error`).waitFor();
  await card('Dead letters').getByRole('button', { name: markup }).click();
  await card('State of a key').getByText('<b id=planted> in state').waitFor();
  expect(await page.locator('#planted, main img').count()).toBe(0);
  expect([await page.title(), problems]).toEqual(['Slotmesh', []]);
});

test('a node that joins appears in the table, the slot map, the directory and the history', async (context) => {
  const { page, node, card } = await openDashboard(context);
  await card('Slots').waitFor();
  const joined = await startGateway({ id: 'newcomer', join: node.address });
  onTestFinished(() => joined.node.close());
  await card('Nodes')
    .getByRole('row', { name: /newcomer.* up 1 32 32 64/ })
    .waitFor();
  await card('Directory').getByText('newcomer').waitFor();
  await card('Membership history').getByText('newcomer joined').waitFor();
  const paintedShare = () =>
    page.evaluate(() => {
      const canvas = document.querySelector('canvas.slots');
      const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
      const painted = new Uint32Array(data.buffer).filter((pixel) => pixel !== 0);
      return painted.filter((pixel) => pixel === painted[0]).length / painted.length;
    });
  await expect.poll(paintedShare, { timeout: 20_000, interval: 300 }).toBe(0.5);
});

test('a page on another port of the same host can do nothing with the cookie', async (context) => {
  const { session, node, caller } = await openDashboard(context);
  const neighbour = createServer((_, response) => response.setHeader('content-type', 'text/html').end('<p>hello'));
  await once(neighbour.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void neighbour.close());
  const page = await session.newPage();
  const statuses = [];
  page.on('response', (response) => response.url().startsWith(caller.url) && statuses.push(response.status()));
  await page.goto(`http://127.0.0.1:${neighbour.address().port}/`);
  const outcomes = await page.evaluate(async (url) => {
    const load = (tag, path) =>
      new Promise((resolve) => {
        const handlers = { onload: () => resolve('loaded'), onerror: () => resolve('failed') };
        document.body.append(Object.assign(document.createElement(tag), { src: url + path, ...handlers }));
      });
    const post = { method: 'POST', mode: 'no-cors', credentials: 'include', body: '{"key":"neighbour"}' };
    await fetch(`${url}/events/add`, post).catch(() => {});
    await load('iframe', '/');
    const read = await fetch(`${url}/status`, { credentials: 'include' }).then(
      () => 'read',
      () => 'failed',
    );
    return [read, await load('script', '/dashboard/files/main.js')];
  }, caller.url);
  expect(outcomes).toEqual(['failed', 'failed']);
  expect(new Set(statuses)).toEqual(new Set([403]));
  expect(await node.client.get(counter, 'neighbour')).toBeUndefined();
});
