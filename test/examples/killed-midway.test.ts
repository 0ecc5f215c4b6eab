// The examples under `slotmesh run`, with a node killed halfway through the input, against plain calculations.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { seededRandom } from '../../src/base/random.ts';

const [minuteMs, hourMs] = [60_000, 3_600_000];
const firstMs = Date.UTC(2026, 2, 3);

/** Each half of the lines must be far more than a pipe holds, so that once the first is written, most of it is sent. */
async function runWithKill(example: string, flags: string[], lines: string[]) {
  const args = ['dist/cli/main.js', 'run', `examples/${example}/app.ts`, '-', '--nodes', '3', '--slots', '64'];
  const child = spawn(process.execPath, [...args, ...flags]);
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
  return { requests, lines };
}

test('visits: every visit is published once, though a node is killed midway', async () => {
  const { requests, lines } = accessLog();
  const inOrder = requests.toSorted((a, b) => a.time - b.time);
  const expected = groups(inOrder, ({ client }) => client).flatMap(([client, all]) => {
    const starts = [...all.keys()].filter((at) => at === 0 || all[at].time - all[at - 1].time >= 30 * minuteMs);
    return starts.map((start, number) => {
      const visit = all.slice(start, starts[number + 1]);
      const [first, last] = [visit[0], visit.at(-1)];
      const seconds = (last.time - first.time) / 1000;
      return [client, new Date(first.time).toISOString(), seconds, visit.length, first.path, last.path];
    });
  });
  const found = await runWithKill('visits', ['--event', 'line', '--format', 'lines'], lines);
  expect(expected.length).toBeGreaterThan(500);
  expect(asLines(found.map(({ key, value }) => [key, ...Object.values(value)]))).toEqual(asLines(expected));
});

test('visits: the top ten paths have their exact counts, though a node is killed midway', async () => {
  const { requests, lines } = accessLog();
  const counts = groups(requests, ({ path }) => path).map(([item, all]) => ({ item, score: all.length }));
  const [{ state }] = await runWithKill('visits', ['--event', 'line', '--format', 'lines', '--dump', 'top'], lines);
  expect(state.top).toMatchObject(counts.sort((a, b) => b.score - a.score).slice(0, 10));
});

test('weather: every day is published once, though time jumps back and a node is killed midway', async () => {
  const random = seededRandom(2);
  const sometimes = (value: number) => (random() < 0.1 ? undefined : value);
  const readings = Array.from({ length: 30_000 }, (_, number) => ({
    origin: `station-${number % 20}`,
    temp: sometimes(Math.floor(random() * 400) / 4 - 10),
    hundredths: sometimes(Math.floor(random() * 30)),
    // Three passes over the same two months.
    time: new Date(firstMs + ((3 * Math.floor(number / 20)) % 1501) * hourMs).toISOString(),
  }));
  const expected = groups(readings, ({ origin, time }) => `${origin} ${time.slice(0, 10)}`).map(([day, all]) => {
    const temps = all.flatMap(({ temp }) => temp ?? []);
    const precip = all.reduce((sum, { hundredths = 0 }) => sum + hundredths, 0) / 100;
    return [day, all.length, Math.min(...temps), Math.max(...temps), precip];
  });
  const rows = readings.map(({ origin, temp = 'NA', hundredths, time }) =>
    [origin, temp, hundredths === undefined ? 'NA' : hundredths / 100, time].join(),
  );
  const flags = ['--event', 'reading', '--format', 'csv'];
  const found = await runWithKill('weather', flags, ['origin,temp,precip,time_hour', ...rows]);
  expect(asLines(found.map(({ key, value }) => [key, ...Object.values(value)]))).toEqual(asLines(expected));
});
