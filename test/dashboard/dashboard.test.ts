// The tests share one page and one cluster, which the last of them destroy.
import { execFileSync, spawn } from 'node:child_process';
import { createHmac } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { afterAll, afterEach, beforeEach, expect, onTestFinished, test } from 'vitest';
import { layoutOf, versionOf } from '../../src/gateway/dashboard/layout.ts';
import { Keyring, noRevocations } from '../../src/wire/keyring.ts';
import { dashboardLink, makePass, newAdmin, passLifeMs, readPass } from '../../src/wire/pass.ts';
import { makeToken, newToken } from '../../src/wire/token.ts';
import { until } from '../cluster/harness/until.ts';
import { logIn, programOrSkip, startGateway } from '../gateway/rig.ts';
import { customer, Fail, Place, Slow, Use } from './app.ts';
import { Rig } from './rig.ts';

const markup = '<img src=x onerror="document.title=1"><b id=planted>';
const passShape = /[0-9a-f]{16}\.\d+\.[\w-]{22}/;

const rig = new Rig();
beforeEach((context) => rig.start(context));
afterEach(() => expect(rig.problems.splice(0)).toEqual([]));
afterAll(() => rig.close());

const showsData = (page = rig.page) => page.getByRole('region', { name: 'Units' }).getByText('customer').waitFor();
const asksForLink = (page = rig.page) => page.getByText('slotmesh dashboard', { exact: true }).waitFor();
const says = (text: string | RegExp) => rig.page.getByText(text).first().waitFor();
const button = (name: string) => rig.page.getByRole('main').getByRole('button', { name, exact: true });
const tile = (name: string) => rig.page.locator('.tiles div', { hasText: name });
const letters = async (filter = {}) => {
  const found = [];
  for await (const letter of rig.cluster.client.deadLetters(filter)) found.push(letter);
  return found;
};

/** Answers the open question by keyboard, and closes it once it has said `outcome` and `meanwhile` has ended. */
async function confirm(verb: string, outcome: string | RegExp, meanwhile = async () => {}) {
  const dialog = rig.page.getByRole('dialog');
  await rig.tabTo(dialog.getByRole('button', { name: verb, exact: true }));
  await rig.page.keyboard.press('Enter');
  await dialog.getByRole('status').getByText(outcome).waitFor();
  await meanwhile();
  await rig.page.keyboard.press('Escape');
  await dialog.waitFor({ state: 'detached' });
}

test('without a session the page says how to get a link; a link opens every tab, and leaves their history', async () => {
  const { page, browser, url, cluster } = rig;
  const second = await browser.newPage();
  onTestFinished(() => second.close());
  await Promise.all([page.goto(url), second.goto(url)]);
  await Promise.all([asksForLink(), asksForLink(second)]);
  const old = `${url}/#pass=${makePass(newToken(cluster.secret), 'link', Date.now() - passLifeMs.link - 2000)}`;
  await page.goto(old);
  await Promise.all([says('this link has expired'), asksForLink()]);
  await page.goto(dashboardLink(url, newToken(cluster.secret)));
  await Promise.all([showsData(), showsData(second), page.getByText('Healthy', { exact: true }).waitFor()]);

  await page.goto(dashboardLink(url, newToken('the secret of some other cluster than this')));
  await says(/The earlier session goes on.*is of another cluster/);
  await page.reload();
  await showsData();
  const { entries } = await (await browser.newCDPSession(page)).send('Page.getNavigationHistory');
  expect(new Set(entries.map((entry) => entry.url))).toEqual(new Set(['about:blank', `${url}/`]));
});

