import { expect, test } from 'vitest';
import { encode } from '../../src/base/codec.ts';
import { limits } from '../../src/base/limits.ts';
import { sleep } from '../../src/base/world.ts';
import { Writer } from '../../src/base/writer.ts';
import { defineApp, event, map, unit } from '../../src/index.ts';
import { writeHead } from '../../src/wire/entry.ts';
import { Kind } from '../../src/wire/kinds.ts';
import { SimulatedClock } from '../simulator/clock.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';
import { collect } from './workload.ts';

const Add = event<{ key: string }>('add', { key: 'key' }).returns<number>();
const Slow = event<{ key: string }>('slow', { key: 'key' }).returns<number>();
const Spread = event<{ key: string; parts: number }>('spread', { key: 'key' }).returns<Buffer>();
const Part = event<{ key: string }>('part', { key: 'key' });
const Store = event<{ key: string }>('store', { key: 'key' });
const large = Buffer.alloc(limits.eventBytes - 16);

const app = (clock) =>
  defineApp({
    units: [
      unit('counter', { state: () => 0 })
        .on(Add, (_, ctx) => ctx.reply(++ctx.state))
        .on(Slow, async (_, ctx) => {
          await sleep(clock, 8000);
          ctx.reply(++ctx.state);
        })
        .on(Spread, ({ parts }, ctx) => {
          for (let at = 0; at < parts; at++) ctx.emit(Part, { key: `part${at}` });
        })
        .on(Part, (_, ctx) => ctx.reply(large)),
      unit('files', { state: () => ({ parts: map<Buffer>() }) }).on(Store, (_, ctx) => {
        ctx.state.parts.set('first', large);
      }),
    ],
  });

async function start(nodes, settings = {}) {
  const cluster = await SimulatedCluster.of(nodes, { app, settings: { slots: 4, ...settings } });
  return { cluster, scheduler: cluster.scheduler, client: await cluster.connect() };
}

const highest = Buffer.from('ffffffffffffff7f', 'hex');
const highestSafe = Buffer.from('ffffffffffffff0f', 'hex');

function eventsFrame(lowWatermark, steps) {
  const writer = new Writer();
  writer.u8(Kind.events);
  writer.uint(1);
  writer.text('cstranger');
  writer.raw(lowWatermark);
  writer.raw(Buffer.of(0, 0));
  for (const step of steps) {
    writer.u16(0);
    writer.raw(step);
    writeHead(writer, '$void', {
      tracking: 0,
      depth: 0,
      origin: '',
      flow: 0,
      barrier: 0,
      once: undefined,
      home: undefined,
    });
    writer.value(null, 'payload', 1);
  }
  return writer.take();
}

test.each([
  ['a call of 500,000 parts', Buffer.concat([Buffer.of(Kind.call), encode(new Array(500_000).fill(1))])],
  ['a floor too high to be stored', eventsFrame(highest, [])],
  ['numbers that add up to too much', eventsFrame(Buffer.of(1), new Array(20).fill(highestSafe))],
])('%s closes its link, and harms neither the node nor its log', async (_, frame) => {
  const { cluster, scheduler, client } = await start(1);
  const link = cluster.network.attach('stranger', new SimulatedClock(scheduler)).dial('n1:7400', 'data');
  let isClosed = false;
  link.onClose = () => {
    isClosed = true;
  };
  link.send(frame);
  await scheduler.until(() => isClosed, 1000, 'the link is closed');
  expect(await scheduler.settle(client.request(Add, { key: 'a' }))).toBe(1);
  cluster.machine('n1').kill();
  cluster.machine('n1').start();
  expect(await scheduler.settle(client.request(Add, { key: 'a' }))).toBe(2);
});

test('the replies that an idempotency key plays again may be larger together than a frame', async () => {
  const { cluster, scheduler, client } = await start(2, { durability: 'memory' });
  let largest = 0;
  cluster.network.onTraffic = (_, __, frame) => {
    largest = Math.max(largest, frame.length);
  };
  const ask = (parts, id) => collect(client.replies(Spread, { key: 'a', parts }, { id }));
  expect(await scheduler.settle(ask(70, 'again'))).toHaveLength(70);
  expect(await scheduler.settle(ask(70, 'again'))).toHaveLength(70);
  expect(largest).toBeLessThan(limits.frameBytes);

  const together = await scheduler.settle(Promise.all(Array.from({ length: 15 }, () => ask(8, 'together'))));
  expect(together.map(({ length }) => length)).toEqual(new Array(15).fill(8));
  expect(largest).toBeLessThan(limits.frameBytes);
});

test('an async handler that is cut off by the deadline of a hand-over is not blamed for using its context', async () => {
  const { cluster, scheduler, client } = await start(3);
  const lines: string[] = [];
  cluster.trace = (line) => void lines.push(line);
  const keys = Array.from({ length: 12 }, (_, at) => `key${at}`);
  const replies = Promise.all(keys.map((key) => client.request(Slow, { key })));
  await scheduler.run(10);
  void cluster.machine('n2').stop();
  const startMs = scheduler.nowMs;
  expect(await scheduler.settle(replies)).toEqual(keys.map(() => 1));
  // Some ran again from their start, on another node.
  expect(scheduler.nowMs - startMs).toBeGreaterThan(12_000);
  expect(lines.join()).toContain('was cut off as its slot closed');
  expect(lines.filter((line) => line.includes('after its handler had ended'))).toEqual([]);
});

test("a scan's page is bounded by its keys' collections too", async () => {
  const { cluster, scheduler, client } = await start(1, { slots: 1, durability: 'memory' });
  const keys = Array.from({ length: 10 }, (_, at) => `key${at}`);
  await scheduler.settle(Promise.all(keys.map((key) => client.send(Store, { key }))));
  let largest = 0;
  cluster.network.onTraffic = (_, __, frame) => {
    largest = Math.max(largest, frame.length);
  };
  const found = await scheduler.settle(collect(client.scan('files')));
  expect(found.map(({ key }) => key).sort()).toEqual(keys);
  expect(largest).toBeLessThan(2 * large.length);
});
