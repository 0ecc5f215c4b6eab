// The examples under `slotmesh run` and on a live cluster, with a node killed halfway through the input, against plain
// calculations.

import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { describe, expect } from 'vitest';
import { Line, Visits } from '../../examples/visits/app.ts';
import { Days, Reading } from '../../examples/weather/app.ts';
import { seededRandom } from '../../src/base/random.ts';
import { timekeeperSlot } from '../../src/wire/event-time.ts';
import { all } from '../app/rig.ts';
import { lettersOf } from '../cluster/harness/calls.ts';
import { test } from '../cluster/harness/test.ts';
import { until } from '../cluster/harness/until.ts';
import { briefRunFlags } from '../v8-flags.ts';

const [minuteMs, hourMs] = [60_000, 3_600_000];
const firstMs = Date.UTC(2026, 2, 3);

/** Each half of the lines must be far more than a pipe holds, so that once the first is written, most of it is sent. */
async function runWithKill(onTestFinished, example: string, flags: string[], lines: string[]) {
  const args = ['dist/cli/main.js', 'run', `examples/${example}/app.ts`, '-', '--nodes', '3', '--slots', '64'];
  const child = spawn(process.execPath, [...briefRunFlags, ...args, ...flags]);
  onTestFinished(() => void child.kill());
  const ended = Promise.all([text(child.stdout), text(child.stderr), once(child, 'exit')]);
  const half = lines.length >> 1;
  await promisify(child.stdin.write.bind(child.stdin))(`${lines.slice(0, half).join('\n')}\n`);
  const nodes = spawnSync('pgrep', ['-P', String(child.pid), '-f', 'local/child'], { encoding: 'utf8' }).stdout;
  expect(nodes.match(/\d+/g)).toHaveLength(3);
  process.kill(Number.parseInt(nodes, 10), 'SIGKILL');
  child.stdin.end(`${lines.slice(half).join('\n')}\n`);
  const [stdout, stderr, [status]] = await ended;
  expect(status, stderr).toBe(0);
  return stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
}

function groups<Item>(items: Item[], keyOf: (item: Item) => string): [string, Item[]][] {
  const byKey = new Map<string, Item[]>(items.map((item) => [keyOf(item), []]));
  for (const item of items) byKey.get(keyOf(item))!.push(item);
  return [...byKey];
}

const asLines = (rows: unknown[][]) => rows.map((row) => row.join(' ')).sort();

/** In no order, and each at a second of its own. */
function accessLog() {
  const random = seededRandom(1);
  const requests = Array.from({ length: 12_000 }, (_, number) => ({
    client: `192.0.2.${Math.floor(random() * 100)}`,
    path: `/page/${Math.floor(random() ** 3 * 40)}`,
    time: firstMs + ((number * 7919) % 86_400) * 1000,
  }));
  const lines = requests.map(({ client, path, time }) => {
    const clock = new Date(time).toISOString().slice(11, 19);
    return `${client} - - [03/Mar/2026:${clock} +0000] "GET ${path}?from=mail HTTP/1.1" 200 900 "-" "Mozilla/5.0"`;
  });
  const inOrder = requests.toSorted((a, b) => a.time - b.time);
  const visits = groups(inOrder, ({ client }) => client).flatMap(([client, own]) => {
    const starts = [...own.keys()].filter((at) => at === 0 || own[at].time - own[at - 1].time >= 30 * minuteMs);
    return starts.map((start, number) => {
      const visit = own.slice(start, starts[number + 1]);
      const [first, last] = [visit[0], visit.at(-1)];
      const seconds = (last.time - first.time) / 1000;
      return [client, new Date(first.time).toISOString(), seconds, visit.length, first.path, last.path];
    });
  });
  const counts = groups(requests, ({ path }) => path).map(([item, own]) => ({ item, score: own.length }));
  return { lines, visits: asLines(visits), top: counts.sort((a, b) => b.score - a.score).slice(0, 10) };
}

