import { expect, test } from 'vitest';
import { decode } from '../../src/base/codec.ts';
import type { DirectoryCalls, MemberRenewal } from '../../src/directory/messages.ts';
import { nextOrder, orderFor, regroupSize } from '../../src/directory/order.ts';
import { rangeOf } from '../../src/directory/range.ts';
import { Connection } from '../../src/wire/connection.ts';
import { Kind } from '../../src/wire/kinds.ts';
import { SimulatedClock } from '../simulator/clock.ts';
import { directoryBearer, type Process } from '../simulator/directory.ts';
import { churn } from './churn.ts';
import { idsOf, plain, treeOf } from './tree.ts';

test('the order follows from the hop limit and the size, also at exact powers, and falls late', () => {
  expect([248, 249].map((size) => orderFor(size, 4))).toEqual([9, 11]);
  expect([orderFor(25_000, 5), orderFor(55_000, 6), orderFor(1, 3), orderFor(9, 2)]).toEqual([21, 15, 3, 11]);
  expect(regroupSize(9, 4)).toBe(249);
  expect([249, 248, 150].map((size) => nextOrder(11, size, 2))).toEqual([11, 11, 9]);
});

test.each([2, 3, 5])('with a limit of %i, every member is located within it, from any node', async (hopLimit) => {
  const { tree, scheduler } = await treeOf(40, hopLimit);
  for (const { directory } of tree.nodes) {
    const all = [...tree.processes.values()];
    const records = await scheduler.settle(Promise.all(all.map(({ id }) => directory!.locate(id))));
    expect(records.map(({ address }) => address)).toEqual(all.map(({ address }) => address));
    expect(Math.max(...records.map(({ hops }) => hops))).toBeLessThanOrEqual(hopLimit);
    await expect(scheduler.settle(directory!.locate('nobody'))).rejects.toMatchObject({ code: 'NOT_FOUND' });
  }
});

test('hops are the messages that carry a lookup', async () => {
  const { tree, scheduler, locate } = await treeOf(40, 4);
  await scheduler.run(5000);
  let sent = 0;
  tree.network.onTraffic = (_, way, frame) => {
    if (way === 'sent' && frame[0] === Kind.call && /\.(ask|read)$/.test(decode<string[]>(frame, 1)[1]!)) sent++;
  };
  for (const { id } of tree.members) {
    sent = 0;
    expect((await locate(id)).hops).toBe(sent);
  }
});

test('groups split as members join and merge as they leave, M follows N, and routes stay near 2M', async () => {
  const { tree, scheduler, find } = await treeOf(150);
  await scheduler.run(5000);
  await tree.settled();
  const { order } = tree.top!.bulletin;
  expect(order).toBe(orderFor(153, 3));
  const routes = tree.members.map(({ member }) => member.routes().length).sort((a, b) => a - b);
  expect(routes[100], 'its super node and the nodes').toBeLessThanOrEqual(4);
  expect(routes.at(-1)).toBeLessThanOrEqual(2 * order);

  for (const process of tree.members.slice(10)) await scheduler.settle(tree.leave(process));
  await scheduler.run(3000);
  await tree.settled();
  expect(tree.top!.bulletin.order).toBe(orderFor(13, 3));
  expect(idsOf(await find())).toEqual(idsOf([...tree.processes.values()]));
});

test('a new group is led by its member of highest capacity, of those that lead no other', async () => {
  const { tree, scheduler, ledAt, processOf } = await treeOf(60, 3, (at) => ({ capacity: 10 + at }));
  await scheduler.run(5000);
  const old = ledAt(0).find((group) => group.held().length > Math.ceil(group.bulletin.order / 2))!;
  const idle = old.held().flatMap(({ entry }) => (processOf(entry).member.groups.size === 0 ? [processOf(entry)] : []));
  const [best] = idle.sort((a, b) => b.member.candidate().capacity - a.member.candidate().capacity);
  await scheduler.settle(tree.leave(processOf(old.route)));
  expect([...best!.member.groups.values()].map(({ route }) => route.from)).toEqual([old.route.from]);
});

test('a member renews with its own super node alone, at random intervals', async () => {
  const { tree, scheduler } = await treeOf(30);
  await scheduler.run(8000);
  const { address, endpoint } = tree.members.find(({ member }) => member.groups.size === 0)!;
  const sentMs: number[] = [];
  tree.network.onTraffic = (from, way) => void (from === address && way === 'sent' && sentMs.push(scheduler.nowMs));
  await scheduler.run(12_000);
  const gaps = sentMs.slice(1).map((atMs, at) => Math.round(atMs - sentMs[at]!));
  expect(gaps.every((gapMs) => gapMs > 990 && gapMs < 1510)).toBe(true);
  expect(new Set(gaps).size).toBeGreaterThan(5);
  expect(endpoint.links.size).toBe(1);
});