test('a page on another port of the same host gets no credential, and cannot read, write, frame or load anything', async () => {
  const { page, browser, url, cluster } = rig;
  const heard = [];
  const neighbour = createServer((incoming, response) => {
    heard.push({ url: incoming.url, ...incoming.headers });
    response.setHeader('content-type', 'text/html').end('<p>hello');
  });
  await once(neighbour.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void neighbour.close().closeAllConnections());
  await rig.open();
  await page.evaluate((to) => location.assign(to), `http://127.0.0.1:${neighbour.address().port}`);
  await says('hello');
  expect(JSON.stringify(heard)).not.toMatch(passShape);
  expect([await browser.cookies(), await page.evaluate(() => localStorage.length)]).toEqual([[], 0]);

  const outcomes = await page.evaluate(async (url) => {
    const load = (tag, path) =>
      new Promise((resolve) => {
        const handlers = { onload: () => resolve('loaded'), onerror: () => resolve('failed') };
        document.body.append(Object.assign(document.createElement(tag), { src: url + path, ...handlers }));
      });
    const post = { method: 'POST', mode: 'no-cors', credentials: 'include', body: '{"key":"neighbour","by":1}' };
    await fetch(`${url}/events/use`, post).catch(() => {});
    await load('iframe', '/');
    const read = await fetch(`${url}/status`, { credentials: 'include' }).then(
      () => 'read',
      () => 'failed',
    );
    return [read, await load('script', '/dashboard/files/main.js')];
  }, url);
  expect(outcomes).toEqual(['failed', 'failed']);
  expect(page.frames().map((frame) => frame.url())).not.toContain(`${url}/`);
  expect(await cluster.client.get(customer, 'neighbour')).toBeUndefined();
  rig.problems.splice(0, Infinity, ...rig.problems.filter((problem) => !problem.includes('frame-ancestors')));
});

test('each pass serves its one purpose until it expires, and the cookies of 0.1.0 serve none', async () => {
  const { url, cluster } = rig;
  const token = newToken(cluster.secret);
  const statusOf = async (headers) => (await fetch(`${url}/status`, { headers })).status;
  const trade = async (pass) => (await logIn(`${url}/#pass=${pass}`)).status;
  const aged = (use, leftMs) => makePass(token, use, Date.now() - passLifeMs[use] + leftMs);

  const session = await logIn(dashboardLink(url, token));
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
    ...[cookie, session.pass].map((pass) => ({ cookie: `slotmesh-${new URL(url).port}=${pass}` })),
    ...[link, session.pass].map((pass) => ({ authorization: `Bearer ${pass}` })),
  ];
  for (const headers of refused) expect(await statusOf(headers), JSON.stringify(headers)).toBe(401);
});

test('only a session from --admin changes anything, and no token can make one', async () => {
  const { url, cluster } = rig;
  const [token, admin] = [newToken(cluster.secret), newAdmin(cluster.secret, 'ada')];
  const [reader, adminSession] = await Promise.all([token, admin].map((it) => logIn(dashboardLink(url, it))));
  const authorization = `Bearer ${makeToken(cluster.secret)}`;
  for (const path of ['retry', 'drop', 'edit', 'cancel'].map((action) => `dashboard/admin/${action}`)) {
    const bearer = await fetch(`${url}/${path}`, { method: 'POST', headers: { authorization } });
    const statuses = await Promise.all([reader, adminSession].map((it) => it.statusOf(path, 'POST')));
    expect([bearer.status, ...statuses], path).toEqual([403, 403, 400]);
  }
  for (const path of ['events/use', 'cancel/checkout/k']) expect(await adminSession.statusOf(path, 'POST')).toBe(403);
  expect(Number(adminSession.pass.split('.')[1]) - Date.now() / 1000).toBeCloseTo(3600, -2);
  for (const claim of [
    { ...token, admin: 'ada' },
    { ...admin, admin: 'bob' },
  ]) {
    expect((await logIn(dashboardLink(url, claim))).status).toBe(401);
  }
  const keys = new Keyring([cluster.secret]);
  expect(readPass(keys, 'session', adminSession.pass, Date.now())).toEqual(admin);
  keys.replaceRevocations({ ...noRevocations, revoked: new Set([admin.label]) });
  expect(readPass(keys, 'session', adminSession.pass, Date.now())).toBeUndefined();
  const refused = await cluster.command('dashboard', '--admin', '--token', makeToken(cluster.secret));
  expect(refused).toMatchObject({ status: 2, stdout: '', stderr: expect.stringContaining('needs the secret') });
});

