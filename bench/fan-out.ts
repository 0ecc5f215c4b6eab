// What listeners cost. `streams` reads a real node's topic over HTTP. The other parts run the fan-out in this process,
// with listeners that only count, so that its own cost shows apart from that of sockets.
// Run: npm run bench:fan-out [-- PART [LISTENERS]]
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { event } from '../src/app/event.ts';
import { systemClock } from '../src/base/system.ts';
import { connect as connectClient } from '../src/client/connect.ts';
import { FanOut } from '../src/gateway/fan-out/fan-out.ts';
import { makeToken } from '../src/wire/token.ts';
import { Cluster } from '../test/cluster/harness/cluster.ts';
import { until } from '../test/cluster/harness/until.ts';

const Say = event<{ key: string; text: string }>('say', { key: 'key' });
const Seat = event<{ key: string; count: number }>('seat', { key: 'key' });

const [chosen, given] = process.argv.slice(2);
const text = 'x'.repeat(100);
const ticksPerSecond = 100;
setFlagsFromString('--expose-gc');
const collectGarbage: () => void = runInNewContext('gc');

const cluster = new Cluster();
const port = await cluster.freePort();
const app = fileURLToPath(new URL('apps/fan-out.ts', import.meta.url));
const [node] = await cluster.found(['a'], { app, isOptimised: true, flags: ['--http', `127.0.0.1:${port}`] });
const client = await connectClient([node!.address], { secret: cluster.secret });
const fanOut = new FanOut(client, systemClock);
let [delivered, started] = [0, 0];
const counter = {
  isReady: true,
  onItem: () => void delivered++,
  onEnd: (error?: Error) => error?.message.includes('closed') || console.error(error),
};

const ofNode = (file: string): string => readFileSync(`/proc/${/"pid":(\d+)/.exec(node!.log)![1]}/${file}`, 'utf8');
const nodeMb = (): number => Math.round(Number(/VmRSS:\s*(\d+)/.exec(ofNode('status'))![1]) / 1024);

function cpuMs(): [node: number, own: number] {
  const [user, system] = ofNode('stat').split(') ')[1]!.split(' ').slice(11, 13).map(Number);
  const own = process.cpuUsage();
  return [(1000 * (user! + system!)) / ticksPerSecond, (own.user + own.system) / 1000];
}

function heapBytes(): number {
  collectGarbage();
  return process.memoryUsage().heapUsed;
}

/** Publishes at this rate, in turn under each of `rooms` keys. */
async function measure(what: string, seconds: number, perSecond = 0, rooms = 100): Promise<void> {
  const [before, deliveredBefore, startMs] = [cpuMs(), delivered, performance.now()];
  for (let sent = 0; performance.now() - startMs < 1000 * seconds; await sleep(perSecond > 0 ? 10 : 1000)) {
    const due = ((performance.now() - startMs) * perSecond) / 1000;
    for (; sent < due; sent++) void cluster.client.send(Say, { key: `room-${sent % rooms}`, text }).catch(() => {});
  }
  const tookMs = performance.now() - startMs;
  const [ofTheNode, own] = cpuMs().map((ms, at) => ((100 * (ms - before[at]!)) / tookMs).toFixed(1));
  const rate = Math.round((1000 * (delivered - deliveredBefore)) / tookMs);
  console.log(`${what}: ${rate} deliveries/s; node ${ofTheNode}% of a core, ${nodeMb()} MB; this process ${own}%`);
}

async function start(what: string, count: number, isDone: () => boolean, listen: (at: number) => { stop(): void }) {
  const [bytes, startMs] = [heapBytes(), performance.now()];
  const listenings = Array.from({ length: count }, (_, at) => listen(at));
  while (!isDone()) await sleep(5);
  const tookMs = Math.round(performance.now() - startMs);
  console.log(`${count} ${what}: started in ${tookMs} ms, ${Math.round((heapBytes() - bytes) / count)} bytes each`);
  return () => {
    for (const listening of listenings) listening.stop();
  };
}

async function keyed(count: number, rooms: number): Promise<void> {
  const cursors: string[] = [];
  const listen = (at: number) => {
    const onStart = (cursor: string): void => {
      cursors[at] ??= cursor;
      started++;
    };
    return fanOut.subscribe('said', { key: `room-${at % rooms}`, from: cursors[at], onStart }, counter);
  };
  [started, delivered] = [0, 0];
  const stop = await start(`listeners to ${rooms} keys`, count, () => started === count, listen);
  await measure('idle', 5);
  await measure('1,000 publications a second', 5, 1000, rooms);
  await cluster.client.settled();
  await sleep(100);
  stop();
  const missed = delivered;
  (await start(`coming back for ${missed} deliveries`, count, () => delivered === 2 * missed, listen))();
}

const parts: Record<string, (count?: number) => Promise<void>> = {
  async streams(count = 1000) {
    await measure('no streams', 3);
    const request = `GET /topics/said HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer ${makeToken(cluster.secret)}\r\n\r\n`;
    const sockets = [];
    started = 0;
    for (let at = 0; at < count; at++) {
      const socket = connect(port, '127.0.0.1').on('error', () => {});
      socket.once('data', () => started++).write(request);
      socket.on('data', (bytes: Buffer) => {
        for (let found = bytes.indexOf('data: '); found >= 0; found = bytes.indexOf('data: ', found + 1)) delivered++;
      });
      sockets.push(socket);
      if (at % 250 === 249) await until('the streams to open', () => started > at);
    }
    await sleep(2000);
    await measure(`${count} streams, idle`, 15);
    await measure(`${count} streams, 10 publications a second`, 8, 10);
    for (const socket of sockets) socket.destroy();
  },

  rooms: (count = 10_000) => keyed(count, 100),

  keys: (count = 10_000) => keyed(count, count),

  async watches(count = 10_000) {
    delivered = 0;
    const stop = await start(
      'watched keys',
      count,
      () => delivered === count,
      (at) => fanOut.watch('room', `idle-${at}`, counter),
    );
    // As long as the longest wait, so that every watch asks again.
    await measure('idle', 60);
    stop();
  },

  async collection() {
    for (const size of [10, 100_000]) {
      const key = `hall-${size}`;
      for (let seats = 0; seats < size; seats += 10_000)
        await cluster.client.send(Seat, { key, count: Math.min(size, 10_000) });
      let onItem = (): void => {};
      const next = () => new Promise<void>((resolve) => (onItem = resolve));
      const listening = fanOut.watch('room', key, { ...counter, onItem: () => onItem() });
      await next();
      const [before, startMs] = [cpuMs(), performance.now()];
      let changes = 0;
      for (; performance.now() - startMs < 3000; changes++)
        await Promise.all([next(), cluster.client.send(Seat, { key, count: 1 })]);
      const [ofTheNode, own] = cpuMs().map((ms, at) => ((ms - before[at]!) / changes).toFixed(2));
      console.log(`one more entry in a watched map of ${size}: node ${ofTheNode} ms of CPU, this process ${own} ms`);
      listening.stop();
    }
  },
};

try {
  for (const [name, run] of Object.entries(parts)) if ((chosen ?? name) === name) await run(Number(given) || undefined);
} finally {
  fanOut.close();
  await client.close();
  await cluster.close();
}
