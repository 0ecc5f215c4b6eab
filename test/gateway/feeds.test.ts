import { spawnSync } from 'node:child_process';
import { defineApp, event, unit, window } from 'slotmesh';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { z } from 'zod';
import { until } from '../cluster/harness/until.ts';
import { programOrSkip, type Started, startGateway } from './rig.ts';

const Hit = event<{ path: string; time: number }>('hit', { key: 'path', time: 'time' });
const Echo = event('echo', { schema: z.object({ id: z.bigint(), at: z.coerce.date() }) }).returns<unknown>();
const hits = window('hits', { size: 60_000, state: () => ({}) }).on(Hit, () => {});
const echo = unit('echo').on(Echo, (payload, ctx) => ctx.reply(payload));

const ndjson = { 'content-type': 'application/x-ndjson' };
const hit = () => ({ path: '/', time: Date.now() });

let started: Started;
beforeAll(async () => {
  started = await startGateway({ app: defineApp({ units: [hits, echo] }) });
});
afterAll(() => started?.node.close());

test('a bulk body can name its feed, and a single event cannot', async () => {
  const { caller } = started;
  expect((await caller.post(`hit?feed=${encodeURIComponent('a "b"')}`, hit(), ndjson)).body.accepted).toBe(1);
  expect((await caller.call('/status')).body.feeds).toMatchObject([{ name: 'a "b"', state: 'down', units: ['hits'] }]);
  for (const [path, headers] of [['hit?feed=one'], ['hit?feed=', ndjson], ['hit?feed=$own', ndjson]]) {
    const body = { code: 'BAD_INPUT', message: expect.stringContaining('feed'), outcome: 'not-applied' };
    expect(await caller.post(path, hit(), headers)).toMatchObject({ status: 400, body });
  }
});

test('metrics name a feed that holds time, and give all unnamed feeds of an event one series', async (context) => {
  const { caller } = started;
  await caller.post('hit?feed=export', hit(), ndjson);
  const head =
    'POST /events/hit HTTP/1.1\r\nTOKEN\r\nContent-Type: application/x-ndjson\r\nContent-Length: 999\r\n\r\n';
  const uploads = [1, 2, 3].map(() => caller.raw(`${head}${JSON.stringify(hit())}\n`));
  const unnamed = async () => (await caller.call('/status')).body.feeds.filter(({ isLasting }) => !isLasting);
  await until('three uploads', async () => (await unnamed()).length === 3);
  const text = await (await caller.fetch('/metrics')).text();
  for (const { socket } of uploads) socket.destroy();
  const series = text.match(/(?<=^slotmesh_feed_held_seconds)\{.*\}/gm).filter((labels) => !labels.includes('"a '));
  expect(series.sort()).toEqual(['{feed="",event="hit"}', '{feed="export",event="hit"}']);
  expect(text).toMatch(/^slotmesh_feeds\{state="down"\} [12]$/m);
  const check = spawnSync(programOrSkip('promtool', context), ['check', 'metrics'], { input: text, encoding: 'utf8' });
  expect([check.status, check.stderr]).toEqual([0, '']);
});

test('a single event has its large integers and dates read by the schema', async () => {
  const post = (at) => started.caller.post('echo', `{"id":9007199254740993,"at":"${at}"}`);
  expect((await post('2024/3/4')).body).toEqual({ id: '9007199254740993', at: '2024-03-04T00:00:00.000Z' });
  expect(await post('04.03.2024')).toMatchObject({
    status: 400,
    body: { message: expect.stringMatching(/^"at" .*order/) },
  });
});
