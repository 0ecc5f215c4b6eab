import { expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { type Clock, sleep } from '../../src/base/world.ts';
import { PoisonCheck } from '../../src/engine/execute/poison-check.ts';
import { Outbox } from '../../src/engine/tables/outbox.ts';
import { type AnyEvent, defineApp, event, unit } from '../../src/index.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';
import { Faults } from './faults.ts';
import { stageOf } from './stage.ts';

const step = z.object({ key: z.string(), n: z.number() });
const lowered = step.extend({ key: z.string().toLowerCase() });

/** Events that all reach the lower-case key, each in its own way. Version 2 keys `moving` by another field. */
function eventsOf(wait: (n: number) => Promise<void>, version = 1): Record<string, AnyEvent> {
  return {
    plain: event<z.infer<typeof step>>('plain', { key: 'key' }),
    computed: event<z.infer<typeof step>>('computed', { key: ({ key }) => key.toLowerCase() }),
    lowered: event('lowered', { key: 'key', schema: lowered }),
    renamed: event('renamed', { key: 'to', schema: lowered.transform(({ key, n }) => ({ to: key, n })) }),
    slow: event('slow', { key: 'key', schema: lowered.refine(({ n }) => wait(n).then(() => true)) }),
    moving: event<{ key: string; other: string }>('moving', { key: version === 1 ? 'other' : 'key' }),
  };
}

function app(clock: Clock, version: number) {
  const events = Object.values(eventsOf((n) => sleep(clock, n < 0 ? -n : n % 7), version));
  let journal = unit('journal', { state: (): number[] => [] });
  for (const type of events) journal = journal.on(type, (it, ctx) => void ctx.state.push((it as { n: number }).n));
  return defineApp({ units: [journal] });
}

async function started(seed = 1) {
  const cluster = await SimulatedCluster.of(3, { app, settings: { slots: 16 } }, seed);
  const { scheduler } = cluster;
  const client = await cluster.connect();
  const typed = eventsOf(async () => {});
  const named: typeof typed = {};
  for (const name of Object.keys(typed)) named[name] = await scheduler.settle(client.event(name));
  const journal = (key: string) => scheduler.settle(client.settled().then(() => client.get('journal', key)));
  return { cluster, scheduler, client, typed, named, journal };
}

const upTo = (length: number) => Array.from({ length }, (_, n) => n);

test.each(upTo(4))(
  'events reach a key in the order sent, whatever schemas do to it, through faults: seed %i',
  async (seed) => {
    const { cluster, scheduler, client, typed, named, journal } = await started(seed + 1);
    const pick = <Item>(items: readonly Item[]): Item => items[Math.floor(cluster.random() * items.length)]!;
    const types = [typed, named].flatMap((all) => Object.values(all).filter(({ name }) => name !== 'moving'));
    const sent = new Map(['ann', 'bob', 'cyd'].map((key) => [key, [] as number[]]));
    const faults = new Faults(cluster, client);
    const calls: Promise<void>[] = [];
    for (let n = 0; n < 600; n++) {
      const [type, key] = [pick(types), pick([...sent.keys()])];
      const spelled = type.name === 'plain' ? key : key.replace(/./g, (letter) => pick([letter, letter.toUpperCase()]));
      sent.get(key)!.push(n);
      calls.push(client.send(type, { key: spelled, n }, { timeoutMs: 120_000 }));
      if (n % 150 === 100) faults.strike(['kill', 'power cut', 'restart', 'partition', 'reset links', 'join', 'pause']);
      if (n % 10 === 0) await scheduler.run(cluster.random() ** 4 * 200);
    }
    await faults.end();
    await scheduler.settle(Promise.all(calls), 120_000);
    for (const [key, numbers] of sent) expect(await journal(key), `the order at key ${key}`).toEqual(numbers);
  },
);

test('an event that was asked for by name keeps its order after a deploy has changed its key', async () => {
  const { cluster, scheduler, client, named, journal } = await started();
  await scheduler.settle(stageOf(cluster, client).deploy(2));
  await scheduler.run(100);
  for (const n of upTo(50)) void client.send(named.moving!, { key: 'ann', other: `o${n}`, n });
  expect(await journal('ann')).toEqual(upTo(50));
});

test("a client that declares another key than the cluster's is acknowledged only at the right one, and learns", async () => {
  const { scheduler, client, typed, journal } = await started();
  const outdated = event('lowered', { key: 'key' });
  // So an event that one node passes to another would lose the race against the client's next.
  const held = vi.spyOn(Outbox.prototype, 'release').mockImplementation(() => {});
  await scheduler.settle(client.send(outdated, { key: 'ANN', n: 0 }));
  await scheduler.settle(client.send(typed.plain!, { key: 'ann', n: 1 }));
  const { calls, contexts } = { ...held.mock };
  held.mockRestore();
  for (const [index, args] of calls.entries()) contexts[index].release(...args);
  for (const n of upTo(20)) void client.send(outdated, { key: ['ANN', 'Ann', 'ann', 'aNn'][n % 4], n: n + 2 });
  expect(await journal('ann')).toEqual(upTo(22));
});

test('settled and close wait for an event that a node has sent back, and one whose key is random arrives once', async () => {
  let runs = 0;
  const Fresh = event('fresh', { key: 'id', schema: z.object({ id: z.string().default(() => `id${runs++}`) }) });
  let handled = 0;
  const counting = () => defineApp({ units: [unit('sink').on(Fresh, () => void handled++)] });
  const cluster = await SimulatedCluster.of(3, { app: counting, settings: { slots: 16 } });
  const client = await cluster.connect();
  for (const count of [10, 20]) {
    for (const _ of upTo(10)) void client.send(Fresh, {});
    await cluster.scheduler.settle(client.settled());
    expect(handled).toBe(count);
  }
  await cluster.scheduler.settle(Promise.all([client.send(Fresh, {}), client.close()]));
});

test('events that are held behind a slow schema time out, abort and close as not applied, and free those behind', async () => {
  const { cluster, scheduler, client, typed, journal } = await started();
  const send = (name: string, n: number, options?: object) =>
    client.send(typed[name]!, { key: 'ann', n }, options).catch(({ code, outcome }) => `${code} ${outcome}`);
  const stop = new AbortController();
  const calls = [send('slow', -5000, { signal: stop.signal }), send('plain', 1, { timeoutMs: 100 }), send('plain', 2)];
  await scheduler.run(200);
  stop.abort();
  const ends = await scheduler.settle(Promise.all(calls), 100);
  expect(ends).toEqual(['ABORTED not-applied', 'TIMEOUT not-applied', undefined]);

  const other = await cluster.connect();
  const closing = other.send(typed.slow!, { key: 'ann', n: -5000 }).catch((error) => error);
  await scheduler.settle(other.close({ timeoutMs: 100 }));
  expect(await closing).toMatchObject({ code: 'CLOSED', outcome: 'not-applied' });
  void send('slow', -6000);
  expect(await journal('ann')).toEqual([2, -6000]);
});

test('a schema that was at work for a client when its node died runs next as a suspect', async () => {
  const { cluster, scheduler, client, named } = await started();
  const suspected = vi.spyOn(PoisonCheck.prototype, 'run');
  onTestFinished(() => suspected.mockRestore());
  let asked = '';
  cluster.network.onTraffic = (address, way, frame) => {
    if (way !== 'sent' && frame.includes('keySlots')) asked ||= address;
  };
  const sending = client.send(named.slow!, { key: 'ann', n: -100 });
  await scheduler.until(() => asked !== '');
  cluster.machines.find(({ address }) => address === asked)!.kill();
  await scheduler.settle(sending);
  expect(suspected.mock.calls.map(([id]) => id)).toEqual([expect.stringMatching(/^schema c.*\.1$/)]);
});
