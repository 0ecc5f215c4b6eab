import { beforeAll, describe, expect, test } from 'vitest';
import { claimedId } from '../../src/base/ids.ts';
import { Writer } from '../../src/base/writer.ts';
import type { Client } from '../../src/client/client.ts';
import { event } from '../../src/index.ts';
import { serveToken } from '../../src/node/token-calls.ts';
import { Connection } from '../../src/wire/connection.ts';
import { writeHead } from '../../src/wire/entry.ts';
import { writeEventsHead } from '../../src/wire/events-frame.ts';
import { SimulatedClock } from '../simulator/clock.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';
import app, { account, checkout, Messages, Pay, Payments, Place, room, Say } from './app.ts';

let cluster: SimulatedCluster;
let owner: Client;
const run = <Result>(work: Promise<Result>) => cluster.scheduler.settle(work);
const scoped = (scopes: object) => cluster.connect('token', { send: [], read: [], subscribe: [], ...scopes });
const first = async <Item>(items: AsyncIterable<Item>) => {
  for await (const item of items) return item;
};
const codeOf = (work: Promise<unknown>) =>
  run(
    work.then(
      () => 'allowed',
      ({ code }) => code,
    ),
  );
const ownEvent = (name: string, key: string) => ({ ...event<never>('own', { key: key as never }), name });

beforeAll(async () => {
  cluster = await SimulatedCluster.of(2, { app: () => app, settings: { slots: 8 } });
  owner = await cluster.connect();
  await run(
    Promise.all([owner.request(Say, { room: 'a', text: 'hi' }), owner.request(Pay, { account: 'a', cents: 5 })]),
  );
});

describe('a token with scopes', () => {
  const grant = { subject: 'ada', expiresInMs: 1000 };
  /** By the scope that each needs. */
  const callsOf = (client: Client, [Event, payload], unit, topic) => ({
    send: [
      () => client.send(Event, payload),
      () => client.request(Event, payload, { id: 'one' }),
      () => client.sendAll(Event, [payload], { feed: 'named' }),
      () => client.event(Event.name),
      () => client.grant({ ...grant, send: [{ event: Event }] }),
    ],
    read: [
      () => client.get(unit, 'a'),
      () => client.get(unit, 'a', { timeoutMs: 1000 }),
      () => first(client.watch(unit, 'a')),
      () => first(client.scan(unit)),
      () => first(client.openWindows(unit)),
      () => client.select(unit, { by: Object.keys(unit.indexes)[0] }),
      () => client.count(unit, { by: Object.keys(unit.indexes)[0] }),
      () => client.grant({ ...grant, read: [{ unit }] }),
    ],
    subscribe: [
      () => first(client.subscribe(topic, { from: 'start' })),
      () => client.grant({ ...grant, subscribe: [{ topic }] }),
    ],
  });

  test.each([
    ['send', 'say'],
    ['send', 'speak'],
    ['read', 'room'],
    ['read', 'channel'],
    ['subscribe', 'messages'],
    ['subscribe', 'lines'],
  ])('--%s %s allows that, and nothing else', async (verb, name) => {
    const client = await scoped({ [verb]: [name] });
    const ofRooms = callsOf(client, [Say, { room: 'a', text: 'hi' }], room, Messages);
    for (const [needed, calls] of Object.entries(ofRooms)) {
      for (const call of calls) expect(await codeOf(call()), `${call}`).toBe(needed === verb ? 'allowed' : 'FORBIDDEN');
    }
    const others = [
      ...Object.values(callsOf(client, [Pay, { account: 'a', cents: 1 }], account, Payments)).flat(),
      () => client.status(),
      () => client.where('a'),
      () => client.locate('n1'),
      () => client.find(),
      () => first(client.deadLetters()),
      () => first(client.scan('$sources')),
      () => client.cancel(checkout, 'a'),
      () => client.admin.delete(room, 'a'),
      () => client.admin.revokeSubject('ada'),
    ];
    for (const call of others) expect(await codeOf(call()), `${call}`).toBe('FORBIDDEN');
    expect(await run(owner.get(account, 'a'))).toEqual({ cents: 5 });
    expect(JSON.stringify(await run(client.outline()))).not.toMatch(/pay|account|checkout/);
    await run(client.close());
  });

  test('has its own calls answered among forbidden ones', async () => {
    const client = await scoped({ send: ['say'], read: ['room'] });
    const mixed = [
      client.request(Pay, { account: 'b', cents: 1 }),
      client.request(Say, { room: 'b', text: 'hi' }),
      client.get(account, 'a'),
      client.get(room, 'a'),
    ];
    expect((await run(Promise.allSettled(mixed))).map(({ status }) => status)).toEqual([
      'rejected',
      'fulfilled',
      'rejected',
      'fulfilled',
    ]);
  });

  test("cancels a run only by the scope WORKFLOW:cancel, and sends none of a workflow's other events", async () => {
    const [starter, canceller] = [
      await scoped({ send: ['place'] }),
      await scoped({ send: ['checkout:cancel', 'checkout:step'] }),
    ];
    await run(starter.send(Place, { order: 'o' }));
    expect(await codeOf(starter.cancel(checkout, 'o'))).toBe('FORBIDDEN');
    expect(await codeOf(canceller.send(ownEvent('checkout:step', 'key'), { key: 'o' } as never))).toBe('FORBIDDEN');
    expect(await run(canceller.cancel(checkout, 'o'))).toBe(true);
  });

  test("runs a source of its own event, and neither reads nor moves another's", async () => {
    const client = await scoped({ send: ['say'] });
    const feed = (by: Client, source: string, name: string, from: number) => {
      const batch = { source, origin: 'file', event: name, from, to: from + 1, payloads: Buffer.of(), unreadable: 0 };
      return by.request(ownEvent('$feed', 'source'), { ...batch, isScoped: false } as never);
    };
    await run(feed(owner, 'bank', 'pay', 0));
    for (const from of [0, 1])
      expect(await run(feed(client, 'chat', 'say', from))).toMatchObject({ outcome: 'committed' });
    expect(await run(client.get('$sources', 'chat'))).toMatchObject({ position: 2 });
    expect(await codeOf(feed(client, 'chat', 'pay', 2))).toBe('FORBIDDEN');
    expect(await codeOf(client.get('$sources', 'bank'))).toBe('FORBIDDEN');
    expect(await run(feed(client, 'bank', 'say', 1))).toEqual({ outcome: 'stale' });
    expect(await run(owner.get('$sources', 'bank'))).toMatchObject({ position: 1, event: 'pay' });
  });

  test('cannot make a call that is added later', () => {
    const scopes = { send: ['say'], read: ['room'], subscribe: ['messages'] };
    const connection = new Connection({ role: 'token', bearer: { scopes } } as never);
    serveToken(connection, { added: () => 'done' }, { app } as never);
    expect(() => connection.methods.added({ unit: 'room' }, connection)).toThrow('closed to a token with scopes');
  });
});

