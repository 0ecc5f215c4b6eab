// Units that share no event never wait for each other, and each still sees a key's events in the order sent.
import fc from 'fast-check';
import { defineApp, event, unit } from 'slotmesh';
import { describe, expect, test } from 'vitest';
import { type Clock, sleep } from '../../src/base/world.ts';
import { all, gate, start } from '../app/rig.ts';
import { stageOf } from '../promises/stage.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';
import { restart } from './rig.ts';

const keyed = <Rest>(name: string) => event<{ key: string } & Rest>(name, { key: 'key' });

describe('while order 42 is at work', () => {
  const Ship = keyed('ship');
  const Visit = keyed('visit').returns<number>();
  const Visits = keyed('visits').returns<number>();
  const Mail = keyed('mail');
  const timed = { Visit, Mail, Ship };
  const Remind = keyed<{ event: keyof typeof timed; to: string }>('remind');

  async function shipping(ship: () => void | Promise<void> = () => new Promise(() => {})) {
    const order = unit('order', { attempts: 20 }).on(Ship, ship);
    const customer = unit('customer', { state: () => ({ visits: 0 }) })
      .on(Visit, (_, ctx) => ctx.reply(++ctx.state.visits))
      .on(Remind, ({ event, to }, ctx) => ctx.timer('reminder', 1000, timed[event], { key: to }))
      .query(Visits, (_, ctx) => ctx.state.visits);
    const mailer = unit('mailer', { state: () => ({ sent: 0 }) }).on(Mail, (_, ctx) => void ctx.state.sent++);
    const { client, advance } = await start([order, customer, mailer], { graceMs: 0 });
    /** The reply that has come once nothing is left to run at this instant. */
    async function replyNow(request: Promise<number>): Promise<unknown> {
      const reply = request.catch((error) => error);
      await advance(0);
      return Promise.race([reply, 'still waiting']);
    }
    return { client, advance, replyNow, customer, mailer, begin: () => client.send(Ship, { key: '42' }) };
  }

  test('customer 42 answers requests and queries', async () => {
    const { client, replyNow, begin } = await shipping();
    await begin();
    await begin();
    expect(await replyNow(client.request(Visit, { key: '42' }))).toBe(1);
    expect(await replyNow(client.request(Visits, { key: '42' }))).toBe(1);
    expect(await replyNow(client.request(Visit, { key: '42' }, { id: 'second' }))).toBe(2);
  });

  test('customer 42 answers though the order is waiting for its next attempt', async () => {
    const { client, replyNow, begin } = await shipping(() => {
      throw new Error('the carrier is away');
    });
    await begin();
    expect(await replyNow(client.request(Visit, { key: '42' }))).toBe(1);
  });

  test.each([
    ['itself', 'Visit', '42', 'customer', { visits: 1 }],
    ['another key', 'Visit', '7', 'customer', { visits: 1 }],
    ['another unit', 'Mail', '42', 'mailer', { sent: 1 }],
    ['another key of another unit', 'Mail', '7', 'mailer', { sent: 1 }],
  ] as const)("customer 42's timer for %s fires on time", async (_, event, to, unitName, state) => {
    const { client, advance, begin } = await shipping();
    await client.send(Remind, { key: '42', event, to });
    await begin();
    await advance(1000);
    expect(await client.get(unitName, to)).toEqual(state);
  });

  test("customer 7's timer for customer 42 fires on time", async () => {
    const { client, advance, begin, customer } = await shipping();
    await client.send(Remind, { key: '7', event: 'Visit', to: '42' });
    await begin();
    await advance(1000);
    expect(await client.get(customer, '42')).toEqual({ visits: 1 });
  });

  test('customer 42 answers though its own timer has fired for that order', async () => {
    const { client, advance, replyNow, begin } = await shipping();
    await client.send(Remind, { key: '42', event: 'Ship', to: '42' });
    await begin();
    await advance(1000);
    expect(await replyNow(client.request(Visit, { key: '42' }))).toBe(1);
  });
});

