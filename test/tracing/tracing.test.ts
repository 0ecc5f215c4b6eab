import { context, SpanStatusCode, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { connect, defineApp, event, startNode, unit, workflow } from 'slotmesh';
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { until } from '../cluster/harness/until.ts';

const exporter = new InMemorySpanExporter();
trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }));
context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
const tracer = trace.getTracer('test');

const Pass = event<{ path: string[] }>('pass', { key: ({ path }) => path[0] }).returns<string>();
const Flaky = event<{ key: string }>('flaky', { key: 'key' }).returns<string>();

let flakyRuns = 0;
const relay = unit('relay').on(Pass, ({ path: [, ...path] }, ctx) => {
  if (path.length > 0) ctx.emit(Pass, { path });
  else ctx.reply('arrived');
});
const flaky = unit('flaky', { attempts: 2 }).on(Flaky, async (_, ctx) => {
  await Promise.resolve();
  tracer.startSpan('database').end();
  if (flakyRuns++ === 0) throw new Error('not yet');
  ctx.reply('done');
});

const Broken = event<{ key: string }>('broken', { key: 'key' });
const broken = unit('broken').on(Broken, () => {
  if (spans('process broken').length === 0) throw new Error('broken');
});

const Place = event<{ key: string }>('place', { key: 'key' }).returns<string>();
const checkout = workflow('checkout', Place, async (_, work) => {
  await work.sleep(1);
  await work.step('charge', () => tracer.startSpan('provider').end());
  return work.call(Pass, { path: ['a'] });
});

const secret = 's'.repeat(32);
const app = defineApp({ units: [relay, flaky, broken, checkout] });
const common = { app, secret, listen: '127.0.0.1:0', durability: 'memory', slots: 16, capacity: 1 } as const;
const spans = (name: string) => exporter.getFinishedSpans().filter((span) => span.name === name);
const idOf = (span) => span.spanContext().spanId;
const parentOf = (span) => span.parentSpanContext?.spanId;

let nodes: Awaited<ReturnType<typeof startNode>>[] = [];
beforeAll(async () => {
  const a = await startNode({ ...common, id: 'a', tracing: true });
  nodes = [a, await startNode({ ...common, id: 'b', tracing: true, join: a.address })];
  await until('a healthy cluster', async () => {
    // Until it has heard of the join, the first node is healthy alone.
    const status = await a.client.status();
    return status.healthy && status.nodes.length === 2;
  });
});
afterAll(() => Promise.all(nodes.map(({ close }) => close())));
beforeEach(() => exporter.reset());

test("a flow is one trace across hops and nodes, under the caller's active span", async () => {
  const client = await connect(nodes[0].address, { secret, tracing: true });
  onTestFinished(() => client.close());
  const places = await Promise.all([...'abcdefghijklmnop'].map((key) => client.where(key)));
  const path = ['a', 'b', 'a'].map((node) => places.find(({ owner }) => owner === node)!.key);
  const caller = tracer.startSpan('checkout');
  await context.with(trace.setSpan(context.active(), caller), () => client.request(Pass, { path }));

  const hops = spans('process pass');
  expect(hops.map(({ attributes }) => attributes['slotmesh.node'])).toEqual(['a', 'b', 'a']);
  expect(hops.map(({ attributes }) => attributes['slotmesh.key'])).toEqual(path);
  expect(hops.map(parentOf)).toEqual([caller, hops[0], hops[1]].map(idOf));
  expect(new Set([caller, ...hops].map((span) => span.spanContext().traceId)).size).toBe(1);
});

test('an async handler runs inside its span, and a retry from the mailbox keeps its parent', async () => {
  const parent = 'b7ad6b7169203331';
  await nodes[0].client.request(Flaky, { key: 'k' }, { traceparent: `00-${'a'.repeat(32)}-${parent}-01` });
  const tries = spans('process flaky');
  expect(tries.map(({ status }) => status.code)).toEqual([SpanStatusCode.ERROR, SpanStatusCode.UNSET]);
  expect(tries.map(parentOf)).toEqual([parent, parent]);
  expect(spans('database').map(parentOf)).toEqual(tries.map(idOf));
});

test("a dead letter's retry keeps its parent", async () => {
  const { client } = nodes[0];
  const parent = 'c7ad6b7169203331';
  const traceparent = `00-${'a'.repeat(32)}-${parent}-01`;
  await expect(client.request(Broken, { key: 'k' }, { traceparent })).rejects.toThrow('broken');
  for await (const { id } of client.deadLetters()) await client.admin.retryDeadLetter(id).then(() => client.settled());
  expect(spans('process broken').map(parentOf)).toEqual([parent, parent]);
});

test('a flow that its caller did not sample leaves no span, and a malformed parent starts a new trace', async () => {
  const { client } = nodes[0];
  await client.request(Pass, { path: ['x', 'y'] }, { traceparent: `00-${'a'.repeat(32)}-${'b'.repeat(16)}-00` });
  expect(spans('process pass')).toEqual([]);
  await client.request(Pass, { path: ['x'] }, { traceparent: 'nonsense' });
  expect(spans('process pass').map(parentOf)).toEqual([undefined]);
});

test('with tracing off a node makes no span, though the process has an SDK', async () => {
  const { client, close } = await startNode({ ...common, id: 'plain' });
  onTestFinished(close);
  await client.request(Pass, { path: ['x', 'y'] }, { traceparent: `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01` });
  expect(exporter.getFinishedSpans()).toEqual([]);
});

test('a run is one trace, through its timers, steps and calls', async () => {
  await nodes[0].client.request(Place, { key: 'o1' });
  const names = ['place', 'checkout:wake', 'checkout:step', 'pass', 'checkout:answer'].map((it) => `process ${it}`);
  const all = [...names, 'provider'].map((name) => spans(name)[0]);
  expect(new Set(all.map((span) => span.spanContext().traceId)).size).toBe(1);
  expect(parentOf(spans('provider')[0])).toBe(idOf(spans('process checkout:step')[0]));
});