test('find filters by label, service, memory and load, least loaded first', async () => {
  const { find } = await treeOf(40, 3, (at) => ({
    id: `m${at}`,
    resources: () => ({
      load: 1 - at / 100,
      freeMemoryBytes: at * 1000,
      labels: { side: at % 2 ? 'odd' : 'even' },
      services: at % 10 ? [] : ['thumbnails'],
    }),
  }));
  const ids = async (filter: object) => (await find(filter)).map(({ id }) => id);
  expect(await ids({ service: 'thumbnails' })).toEqual(['m30', 'm20', 'm10', 'm0']);
  expect(await ids({ labels: { side: 'odd' }, minFreeMemoryBytes: 36_000 })).toEqual(['m39', 'm37']);
  expect(await ids({ maxLoad: 0.625, minFreeMemoryBytes: 1 })).toEqual(['m39', 'm38']);
  expect(await ids({ labels: { constructor: 'x' } })).toEqual([]);
  for (const filter of [null, [], { label: {} }, { labels: { a: 1 } }, { maxLoad: Number.NaN }, { service: 3 }]) {
    await expect(find(filter as never)).rejects.toMatchObject({ code: 'BAD_INPUT' });
  }
});

test.each([
  ['killed', 0, 500],
  ['killed', 1, 1500],
  ['without power', 0, 10_000],
  ['without power', 1, 13_000],
])(
  'a super node %s at level %i is replaced by its parent, and find leaves out nobody else',
  async (how, level, withinMs) => {
    const { tree, scheduler, find, locate, ledAt, processOf } = await treeOf(60, 4);
    await scheduler.run(5000);
    const before = tree.groups;
    const dead = processOf(ledAt(level)[0]!.route);
    const startMs = scheduler.nowMs;
    tree.crash(dead, how === 'killed');
    expect(idsOf(await find())).toEqual(idsOf([...tree.processes.values()]));
    await expect(locate(dead.id)).rejects.toMatchObject({ code: 'NOT_FOUND' });
    // The dead member's own entry lasts for a second more.
    expect(scheduler.nowMs - startMs).toBeLessThan(withinMs + 1500);
    await tree.settled();
    expect(before.filter((group) => !tree.groups.includes(group)).length).toBeLessThanOrEqual(5);
  },
);

test('a super node that closes is gone at once, frees its id, and costs no wait', async () => {
  const { tree, scheduler, find, locate, ledAt, processOf } = await treeOf(40, 4);
  for (const level of [0, 1]) {
    const closing = processOf(ledAt(level)[0]!.route);
    const startMs = scheduler.nowMs;
    await scheduler.settle(tree.leave(closing));
    await expect(locate(closing.id)).rejects.toMatchObject({ code: 'NOT_FOUND' });
    await tree.grow(1, () => ({ id: closing.id }));
    expect(await find()).toHaveLength(43);
    expect(scheduler.nowMs - startMs).toBeLessThan(600);
    await tree.settled();
  }
});

test('find leaves out a member whose lease has ended, but waits for a silent node and names it', async () => {
  const { tree, scheduler, find } = await treeOf(10, 2);
  const [member, node] = [tree.members[0]!, tree.nodes[1]!];
  member.clock.pause();
  expect(idsOf(await find())).toEqual(idsOf([...tree.processes.values()].filter((one) => one !== member)));
  member.clock.resume();
  node.clock.pause();
  scheduler.after(4000, () => node.clock.resume());
  expect(await find()).toHaveLength(13);
  node.clock.pause();
  const stuck = scheduler.settle(tree.nodes[0]!.directory!.find(), 60_000);
  await expect(stuck).rejects.toMatchObject({ code: 'UNREACHABLE', message: expect.stringContaining('n2 at') });
});

test("a live member's id and a node's are refused, and a dead member's is free once its lease ends", async () => {
  const { tree, scheduler, locate } = await treeOf(10, 3, () => ({ role: 'token' }));
  const [holder] = tree.members as [Process];
  const twins = [holder.id, 'n2'].map((id) => tree.add({ id }));
  await scheduler.run(1000);
  expect(twins.map(({ trouble }) => `${trouble?.code}: ${trouble?.message}`)).toEqual([
    `REFUSED: the id "${holder.id}" belongs to a live member at ${holder.address}; choose another`,
    'REFUSED: the id "n2" belongs to a node of the cluster; choose another',
  ]);
  tree.crash(holder, false);
  await scheduler.until(() => twins[0]!.joinedMs, 8000);
  expect(await locate(holder.id)).toMatchObject({ address: twins[0]!.address });
});