describe('where a shares an event with b, and b another with c', () => {
  /** Sends events that are named after the units that take them. Unit a hangs in its first. */
  async function seenBeforeAndAfter(sent: string[]) {
    const { open, opened } = gate();
    const events = new Map(['a', 'ab', 'b', 'bc', 'c'].map((name) => [name, keyed(name)]));
    const units = [...'abc'].map((name) =>
      [...events.values()]
        .filter((taken) => taken.name.includes(name))
        .reduce(
          (made, taken) =>
            made.on(taken, (_, ctx) => {
              ctx.state.push(taken.name);
              return name === 'a' ? opened.then(() => {}) : undefined;
            }),
          unit(name, { state: () => [] as string[] }),
        ),
    );
    const { client, advance } = await start(units, { graceMs: 0 });
    const seen = async () =>
      Object.fromEntries(await Promise.all(units.map(async (it) => [it.name, (await client.get(it, 'k')) ?? []])));
    for (const name of sent) await client.send(events.get(name)!, { key: 'k' });
    await advance(0);
    const before = await seen();
    open();
    await client.settled();
    return { before, after: await seen() };
  }

  test('b and c go on while a is at work on an event of its own', async () => {
    const { before } = await seenBeforeAndAfter(['a', 'c', 'bc', 'b']);
    expect(before).toEqual({ a: [], b: ['bc', 'b'], c: ['c', 'bc'] });
  });

  test('c goes on while a is at work on the event that it shares with b', async () => {
    const { before, after } = await seenBeforeAndAfter(['ab', 'b', 'c']);
    expect(before).toEqual({ a: [], b: [], c: ['c'] });
    expect(after).toEqual({ a: ['ab'], b: ['ab', 'b'], c: ['c'] });
  });

  test('c waits only from the event that b must see after one that waits for a', async () => {
    const { before, after } = await seenBeforeAndAfter(['a', 'ab', 'c', 'bc', 'c', 'b']);
    expect(before).toEqual({ a: [], b: [], c: ['c'] });
    expect(after).toEqual({ a: ['a', 'ab'], b: ['ab', 'bc', 'b'], c: ['c', 'bc', 'c'] });
  });
});

test("each unit sees a key's events in the order sent, through restarts and deploys that change who takes them", async () => {
  const unitNames = ['a', 'b', 'c'];
  const events = ['w', 'x', 'y', 'z'].map((name) => keyed<{ n: number; slowIn: string; delayMs: number }>(name));
  const takers = fc.oneof(
    fc.subarray(unitNames, { minLength: 1, maxLength: 1 }),
    fc.subarray(unitNames, { minLength: 1 }),
  );
  /** For each event, the units that take it. */
  const version = fc.array(takers, { minLength: events.length, maxLength: events.length });
  const send = fc.record({
    type: fc.nat(events.length - 1),
    key: fc.constantFrom('k', 'k', 'k', 'other'),
    slowIn: fc.constantFrom(...unitNames),
    delayMs: fc.constantFrom(0, 0, 30, 400),
    thenMs: fc.constantFrom(0, 0, 10, 100),
  });
  const phase = fc.record({
    sends: fc.array(send, { minLength: 3, maxLength: 10 }),
    change: fc.constantFrom('deploy', 'deploy', 'restart', 'kill'),
    next: version,
  });

  const phases = fc.array(phase, { minLength: 2, maxLength: 4 });
  const property = fc.asyncProperty(fc.constantFrom(1, 1, 3), version, phases, async (nodes, first, phases) => {
    const versions = [first];
    const unitOf = (name: string, clock: Clock, takersOf: string[][]) =>
      events
        .filter((_, type) => takersOf[type]!.includes(name))
        .reduce(
          (made, taken) =>
            made.on(taken, ({ n, slowIn, delayMs }, ctx) => {
              ctx.state.push(n);
              return slowIn === name && delayMs > 0 ? sleep(clock, delayMs) : undefined;
            }),
          // An event that is never sent keeps the unit, and so its state, in every version.
          unit(name, { state: () => [] as number[] }).on(keyed(`only-${name}`), () => {}),
        );
    const app = (clock: Clock, version: number) =>
      defineApp({ units: unitNames.map((name) => unitOf(name, clock, versions[version - 1]!)) });
    const cluster = await SimulatedCluster.of(nodes, { app, settings: { slots: 4 } });
    const { scheduler } = cluster;
    const client = await cluster.connect();

    const sent: { key: string; type: number; version: number }[] = [];
    const commits: Promise<void>[] = [];
    for (const { sends, change, next } of phases) {
      for (const { type, key, slowIn, delayMs, thenMs } of sends) {
        commits.push(client.send(events[type]!, { key, n: sent.length, slowIn, delayMs }));
        sent.push({ key, type, version: versions.length });
        if (thenMs > 0) await scheduler.run(thenMs);
      }
      const owner = cluster.machine((await scheduler.settle(client.where('k'))).owner!);
      if (change === 'deploy') await scheduler.settle(stageOf(cluster, client).deploy(versions.push(next)));
      else if (change === 'restart') await restart(cluster, owner.id);
      else {
        owner.kill();
        owner.start();
      }
      await cluster.healthy();
    }
    await scheduler.settle(Promise.all(commits).then(() => client.settled()));

    const seenBy = sent.map(() => [] as string[]);
    for (const name of unitNames) {
      for (const { key, state } of await scheduler.settle(all(client.scan(name)))) {
        // An event that a deploy gives to a unit while it waits comes after those that the unit has run by then.
        const own = state.filter((n) =>
          versions.slice(sent[n]!.version - 1).every((it) => it[sent[n]!.type]!.includes(name)),
        );
        expect(own, `the order in which ${name} saw the events of ${key}`).toEqual(own.toSorted((a, b) => a - b));
        for (const n of state) seenBy[n]!.push(name);
      }
    }
    for (const [n, { type, version }] of sent.entries()) {
      const allowed = versions.slice(version - 1).map((takersOf) => takersOf[type]);
      expect(allowed, `the units that saw event ${n} are those of one version`).toContainEqual(seenBy[n]);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 15 });
});