describe("a token's link", () => {
  const [own, other] = [claimedId('mine'), claimedId('theirs')];
  let links = 0;

  async function open(claim?: string) {
    const endpoint = cluster.network.attach(`link${++links}`, new SimulatedClock(cluster.scheduler), 'token');
    const connection = new Connection(endpoint.dial('n1:7400', 'data'));
    connection.onFrame = () => {};
    if (claim) await run(connection.call('hello', { client: claimedId(claim), cluster: '', claim }));
    return connection;
  }

  /** Whether the node keeps the link after such an event. */
  async function takes(connection: Connection, sender: string, trace: object = {}) {
    const writer = new Writer();
    writeEventsHead(writer, { frame: 1, sender, lowWatermark: 0, suspicion: 0, resumed: [] });
    writer.u16(0);
    writer.uint(1);
    writeHead(writer, '$void', { tracking: 0, depth: 0, barrier: 0, ...trace } as never);
    writer.value(null, 'payload', 1);
    connection.link.send(writer.take());
    return (await codeOf(connection.call('routes', null))) === 'allowed';
  }

  test('cannot greet as another client, with or without a claim of its own', async () => {
    for (const claim of [undefined, 'mine', other]) {
      expect(await codeOf((await open()).call('hello', { client: other, cluster: '', claim }))).toBe('FORBIDDEN');
    }
    const again = (await open('mine')).call('hello', { client: other, cluster: '', claim: 'theirs' });
    expect(await codeOf(again)).toBe('FORBIDDEN');
  });

  test.each([
    ['acknowledge', { reportBatch: 1 }],
    ['settle', { barrier: 0 }],
    ['reportFeeds', { slot: 0, lastNumber: 9, feeds: [] }],
    ['keySlots', { slot: 0, entries: Buffer.of(), suspicion: 0 }],
  ])('may call %s for its own client alone', async (method, args) => {
    const connection = await open('mine');
    expect(await codeOf(connection.call(method, { ...args, client: other }))).toBe('FORBIDDEN');
    expect(await codeOf((await open()).call(method, { ...args, client: own }))).toBe('FORBIDDEN');
    expect(await codeOf(connection.call(method, { ...args, client: own }))).not.toBe('FORBIDDEN');
  });

  test('sends events as its own client alone', async () => {
    expect(await takes(await open('mine'), own)).toBe(true);
    expect(await takes(await open('mine'), other)).toBe(false);
    expect(await takes(await open('mine'), 'ng1')).toBe(false);
    expect(await takes(await open(), own)).toBe(false);
  });

  test.each([
    { caller: { slot: 0, event: 'checkout:answer', key: 'o', run: 'r', index: 0 } },
    { tick: { dueMs: 0, missed: 0, schedule: '' } },
    { subject: 'ada' },
    { idempotencyKey: 'id@subject\0' },
  ])('is closed for a field that only nodes set: %j', async (trace) => {
    expect(await takes(await open('mine'), own, trace)).toBe(false);
  });
});
