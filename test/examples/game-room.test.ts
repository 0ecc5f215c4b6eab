import { chromium, type Page } from 'playwright-core';
import { expect, test } from 'vitest';
import app from '../../examples/game-room/app.ts';
import { day, failure, hour, second } from '../app/rig.ts';
import { until } from '../cluster/harness/until.ts';
import { programOrSkip } from '../gateway/rig.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';
import { SimulatedGateways } from '../simulator/pages.ts';
import { serve } from './rig.ts';

/** Runs in the page. Its first connection goes to this node, whichever the client has drawn. */
function connectFirstTo(node: string) {
  let isFirst = true;
  window.WebSocket = class extends WebSocket {
    constructor(url: string) {
      super(isFirst ? `${node.replace('http', 'ws')}/connect` : url);
      isFirst = false;
    }
  };
}

/** Runs in the page. A text may be there too briefly for a poll. */
function noteConnectionTexts() {
  const element = document.getElementById('connection');
  window.texts = [];
  new MutationObserver(() => window.texts.push(element.textContent)).observe(element, { childList: true });
}

const cell = (page: Page, number: number) => page.getByRole('button', { name: new RegExp(`^${number}:`) });

const lists = (page: Page, ...rows: string[]) =>
  until(`the players ${rows}`, async () => {
    const shown = (await page.getByRole('listitem').allInnerTexts()).map((text) => text.replaceAll('\n', ' '));
    return shown.join() === rows.join() || Promise.reject(shown);
  });

const says = (page: Page, text: string | RegExp) => page.getByRole('alert').getByText(text).waitFor();

async function rename(page: Page, name: string) {
  await page.getByLabel('Your name').fill(name);
  await page.keyboard.press('Enter');
}

test('two pages play on through a reload and the kill of their node, and say when the cluster is away', async (context) => {
  const executablePath = programOrSkip('chromium', context);
  const launching = chromium.launch({ executablePath, args: ['--disable-gpu'] });
  context.onTestFinished(async () => (await launching).close());
  const { found, printed } = await serve(context, 'examples/game-room/main.ts', /open (http:\S+),/);
  const [, site] = found;
  const [, holder, holderPid] = /at (\S+) holds the room: kill -9 (\d+)/.exec(printed);
  const problems: Error[] = [];
  const open = async (width: number) => {
    const page = await (await launching).newPage({ viewport: { width, height: 720 } });
    page.on('pageerror', (error) => problems.push(error));
    await page.addInitScript(connectFirstTo, holder);
    return page;
  };
  const [wide, phone] = [await open(800), await open(320)];
  await phone.clock.install();

  await wide.goto(site);
  await lists(wide, 'Player 1 you 0');
  await phone.goto(site);
  const markup = '<img src=x>WWWWWWWWWWWWW';
  await rename(phone, markup);
  await rename(wide, ' ');
  await says(wide, /Your new name failed.*"name"/);
  await rename(wide, 'Выдра');
  await cell(wide, 1).click();
  await lists(phone, 'Выдра here 1', `${markup} you 0`);
  await cell(phone, 1).click();
  await says(phone, 'Somebody got there first.');
  expect(await phone.evaluate(() => [document.images.length, document.documentElement.scrollWidth])).toEqual([0, 320]);

  await wide.reload();
  await lists(wide, 'Выдра you 1', `${markup} here 0`);
  expect(await wide.getByLabel('Your name').inputValue()).toBe('Выдра');

  const tokenFor = (room: string, cookie = '') =>
    fetch(`${site}/token?room=${room}`, { method: 'POST', headers: { cookie } });
  expect([(await tokenFor('lobby')).status, (await tokenFor('a/b', 'player=x')).status]).toEqual([401, 400]);

  for (const page of [wide, phone]) await page.evaluate(noteConnectionTexts);
  process.kill(Number(holderPid), 'SIGKILL');
  await Promise.all([cell(wide, 2).click(), cell(phone, 3).click()]);
  await lists(wide, 'Выдра you 2', `${markup} here 1`);
  await lists(phone, 'Выдра here 2', `${markup} you 1`);
  for (const page of [wide, phone])
    expect(new Set(await page.evaluate('texts'))).toEqual(new Set(['Cluster away…', 'Connected']));

  await wide.close();
  await lists(phone, 'Выдра away 2', `${markup} you 1`);

  for (const [, pid] of printed.matchAll(/kill -9 (\d+)/g)) if (pid !== holderPid) process.kill(Number(pid), 'SIGKILL');
  await phone.getByRole('status').getByText('Cluster away…').waitFor();
  await cell(phone, 4).click();
  await phone.clock.fastForward(10 * second);
  await says(phone, 'Your move failed: the cluster is away.');
  expect(problems).toEqual([]);
});

test('a player acts only as themselves, a full board starts a new round, and only an empty room is forgotten', async () => {
  const cluster = await SimulatedCluster.of(1, { app: () => app, settings: { slots: 4, copies: 1 } });
  const [gateways, { scheduler }, client] = [new SimulatedGateways(cluster), cluster, await cluster.connect()];
  const send = ['join', 'leave', 'claim'].map((name) => ({ name }));
  const open = (subject: string) =>
    scheduler.settle(gateways.open({ token: gateways.token(subject, { send }, day) }).then(({ web }) => web));
  const [one, two, room] = [await open('one'), await open('two'), 'r'];
  const tell = (page, event: string, tab: string) => scheduler.settle(page.send(event, { room, tab }));
  const claim = (page, cell: number) => page.request('claim', { room, cell, subject: 'two' });
  const state = () => scheduler.settle(client.get('room', room));

  await tell(one, 'join', 'old');
  expect(await scheduler.settle(claim(two, 0))).toBe('');
  await tell(one, 'join', 'new');
  await tell(one, 'leave', 'old');
  await tell(two, 'leave', 'new');
  expect([...(await state()).players]).toEqual([['one', { name: 'Player 1', seat: 0, tabs: ['new'] }]]);

  expect((await scheduler.settle(failure(claim(one, 64)))).code).toBe('INVALID_EVENT');
  const owners = await scheduler.settle(Promise.all(Array.from({ length: 64 }, (_, cell) => claim(one, cell))));
  expect([new Set(owners), (await state()).owners.size]).toEqual([new Set(['one']), 64]);
  await scheduler.run(6 * second);
  expect((await state()).owners.size).toBe(0);

  const anHourLater = async () => {
    cluster.machines[0].clock.jumpWall(hour);
    await scheduler.run(5 * second);
    return state();
  };
  await tell(one, 'leave', 'new');
  await tell(one, 'join', 'back');
  expect((await anHourLater()).players.size).toBe(1);
  await tell(one, 'leave', 'back');
  expect(await anHourLater()).toBeUndefined();
});