test('markup is shown as text, every view fits a phone, and the keyboard reaches what a pointer does', async () => {
  const { page, url, cluster } = rig;
  const long = `${markup} ${'wide'.repeat(40)}`;
  await cluster.client.send(Use, { key: markup, by: 1, note: `${long} in state` });
  await cluster.client.request(Fail, { key: markup, why: `${long} in an error` }).catch(() => {});
  await Promise.all([20_000, 0, 0].map((ms) => cluster.client.send(Slow, { key: markup, ms })));
  await cluster.client.sendAll(Use, [{ key: 'fed', by: 1 }], { feed: markup });
  const isSound = async () => {
    expect(await page.locator('#planted, main img').count()).toBe(0);
    expect([await page.title(), await rig.unreadable()]).toEqual(['Slotmesh', []]);
  };
  await page.goto(url);
  await rig.open();
  await rig.card('Feeds').getByText(markup).waitFor();
  await isSound();
  await rig.tabTo(page.locator('canvas.slots'));
  await page.keyboard.press('End');
  await page.keyboard.press('ArrowLeft');
  await says(/^slot 62: [abc]$/);
  await rig.tabTo(rig.card('Throughput').getByRole('figure'));
  await page.keyboard.press('End');
  await rig
    .card('Throughput')
    .locator('.u-value', { hasText: /^[\d.]+$/ })
    .first()
    .waitFor();

  await rig.tabTo(rig.card('Backlogs').getByRole('link', { name: markup }));
  await page.keyboard.press('Enter');
  await rig.card('State of a key').getByText('wide in state').waitFor();
  await page.getByRole('row', { name: /monthly report.* 0 0 1 \* \* Europe\/Berlin/ }).waitFor();
  await isSound();
  expect(await button('Edit').count(), 'a reader is offered no change').toBe(0);

  await rig.tabTo(page.getByRole('link', { name: 'Dead letters' }));
  await page.keyboard.press('Enter');
  await rig.tabTo(page.locator('summary', { hasText: `${long} in an error` }));
  await page.keyboard.press('Enter');
  await says(/at .*app\.ts:\d+/);
  await isSound();
  expect(await button('Retry').count()).toBe(0);
});

test('the newest dead letters are on top, and an administrator retries and drops them after a question', async () => {
  const { page, cluster } = rig;
  const fail = (count: number, why: string) =>
    Promise.allSettled(
      Array.from({ length: count }, (_, n) => cluster.client.request(Fail, { key: `${why}${n}`, why })),
    );
  const rows = rig.card('Dead letters').locator('tbody tr');
  const [link] = await Promise.all([cluster.command('dashboard', '--admin', '--as', 'Zoë'), fail(300, 'old')]);
  await page.goto(link.stdout.trim());
  await says('Zoë');
  await page.getByRole('link', { name: 'Dead letters' }).click();
  await says(/the newest 100 of 30\d/);
  await fail(5, 'new');
  await rows.nth(4).getByRole('link', { name: 'new' }).waitFor();
  expect((await rows.getByRole('link').allInnerTexts()).slice(0, 5).sort()).toEqual(
    [0, 1, 2, 3, 4].map((n) => `new${n}`),
  );

  const row = rows.filter({ has: page.getByRole('link', { name: 'new0' }) });
  const idOf = async () => (await letters({ key: 'new0' }))[0]?.id;
  const first = await idOf();
  await row.getByRole('button', { name: 'Drop' }).press('Enter');
  await says('lost for good');
  await page.keyboard.press('Enter');
  await row.getByRole('button', { name: 'Retry' }).press('Enter');
  await confirm('Retry', 'sent again');
  const second = await until('a new letter', async () => ![first, undefined].includes(await idOf()) && idOf());
  await row.getByText(`id ${second},`).waitFor({ state: 'attached' });
  await row.getByRole('button', { name: 'Drop' }).press('Enter');
  await confirm('Drop', 'dropped', () => row.waitFor({ state: 'detached' }));
  expect(await idOf()).toBeUndefined();
  await rig.card('Dead letters').and(page.locator(':focus')).waitFor();

  await page.getByLabel('Cause holds').fill('new');
  await page.keyboard.press('Enter');
  await button('Drop all 4').press('Enter');
  await fail(1, 'newer');
  await confirm('Drop', '4 dead letters dropped');
  expect(await letters({ match: 'new' }), 'one that came after the question stays').toMatchObject([{ key: 'newer0' }]);
  const logged = cluster.node('a').log.match(/Zoë asks.*?to \w+ the dead letter \S+/g);
  expect(logged).toEqual([expect.stringContaining(first), expect.stringContaining(second)]);
});

