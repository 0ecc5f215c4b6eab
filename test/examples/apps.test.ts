import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { deviceAlerts, Heartbeat } from '../../examples/device-alerts/app.ts';
import payments, { Entry, Outcomes } from '../../examples/payments/app.ts';
import { api, app as quotas } from '../../examples/quotas/api.ts';
import transfers, { account, Deposit, Transfer } from '../../examples/transfers/app.ts';
import visits, { Line, top, Visits } from '../../examples/visits/app.ts';
import { all, hour, minute, start } from '../app/rig.ts';

test('quotas: a key is refused past its quota, told when to return, and served again then', async () => {
  const { client, advance } = await start(quotas);
  const call = (key) => api(client).request('/hello', { headers: { 'X-Api-Key': key } });
  const burst = await Promise.all(Array.from({ length: 7 }, () => call('ada')));
  expect(burst.map(({ status }) => status)).toEqual([200, 200, 200, 200, 200, 429, 429]);
  expect([burst[0].headers.get('RateLimit-Remaining'), burst[6].headers.get('Retry-After')]).toEqual(['4', '2']);
  expect([(await call('bob')).status, (await call('')).status]).toEqual([200, 401]);
  await advance(2000);
  expect((await call('ada')).status).toBe(200);
});

test('visits: a log in any order gives the same visits and top paths', async () => {
  const lines = readFileSync('examples/visits/sample.log', 'utf8').split('\n');
  for (const order of [lines, lines.toReversed()]) {
    const { client, closeWindows, published } = await start(visits, { holdWindows: true });
    await client.sendAll(
      Line,
      order.map((text) => ({ text })),
    );
    await closeWindows();
    const found = await published(Visits);
    expect(found).toHaveLength(5);
    expect(found.filter(({ key }) => key === '192.0.2.10').map(({ value }) => value)).toEqual([
      { start: new Date('2026-03-03T08:00:01Z'), seconds: 2998, requests: 4, entry: '/', exit: '/pricing' },
      { start: new Date('2026-03-03T13:00:00Z'), seconds: 200, requests: 2, entry: '/docs', exit: '/' },
    ]);
    const ranking = (await client.get(top, 'paths')).top.map(({ item, score }) => `${score} ${item}`);
    expect(ranking).toEqual(['4 /', '2 /docs', '2 /pricing', '1 /blog', '1 /docs/install']);
  }
});

test('visits: requests of the same second give the same entry and exit in any order', async () => {
  const lines = ['00:00 /b', '00:00 /z', '00:05 /a', '00:09 /c', '00:09 /d'].map((request) => {
    const [clock, path] = request.split(' ');
    return { text: `192.0.2.1 - - [03/Mar/2026:08:${clock} +0000] "GET ${path} HTTP/1.1" 200 900` };
  });
  for (const order of [lines, lines.toReversed()]) {
    const { client, closeWindows, published } = await start(visits, { holdWindows: true });
    for (const line of order) await client.send(Line, line);
    await closeWindows();
    expect(await published(Visits)).toMatchObject([{ value: { requests: 5, entry: '/b', exit: '/d' } }]);
  }
});

test('payments: either file first, held or live, gives the outcomes of comparing each order with each payment', async () => {
  const [orders, paid] = ['orders', 'payments'].map((name) =>
    readFileSync(`examples/payments/${name}.ndjson`, 'utf8')
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line)),
  );
  const secondsApart = (order, payment) => (new Date(payment.paid) - new Date(order.placed)) / 1000;
  const fits = (order, payment) => order.order === payment.order && Math.abs(secondsApart(order, payment)) <= 1800;
  const expected = [
    ...orders.flatMap((order) =>
      paid
        .filter((payment) => fits(order, payment))
        .map((payment) => [
          order.order,
          'paid',
          payment.payment,
          secondsApart(order, payment),
          order.cents - payment.cents,
        ]),
    ),
    ...orders
      .filter((order) => !paid.some((payment) => fits(order, payment)))
      .map(({ order, cents }) => [order, 'unpaid', cents]),
    ...paid
      .filter((payment) => !orders.some((order) => fits(order, payment)))
      .map(({ order, payment, cents }) => [order, 'stray', payment, cents]),
  ];
  expect(new Set(expected.map(([, outcome]) => outcome)).size).toBe(3);
  for (const entries of [orders.concat(paid), paid.concat(orders)]) {
    for (const holdWindows of [true, false]) {
      const { client, advance, closeWindows, published, deadLetters } = await start(payments, { holdWindows });
      await client.sendAll(Entry, entries);
      await (holdWindows ? closeWindows() : advance(2 * minute));
      const found = (await published(Outcomes)).map(({ key, value }) => [key, ...Object.values(value)]);
      expect([found.sort(), await deadLetters()]).toEqual([expected.sort(), []]);
    }
  }
});

test('device alerts: silence calls the webhook until it answers, under one idempotency key', async () => {
  const calls = [];
  const receiver = createServer(async (request, response) => {
    calls.push({ id: request.headers['idempotency-key'], ...(await json(request)) });
    response.writeHead(calls.length < 3 ? 503 : 200).end();
  });
  await once(receiver.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void receiver.close());
  const app = deviceAlerts({ webhook: `http://127.0.0.1:${receiver.address().port}`, silenceMs: minute });
  const { client, advance, deadLetters } = await start(app, { now: 0, graceMs: 30_000 });
  for (const _ of [1, 2, 3]) {
    await client.send(Heartbeat, { device: 'freezer' });
    await advance(50_000);
  }
  expect(calls).toEqual([]);
  await advance(hour);
  const call = { id: calls[0].id, device: 'freezer', lastHeard: new Date(100_000).toISOString() };
  expect([calls, await deadLetters()]).toEqual([[call, call, call], []]);
});

test('transfers: many at once overdraw no account, and neither make nor lose money', async () => {
  const { client } = await start(transfers);
  const expected = new Map([...'abcde'].map((name) => [name, 100]));
  for (const [name, cents] of expected) await client.request(Deposit, { account: name, cents });
  const orders = Array.from({ length: 500 }, (_, n) => ({
    from: 'abcde'[n % 5],
    to: 'edcab'[n % 4],
    cents: 1 + (n % 40),
  }));
  const dedupRecords = await Promise.all(orders.map((order) => client.request(Transfer, order)));
  for (const { from, to, cents } of orders.filter((_, n) => dedupRecords[n].ok)) {
    expected.set(from, expected.get(from) - cents).set(to, expected.get(to) + cents);
  }
  expect(new Set(dedupRecords.map(({ ok }) => ok))).toEqual(new Set([true, false]));
  expect(new Map((await all(client.scan(account))).map(({ key, state }) => [key, state.cents]))).toEqual(expected);
  expect(Math.min(...expected.values())).toBeGreaterThanOrEqual(0);
});