function weather() {
  const random = seededRandom(2);
  const sometimes = (value: number) => (random() < 0.1 ? undefined : value);
  const readings = Array.from({ length: 30_000 }, (_, number) => ({
    origin: `station-${number % 20}`,
    temp: sometimes(Math.floor(random() * 400) / 4 - 10),
    hundredths: sometimes(Math.floor(random() * 30)),
    // Three passes over the same two months.
    time: new Date(firstMs + ((3 * Math.floor(number / 20)) % 1501) * hourMs).toISOString(),
  }));
  const days = groups(readings, ({ origin, time }) => `${origin} ${time.slice(0, 10)}`).map(([day, own]) => {
    const temps = own.flatMap(({ temp }) => temp ?? []);
    const precip = own.reduce((sum, { hundredths = 0 }) => sum + hundredths, 0) / 100;
    return [day, own.length, Math.min(...temps), Math.max(...temps), precip];
  });
  return { readings, days: asLines(days) };
}

const { lines, visits, top } = accessLog();
const { readings, days } = weather();
const publishedLines = (found) =>
  asLines(found.map(({ key, value }) => [key, ...Object.values(JSON.parse(JSON.stringify(value)))]));

// The live cluster mostly waits, so these run beside it, one after the other.
describe.concurrent('run', () => {
  test.sequential('visits: every visit is published once, though a node is killed midway', async ({
    onTestFinished,
  }) => {
    const found = await runWithKill(onTestFinished, 'visits', ['--event', 'line', '--format', 'lines'], lines);
    expect(visits.length).toBeGreaterThan(500);
    expect(publishedLines(found)).toEqual(visits);
  });

  test.sequential('weather: every day is published once, though time jumps back and a node is killed midway', async ({
    onTestFinished,
  }) => {
    const rows = readings.map(({ origin, temp = 'NA', hundredths, time }) =>
      [origin, temp, hundredths === undefined ? 'NA' : hundredths / 100, time].join(),
    );
    const flags = ['--event', 'reading', '--format', 'csv'];
    const found = await runWithKill(onTestFinished, 'weather', flags, ['origin,temp,precip,time_hour', ...rows]);
    expect(publishedLines(found)).toEqual(days);
  });
});

test.concurrent('a live cluster gives the same visits, top paths and days, though its timekeeper is killed midway', async ({
  cluster,
}) => {
  await cluster.found(['a', 'b', 'c'], {
    app: 'test/examples/visits-and-weather.ts',
    flags: ['--slots', 64],
  });
  const { client } = cluster;
  const patient = { timeoutMs: 45_000 };
  const inputs = [
    { type: Line, payloads: lines.map((text) => ({ text })) },
    {
      type: Reading,
      payloads: readings.map(({ origin, temp, hundredths = 0, time }) => ({
        origin,
        temp,
        precip: hundredths / 100,
        time_hour: time,
      })),
    },
  ];
  const timekeeper = cluster.node((await client.admin.topology()).owners[timekeeperSlot]);
  const sent = inputs.map(({ type, payloads }) => client.sendAll(type, payloads, { ...patient, feed: type.name }));
  const killed = until('some lines to be counted', () => client.get('top', 'paths')).then(() => timekeeper.kill());
  await Promise.all([...sent, killed]);
  for (const { type } of inputs) await client.admin.forgetFeed(type.name, patient);

  const published = async (topic) =>
    publishedLines(await all(client.subscribe(topic, { from: 'start', follow: false })));
  async function closing(topic, count) {
    for await (const _ of client.subscribe(topic, { from: 'start' })) if (--count === 0) return;
  }
  // Beside other tests the backlog can take a minute, and polling the topics would slow it further.
  await client.settled();
  await Promise.all([closing(Visits, visits.length), closing(Days, days.length)]);
  expect(await published(Visits)).toEqual(visits);
  expect(await published(Days)).toEqual(days);
  expect((await client.get('top', 'paths')).top).toMatchObject(top);
  expect(await lettersOf(client)).toEqual([]);
});