test("an edit keeps a state's types, and does not overwrite one that changed after it was shown", async () => {
  const { page, cluster } = rig;
  const key = 'edited "key"/..';
  await cluster.client.send(Use, { key, by: 1, note: 'kept' });
  await rig.open(`view=state&key=${encodeURIComponent(key)}`, newAdmin(cluster.secret, 'ada'));
  await page.getByRole('row', { name: 'customer renewal remind' }).waitFor();
  const edit = async (used: string) => {
    await button('Edit').press('Enter');
    const text = page.getByRole('textbox', { name: 'State' });
    await text.fill((await text.inputValue()).replace(/"used": \d+/, `"used": ${used}`));
  };
  await edit('50');
  await cluster.client.send(Use, { key, by: 1 });
  await rig.readAgain();
  await says('"used": 2');
  await confirm('Replace', 'Nothing was changed: the state has changed');
  await edit('5x');
  await confirm('Replace', /Nothing was changed: .*not valid JSON/);
  await edit('7654');
  await confirm('Replace', 'is replaced');
  await says('"used": 7654');
  expect(await cluster.client.get(customer, key)).toEqual({ used: 7654, notes: new Set(['kept']), since: new Date(0) });
  expect(cluster.node('a').log).toMatch(/ada failed to edit .*STATE_CHANGED.*\n.*ada asks .* edit the key .*edited/);
  expect(cluster.node('a').log).not.toMatch(/used\W+7654/);
});

test('a unit is browsed by an index, page by page, and a bad bound is told of', async () => {
  const { page, cluster } = rig;
  const card = rig.card('Keys');
  await cluster.client.sendAll(
    Use,
    Array.from({ length: 40 }, (_, n) => ({ key: `user-${n}`, by: 100 + n })),
  );
  await rig.open('view=state');
  await card.getByLabel('Index').press('ArrowDown');
  await card.getByLabel('Order').press('ArrowDown');
  await card.getByLabel('At least').fill('lots');
  await page.keyboard.press('Enter');
  await card.getByText('gte must be JSON').waitFor();
  await card.getByLabel('At least').fill('110');
  await card.getByLabel('At most').fill('138');
  await page.keyboard.press('Enter');
  await card.getByText('29 keys').waitFor();
  expect(await card.locator('.key').first().innerText()).toBe('user-38');
  await card.locator('.key').last().press('Enter');
  const state = rig.card('State of a key').getByText('"used": 114');
  expect((await state.boundingBox()).y, 'what is picked far down the list comes into view').toBeGreaterThan(0);
  await card.getByRole('link', { name: 'Next page' }).press('Enter');
  await card.getByRole('link', { name: 'user-10' }).press('Enter');
  await rig.card('State of a key').getByText('"used": 110').waitFor();
  expect(await card.locator('.key').allInnerTexts()).toEqual([13, 12, 11, 10].map((n) => `user-${n}`));
});

test("a long run's steps are followed page by page, to its undo once an administrator cancels it", async () => {
  const { page, cluster } = rig;
  const key = `run ${markup}`;
  const steps = rig.card('Steps of a run');
  await cluster.client.send(Place, { key, items: 120 });
  await rig.open('view=workflows', newAdmin(cluster.secret, 'ada'));
  await rig.card('Runs').getByRole('link', { name: key }).press('Enter');
  await steps.getByRole('row', { name: /^122 running .* wait approved$/ }).waitFor();
  await steps.getByRole('link', { name: 'First steps' }).press('Enter');
  await steps
    .getByRole('row', { name: /^1 failed / })
    .getByText(`${key} is out of stock`)
    .waitFor();
  expect([await page.locator('#planted').count(), await rig.unreadable()]).toEqual([0, []]);
  await steps.getByRole('link', { name: 'Latest steps' }).press('Enter');
  await button('Cancel').press('Enter');
  await confirm('Cancel the run', 'The run is cancelled');
  await steps.getByRole('row', { name: /^123 done .* undo remind$/ }).waitFor();
  await page.getByLabel('Status').selectOption('failed');
  await rig.card('Runs').getByText('cancelled').waitFor();
  expect(cluster.node('a').log).toMatch(/ada asks the dashboard to cancel the run/);
});