test('a member with only a token leads nothing, and can neither alter nor hide a record', async () => {
  const { tree, scheduler, find, locate } = await treeOf(20, 3, () => ({ role: 'token' }));
  const [other] = tree.members as [Process];
  const endpoint = tree.network.attach('token:7400', new SimulatedClock(scheduler), 'token', directoryBearer);
  const enter = async (id: string, changed: Partial<MemberRenewal> = {}, says: object = {}) => {
    const entrance = new Connection<DirectoryCalls>(endpoint.dial('n3:7400', 'data'));
    const { address, group } = await entrance.call('directory.seek', { level: 0, hash: rangeOf(id).from });
    const connection = new Connection<DirectoryCalls>(endpoint.dial(address, 'data'));
    connection.methods = { 'directory.read': () => ({ ...plain, ...says }) };
    const self = { id, address: 'token:7400', capacity: 1e9, claim: 'mine', isNode: true, leads: 0 };
    const renewal = { ...self, group, ticket: undefined, isLeaving: false, bulletin: -1, ...changed };
    return { connection, group, ...(await connection.call('directory.renew', renewal)) };
  };
  const entered = (...args: Parameters<typeof enter>) => scheduler.settle(enter(...args));

  expect(await entered(other.id)).toMatchObject({ kind: 'taken' });
  expect(await entered('n2')).toMatchObject({ kind: 'taken' });
  await entered(other.id, { isLeaving: true });
  await entered('large', {}, { labels: { text: 'x'.repeat(5000) } });
  await entered('odd', {}, { labels: null });
  const { connection, group } = await entered('liar', {}, { id: other.id, kind: 'node', hasLease: true });
  expect(await locate('liar')).toEqual({
    ...plain,
    id: 'liar',
    address: 'token:7400',
    capacity: 1e9,
    kind: 'member',
    hops: expect.any(Number),
  });
  expect(await locate(other.id)).toMatchObject({ address: other.address });
  expect(idsOf(await find())).toEqual(idsOf([{ id: 'liar' }, ...tree.processes.values()]));
  for (const call of ['freeze', 'retire', 'install', 'report', 'moved', 'top', 'ask']) {
    const refused = scheduler.settle(connection.call(`directory.${call}` as 'directory.freeze', { group }));
    await expect(refused).rejects.toMatchObject({ code: 'FORBIDDEN' });
  }
  await expect(entered('bad', { claim: 7 as never })).rejects.toMatchObject({ code: 'BAD_FRAME' });
  expect(tree.groups.every(({ route }) => route.id[0] === 'n')).toBe(true);

  // While the tree is rebuilt, an id is taken only with a ticket that a super node has sealed.
  other.clock.pause();
  for (const node of tree.nodes) tree.crash(node);
  for (const id of ['n1', 'n2', 'n3']) tree.startNode(id);
  await scheduler.run(4000);
  expect(await entered(other.id, { ticket: { atMs: 2e12, seal: Buffer.alloc(16) } })).toMatchObject({ kind: 'wait' });
  other.clock.resume();
  expect(await locate(other.id)).toMatchObject({ address: other.address });
});

test('under churn, partitions and restarts no answer is wrong, no id is taken, and the tree mends', async () => {
  const tallies = [];
  for (const seed of [1, 2, 3, 4]) tallies.push(await churn(seed, 20, 15_000));
  expect(tallies.every(({ finds, locates }) => finds > 0 && locates > 0)).toBe(true);
  expect(tallies.some(({ twinsRefused }) => twinsRefused > 0)).toBe(true);
});

test.each(['secret', 'token'] as const)(
  'members with a %s find their way back after a long partition',
  async (role) => {
    const { tree, scheduler, find } = await treeOf(24, 4, () => ({ role }));
    const [near, far] = [[...tree.nodes, ...tree.members.slice(0, 12)], tree.members.slice(12)];
    tree.network.partition(
      near.map(({ address }) => address),
      far.map(({ address }) => address),
    );
    expect(idsOf(await find())).toEqual(idsOf(near));
    await scheduler.run(20_000);
    tree.network.heal();
    expect(await tree.settled()).toBeLessThan(8000);
    expect(await find()).toHaveLength(27);
  },
);
