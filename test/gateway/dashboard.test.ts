import { execFile } from 'node:child_process';
import { createHmac } from 'node:crypto';
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { promisify } from 'node:util';
import { chromium } from 'playwright-core';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { dashboardLink, makePass, passLifeMs } from '../../src/wire/pass.ts';
import { newToken } from '../../src/wire/token.ts';
import { commandFile } from '../cluster/harness/node-process.ts';
import { counter } from './app.ts';
import { logIn, programOrSkip, secret, startGateway } from './rig.ts';

const markup = '<img src=x onerror="document.title=1"><b id=planted>';

let started: Promise<unknown[]> | undefined;
afterAll(async () => {
  const [browser, gateway] = (await started) ?? [];
  await Promise.all([browser?.close(), gateway?.node.close()]);
});

async function openBrowser(context) {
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
  const card = (name) => page.getByRole('region', { name, exact: true });
  return { ...gateway, session, page, card, problems };
}

async function openDashboard(context) {
  const opened = await openBrowser(context);
  await opened.page.goto(opened.node.http.dashboardLink());
  await showsData(opened.page);
  return opened;
}

const showsData = (page) => page.getByRole('region', { name: 'Units' }).getByText('notebook').waitFor();
const asksForLink = (page) => page.getByText('slotmesh dashboard', { exact: true }).waitFor();
const passShape = /[0-9a-f]{16}\.\d+\.[\w-]{22}/;