test('behind a path of an HTTPS proxy the page works, and shows no data once its session expires or its token is revoked', async (context) => {
  const { page, url, cluster } = rig;
  const [pem, config, port] = [
    join(cluster.folder, 'proxy.pem'),
    join(cluster.folder, 'proxy.cfg'),
    await cluster.freePort(),
  ];
  const key = '-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=proxy -keyout - -out -';
  writeFileSync(pem, execFileSync(programOrSkip('openssl', context), ['req', ...key.split(' ')], { stdio: 'pipe' }));
  const lines = [
    'listen mesh',
    'mode http',
    ...['connect', 'client', 'server'].map((kind) => `timeout ${kind} 1m`),
    `bind 127.0.0.1:${port} ssl crt ${pem}`,
    'log stdout format raw local0',
    'http-request capture req.hdr(referer) len 200',
    'option httplog',
    'http-request deny unless { path_beg /mesh/ /other/ }',
    'http-request replace-path ^/[a-z]+(/.*) \\1',
    `server a ${new URL(url).host}`,
  ];
  writeFileSync(config, `${lines.join('\n')}\n`);
  const proxy = spawn(programOrSkip('haproxy', context), ['-f', config], { stdio: ['ignore', 'pipe', 'ignore'] });
  onTestFinished(() => void proxy.kill('SIGKILL'));
  let log = '';
  proxy.stdout.on('data', (chunk) => (log += chunk));
  const front = `https://127.0.0.1:${port}`;
  await until('the proxy', () => page.request.get(`${front}/mesh/healthz`));
  const showsNothing = async () => {
    await Promise.all([asksForLink(), says('this session has expired, is revoked')]);
    expect(await page.locator('body').innerText()).not.toMatch(/customer|keeper|epoch/);
  };

  const admin = newAdmin(cluster.secret, 'ada');
  await Promise.all([page.goto(dashboardLink(`${front}/mesh/`, admin)), cluster.client.send(Use, { key: 'k', by: 1 })]);
  await showsData();
  expect(page.url()).toBe(`${front}/mesh/`);
  await page.goto(`${front}/mesh/#view=state&key=k`);
  await button('Edit').press('Enter');
  await confirm('Replace', 'is replaced');
  await button('Edit').press('Enter');
  await cluster.command('token', '--revoke', admin.label);
  await showsNothing();

  // Another path may be another cluster, and has a session of its own.
  await page.goto(`${front}/other/`);
  await asksForLink();
  // A busy machine may need longer to show the data at all.
  let leftMs = 750;
  await until('a session to be seen in its last moments', async () => {
    leftMs *= 2;
    const pass = makePass(newToken(cluster.secret), 'session', Date.now() - passLifeMs.session + leftMs);
    await page.evaluate((pass) => {
      localStorage.setItem('slotmesh session /other/', pass);
      dispatchEvent(new StorageEvent('storage'));
    }, pass);
    return page
      .getByRole('main')
      .waitFor({ timeout: leftMs })
      .then(() => true);
  });
  await showsNothing();
  expect(log).toMatch(/ \{\} "POST \S*\/mesh\/login/);
  expect(log, 'no request has a Referer, a pass in its URL, or a path outside the prefix').not.toMatch(
    new RegExp(`\\{http|${passShape.source}| 403 `),
  );
});

test('a slot counts as moving only if the node that is to get it is alive', async () => {
  const topology = await rig.cluster.client.admin.topology();
  const plan = { ...topology.plan, owners: topology.owners.map(() => 'c') };
  const targets = (members) => new Set(layoutOf('a', { ...topology, plan, members }, []).targets);
  expect(targets(topology.members)).toEqual(new Set([-1, topology.members.findIndex(({ id }) => id === 'c')]));
  expect(targets(topology.members.map((it) => (it.id === 'c' ? { ...it, state: 'down' } : it)))).toEqual(new Set([-1]));
});

test('a dead letter that is made while some slots have no owner is listed, with a note', async () => {
  const { cluster } = rig;
  const key = await cluster.keyOn(cluster.node('a'), 'key');
  await cluster.node('c').kill();
  await cluster.shows(cluster.node('c'), 'down');
  await rig.open('view=dead-letters');
  await says(/This list is not complete: \d+ of the slots are without a live owner/);
  await cluster.client.request(Fail, { key, why: 'in the outage' }).catch(() => {});
  await rig.card('Dead letters').locator('tbody tr').first().getByText('in the outage').first().waitFor();
});

test('with two of three nodes dead the page says what is unserved, and shows no old value as a new one', async () => {
  const { page, cluster } = rig;
  const [near, far] = await Promise.all(['a', 'b'].map((id) => cluster.keyOn(cluster.node(id), 'key')));
  await cluster.client.send(Use, { key: near, by: 4711 });
  await rig.open(`view=state&key=${near}`);
  await rig.card('State of a key').getByText('4711').waitFor();
  await cluster.node('b').kill();

  await page.getByLabel('Key', { exact: true }).fill(far);
  await page.keyboard.press('Enter');
  await rig.card('State of a key').getByText('Reading…').waitFor();
  expect(await rig.card('State of a key').getByText('4711').count()).toBe(0);
  await rig
    .card('State of a key')
    .getByText(/no answer in 3000 ms: .*127\.0\.0\.1/)
    .waitFor();

  await page.getByRole('link', { name: 'Overview' }).click();
  await Promise.all([tile('Nodes up').getByText('1 of 3').waitFor(), tile('Dead letters').getByText('≥').waitFor()]);
  await says('64 unserved');
});

test('a frozen node is marked stale, and leaves a gap in the charts', async () => {
  const { page, cluster } = rig;
  await page.goto('about:blank');
  await rig.open();
  cluster.node('a').freeze();
  await rig.readAgain();
  await page.getByText('Stale', { exact: true }).waitFor({ timeout: 8000 });
  await says(/As of \d.*late/);
  // Its clock goes on by twenty seconds, in which a test need not wait.
  await page.evaluate(() => {
    const { now } = Date;
    Date.now = () => now() + 20_000;
  });
  cluster.node('a').thaw();
  await says('No keeper');
  const drawnShare = () =>
    rig
      .card('Throughput')
      .locator('canvas')
      .evaluate((canvas) => {
        const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
        const columns = new Set();
        for (let at = 0; at < data.length; at += 4)
          if (data[at + 2] - data[at] > 100) columns.add((at / 4) % canvas.width);
        return [Math.max(...columns) - Math.min(...columns), columns.size].map((pixels) => pixels / canvas.width);
      });
  await until('readings on both sides', async () => (await drawnShare())[0] > 0.4);
  expect((await drawnShare())[1]).toBeLessThan(0.3);
});

test('another cluster at the same address gets a new map, and a node that joins it appears everywhere', async () => {
  const { page, url, cluster } = rig;
  const { secret } = cluster;
  await rig.open();
  const pointAtLast = () => page.locator('canvas.slots').press('End');
  await pointAtLast();
  await says('slot 63: ');
  await cluster.node('a').kill();
  await says(/As of .*cannot be reached/);
  await page.route('**/*', (route) => route.fulfill({ status: 503, body: '<h1>Service Unavailable</h1>' }));
  await says(/As of .*a proxy answered 503/);
  const nodes = [(await startGateway({ secret, http: new URL(url).host, slots: 16 })).node];
  // A node that stops waits for its callers to go.
  onTestFinished(() => page.goto('about:blank').then(() => Promise.all(nodes.map((node) => node.close()))));
  await page.unrouteAll();
  await says('16, by owner');
  await until('the new map', () => pointAtLast().then(() => page.getByText('slot 15: a').isVisible()));
  const topology = await nodes[0].client.admin.topology();
  expect(versionOf({ ...topology, cluster: 'other' }), 'also at the same epoch').not.toBe(versionOf(topology));

  nodes.push((await startGateway({ id: 'newcomer', join: nodes[0].address, secret })).node);
  await rig
    .card('Nodes')
    .getByRole('row', { name: /newcomer.* up 1 8 8 16/ })
    .waitFor();
  await rig.card('Directory').getByText('newcomer').first().waitFor();
  await rig.card('Membership history').getByText('newcomer joined').waitFor();
  // A slot that has changed hands is lit for a while, which this skips.
  await page.reload();
  const paintedShare = () =>
    page.locator('canvas.slots').evaluate((canvas) => {
      const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
      const painted = new Uint32Array(data.buffer).filter((pixel) => pixel !== 0);
      return painted.filter((pixel) => pixel === painted[0]).length / painted.length;
    });
  await expect.poll(paintedShare, { timeout: 20_000 }).toBe(0.5);
});