/** Another server on the node's host, which notes all that the browser tells it. */
async function startNeighbour(
  serve = (_, response) => response.setHeader('content-type', 'text/html').end('<p>hello'),
) {
  const heard = [];
  const server = createServer((incoming, response) => {
    heard.push({ url: incoming.url, ...incoming.headers });
    serve(incoming, response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, heard };
}

test("the link opens the dashboard, also after a reload and in a second tab, and its pass leaves the tab's history", async (context) => {
  const { page, session, caller, problems } = await openDashboard(context);
  await page.getByText('Healthy', { exact: true }).waitFor();
  const { entries } = await (await session.newCDPSession(page)).send('Page.getNavigationHistory');
  expect(entries.map(({ url }) => url)).toEqual(['about:blank', `${caller.url}/`]);
  await page.reload();
  await showsData(page);
  const second = await session.newPage();
  await second.goto(caller.url);
  await showsData(second);
  expect(problems).toEqual([]);
});

test('a server on another port of the same host is sent no credential', async (context) => {
  const { page, session } = await openDashboard(context);
  const neighbour = await startNeighbour();
  await page.evaluate((url) => location.assign(url), neighbour.url);
  await page.getByText('hello').waitFor();
  expect(JSON.stringify(neighbour.heard), 'only its own origin sees the credential').not.toMatch(passShape);
  expect([await session.cookies(), await page.evaluate(() => localStorage.length)]).toEqual([[], 0]);
});

test('without a session the page says how to get a link, and a link that is pasted over it opens every tab', async (context) => {
  const { page, session, node, caller, problems } = await openBrowser(context);
  const second = await session.newPage();
  await Promise.all([page.goto(caller.url), second.goto(caller.url)]);
  await Promise.all([asksForLink(page), asksForLink(second)]);
  const foreign = dashboardLink(caller.url, newToken('the secret of some other cluster than this'));
  await page.goto(foreign);
  await page.getByText('is of another cluster').waitFor();
  await page.goto(node.http.dashboardLink());
  await Promise.all([showsData(page), showsData(second)]);

  await page.goto(foreign);
  await page.waitForURL(`${caller.url}/`);
  await page.reload();
  await showsData(page);
  expect(problems).toEqual([]);
});

test('a page whose token is revoked shows no data', async (context) => {
  const { page, node, caller } = await openBrowser(context);
  const token = newToken(secret);
  await page.goto(dashboardLink(caller.url, token));
  await showsData(page);
  const revoke = [commandFile, 'token', '--revoke', token.id, '--cluster', node.address];
  await promisify(execFile)(process.execPath, revoke, { env: { ...process.env, SLOTMESH_SECRET: secret } });
  await asksForLink(page);
  expect(await page.locator('body').innerText()).not.toMatch(/notebook|keeper|epoch/);
  await page.reload();
  await asksForLink(page);
});

test('it works under a path of a reverse proxy, which sees a pass in no URL and no Referer', async (context) => {
  const { page, caller } = await openBrowser(context);
  const proxy = await startNeighbour((incoming, response) => {
    const { url, method, headers } = incoming;
    const path = /^\/(?:mesh|other)(\/.*)/.exec(url)?.[1];
    if (!path) return response.writeHead(404).end();
    const forwarded = request(caller.url + path, { method, headers, agent: false }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(forwarded.on('error', () => response.destroy()));
  });
  await page.goto(dashboardLink(`${proxy.url}/mesh/`, newToken(secret)));
  await showsData(page);
  expect(page.url()).toBe(`${proxy.url}/mesh/`);
  expect(proxy.heard.filter(({ url, referer }) => passShape.test(url) || referer || !url.startsWith('/mesh/'))).toEqual(
    [],
  );
  // Another path may be another cluster.
  await page.goto(`${proxy.url}/other/`);
  await asksForLink(page);
});

test('markup in keys, state, errors and names of feeds is shown as text', async (context) => {
  const { page, caller, card, problems } = await openDashboard(context);
  await caller.post('note', { key: markup, text: `${markup} in state` });
  await caller.post('fail', { key: markup, why: `${markup} in an error` });
  for (const ms of [4000, 0, 0]) await caller.post('slow', { key: `${markup}!`, ms }, { prefer: 'respond-async' });
  await caller.post(`add?feed=${encodeURIComponent(markup)}`, { key: 'k' }, { 'content-type': 'application/x-ndjson' });
  await card('Backlogs').getByText(`${markup}!`).waitFor();
  await card('Feeds').getByText(markup).waitFor();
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

test('a page on another port of the same host cannot read, write, frame or load anything', async (context) => {
  const { session, node, caller } = await openDashboard(context);
  const neighbour = await startNeighbour();
  const page = await session.newPage();
  await page.goto(neighbour.url);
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
  expect(page.frames().map((frame) => frame.url())).not.toContain(`${caller.url}/`);
  expect(await node.client.get(counter, 'neighbour')).toBeUndefined();
});

test('each pass serves its one purpose until it expires, and the cookies of 0.1.0 serve none', async () => {
  const { node, caller } = await startGateway();
  onTestFinished(() => node.close());
  const token = newToken(secret);
  const statusOf = async (headers) => (await fetch(`${caller.url}/status`, { headers })).status;
  const trade = async (pass) => (await logIn(`${caller.url}/#pass=${pass}`)).status;
  const aged = (use, leftMs) => makePass(token, use, Date.now() - passLifeMs[use] + leftMs);

  const session = await logIn(dashboardLink(caller.url, token));
  expect(Number(session.pass.split('.')[1]) - Date.now() / 1000).toBeCloseTo(12 * 3600, -2);
  expect(await session.statusOf('status')).toBe(200);
  for (const call of [['events/add', 'POST'], ['status', 'POST'], ['topics/notes'], ['metrics']]) {
    expect(await session.statusOf(...call), `a session only reads what the page shows, not ${call}`).toBe(403);
  }
  const [link, oldLink] = [aged('link', 60_000), aged('link', -2000)];
  expect(await Promise.all([link, oldLink, session.pass, ''].map(trade))).toEqual([200, 401, 401, 401]);

  const until = session.pass.split('.')[1];
  const seal = createHmac('sha256', token.key).update(`slotmesh cookie ${until}`).digest().toString('base64url', 0, 16);
  const cookie = `${token.id}.${until}.${seal}`;
  const refused = [
    ...[aged('session', -2000), link, cookie].map((pass) => ({ 'slotmesh-pass': pass })),
    ...[cookie, session.pass].map((pass) => ({ cookie: `slotmesh-${new URL(caller.url).port}=${pass}` })),
    ...[link, session.pass].map((pass) => ({ authorization: `Bearer ${pass}` })),
  ];
  for (const headers of refused) expect(await statusOf(headers), JSON.stringify(headers)).toBe(401);
});
