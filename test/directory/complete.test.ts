// A lookup that cannot be complete waits or fails, and never passes for complete.
import { expect, onTestFinished, test } from 'vitest';
import { decode } from '../../src/base/codec.ts';
import { limits } from '../../src/base/limits.ts';
import type { DirectoryCalls } from '../../src/directory/messages.ts';
import { rangeOf } from '../../src/directory/range.ts';
import { Connection } from '../../src/wire/connection.ts';
import { Kind } from '../../src/wire/kinds.ts';
import { SimulatedClock } from '../simulator/clock.ts';
import { directoryBearer, type Process, type SimulatedDirectory } from '../simulator/directory.ts';
import { idsOf, plain, treeOf } from './tree.ts';

/** Runs the task once, when the next such call has been sent and has yet to arrive. */
function onCall(tree: SimulatedDirectory, method: string, task: (sender: Process) => void): void {
  tree.network.onTraffic = (from, way, frame) => {
    if (way !== 'sent' || frame[0] !== Kind.call || decode<string[]>(frame, 1)[1] !== method) return;
    tree.network.onTraffic = undefined;
    tree.scheduler.after(0, () => task(tree.processes.get(from)!));
  };
}

/** Starts a `find` every so often, and gives the ids that any left out of those that still run. */
async function missedIn(tree: SimulatedDirectory, forMs: number, everyMs = 500): Promise<string[]> {
  const finds = [];
  for (let atMs = 0; atMs < forMs; atMs += everyMs) {
    finds.push(tree.nodes.at(-1)!.directory!.find().then(idsOf));
    await tree.scheduler.run(everyMs);
  }
  const found = await tree.scheduler.settle(Promise.all(finds));
  return idsOf([...tree.processes.values()]).filter((id) => found.some((ids) => !ids.includes(id)));
}

/** A token's holder that sends what it likes to a top which is the only group. */
function guestOf(tree: SimulatedDirectory, id: string) {
  const endpoint = tree.network.attach('token:7400', new SimulatedClock(tree.scheduler), 'token', directoryBearer);
  const { address, group } = tree.top!.route;
  const self = { id, address: 'token:7400', capacity: 1, claim: 'mine', isNode: false, leads: undefined };
  return {
    dial: () => new Connection<DirectoryCalls>(endpoint.dial(address, 'data')),
    renewal: { ...self, group, ticket: undefined, isLeaving: false, bulletin: -1 },
  };
}

test('find waits for a busy member, and for a dead one until its lease ends', async () => {
  const { tree, scheduler, find, all } = await treeOf(10, 2);
  const [member] = tree.members as [Process];
  member.clock.spend(3000);
  expect(idsOf(await find())).toEqual(all());
  await scheduler.run(100);
  const startMs = scheduler.nowMs;
  tree.crash(member, false);
  expect(idsOf(await find())).toEqual(all());
  expect(scheduler.nowMs - startMs).toBeLessThan(5600);
});

test.each([
  ['never', 60_000, false],
  ['late', 4000, true],
])('a member that renews and answers %s delays a find by a lease at most', async (_, delayMs, isFound) => {
  const { tree, scheduler, find, all } = await treeOf(4, 2);
  const { dial, renewal } = guestOf(tree, 'slow');
  const connections: Connection<DirectoryCalls>[] = [];
  const renew = (): void => {
    if (connections[0]?.cause || !connections[0]) connections.unshift(dial());
    connections[0]!.methods = {
      'directory.read': () => new Promise((resolve) => scheduler.after(delayMs, () => resolve(plain))),
    };
    connections[0]!.notify('directory.renew', renewal);
    scheduler.after(50, renew);
  };
  renew();
  await scheduler.run(100);
  const startMs = scheduler.nowMs;
  expect(idsOf(await find())).toEqual(isFound ? [...all(), 'slow'] : all());
  expect(scheduler.nowMs - startMs).toBeLessThan(5600);
  await scheduler.run(100);
  expect(connections, 'unanswered calls are kept no longer than their connection').toHaveLength(isFound ? 1 : 2);
});

test('a member that leaves and joins again whenever it is asked does not keep a find from ending', async () => {
  const { tree, scheduler, find, all } = await treeOf(4, 2);
  const { dial, renewal } = guestOf(tree, 'restless');
  const [superNode] = tree.nodes as [Process];
  const renew = superNode.member.methods.member['directory.renew']!;
  // Two frames of one packet are served with nothing between them.
  superNode.member.methods.member['directory.renew'] = (args, from) => {
    if (from.link.role === 'token') void renew({ ...args, isLeaving: true }, from);
    return renew(args, from);
  };
  const enter = (): void => {
    const connection = dial();
    connection.methods = { 'directory.read': () => new Promise(enter) };
    connection.notify('directory.renew', renewal);
  };
  enter();
  await scheduler.run(100);
  expect(idsOf(await find())).toEqual(all());
});

test("many requests for a member's id cost that member one answer", async () => {
  let reads = 0;
  const { tree, scheduler } = await treeOf(1, 2, () => ({
    id: 'wanted',
    resources: () => ({ ...plain, load: reads++ }),
  }));
  const { dial, renewal } = guestOf(tree, 'wanted');
  const connection = dial();
  tree.members[0]!.clock.spend(500);
  const calls = Array.from({ length: 20 }, () => connection.call('directory.renew', renewal));
  expect(new Set((await scheduler.settle(Promise.all(calls))).map(({ kind }) => kind))).toEqual(new Set(['taken']));
  expect(reads).toBe(1);
});

test('a find whose answer would not fit a frame fails at once, and a narrower one does not', async () => {
  const resources = (at: number) => () => ({ ...plain, load: at, labels: { text: 'x'.repeat(4000) } });
  const { find } = await treeOf(20, 3, (at) => ({ resources: resources(at) }));
  const { frameBytes } = limits;
  onTestFinished(() => void Object.assign(limits, { frameBytes }));
  Object.assign(limits, { frameBytes: 50_000 });
  await expect(find()).rejects.toMatchObject({
    code: 'TOO_LARGE',
    message: expect.stringContaining('narrow the filter'),
  });
  expect(await find({ maxLoad: 4 })).toHaveLength(8);
});

/** Its timers are late, and the handshake of one member has to wait for all that time. */
function overload(
  { scheduler, network }: SimulatedDirectory,
  superNode: Process,
  member: Process,
  forMs: number,
): void {
  for (let atMs = 0; atMs < forMs; atMs += 1000) scheduler.after(atMs, () => superNode.clock.spend(900));
  network.cut(member.address, superNode.address);
  scheduler.after(forMs, () => network.heal());
}

test('an overloaded super node gives a member longer to dial again, and still drops a dead one', async () => {
  const { tree, processOf } = await treeOf(4, 2);
  const [member, dead] = tree.members as [Process, Process];
  const superNode = processOf(tree.top!.route);
  overload(tree, superNode, member, 4000);
  for (const link of [...superNode.endpoint.links]) if (link.to === member.address) link.reset();
  tree.crash(dead);
  expect(await missedIn(tree, 5000)).toEqual([]);
});

test('an overloaded parent waits longer for the members of a group that it rebuilds', async () => {
  const { tree, scheduler, ledAt, processOf } = await treeOf(20);
  await scheduler.run(3000);
  const group = ledAt(0)[0]!;
  const member = group.peers().find((peer) => peer.id[0] === 'm' && processOf(peer).member.groups.size === 0)!;
  overload(tree, processOf(tree.top!.route), processOf(member), 12_000);
  tree.crash(processOf(group.route));
  expect(await missedIn(tree, 12_000, 2000)).toEqual([]);
});

test('members that are not told of their new group find it within their lease', async () => {
  const { tree, scheduler, ledAt, processOf, find, all } = await treeOf(20);
  onCall(tree, 'directory.retire', ({ endpoint }) => endpoint.resetLinks());
  void tree.leave(processOf(ledAt(0)[0]!.route));
  await scheduler.until(() => !tree.network.onTraffic);
  const startMs = scheduler.nowMs;
  const old = tree.groups.find(({ isFrozen }) => isFrozen)!;
  await scheduler.run(1);
  expect(idsOf(await find())).toEqual(all());
  expect(tree.groups, 'the old group has not ended').toContain(old);
  expect(scheduler.nowMs - startMs).toBeLessThan(3000);
});

test('a group that its parent gave up installing is not taken for the real one by the next parent', async () => {
  const { tree, scheduler, ledAt, processOf, find, all } = await treeOf(20);
  await scheduler.run(3000);
  const real = ledAt(0)[0]!;
  const { from, to } = real.route;
  const parent = real.renewer!.route!;
  const late = tree.members.find(({ member }) => member.groups.size === 0)!;
  tree.crash(processOf(parent));
  processOf(real.route).clock.spend(2500);
  // It was dealt its entries before the others joined.
  late.member.install({ group: 'late', from, to, level: 0, parent, bulletin: real.bulletin, entries: [] });
  await scheduler.run(1200);
  const members = real.held().filter(({ entry }) => !entry.isNode);
  for (const { entry } of members) scheduler.after(1000, () => processOf(entry).clock.spend(2500));
  expect(idsOf(await find())).toEqual(all());
});

test('a super node whose group was never thawed is not taken for dead', async () => {
  const { tree, scheduler, ledAt, processOf } = await treeOf(20);
  await scheduler.run(3000);
  const group = ledAt(0).find(
    ({ route }) => route.from <= rangeOf(route.id).from && rangeOf(route.id).from < route.to,
  )!;
  const { clock, member } = processOf(group.route);
  // The answer to the freeze comes too late, and the thaw is lost.
  member.isLeaving = true;
  onCall(tree, 'directory.freeze', () => {
    member.isLeaving = false;
    clock.spend(1600);
    group.thaw = () => {};
  });
  await scheduler.until(() => group.isFrozen);
  await scheduler.until(
    () => !tree.top!.held().some(({ entry }) => 'group' in entry && entry.group === group.route.group),
  );
  clock.spend(3000);
  expect(await missedIn(tree, 3000)).toEqual([]);
});

test.each([
  ['a group', 6300, 9],
  ['a group', 6300, 16],
  ['the top', 8000, 3],
])('find waits for the silent super node of %s less than %i ms (seed %i)', async (which, withinMs, seed) => {
  const { tree, scheduler, ledAt, processOf, find, all } = await treeOf(30, 3, undefined, seed);
  await scheduler.run(4000 + 37 * seed);
  const startMs = scheduler.nowMs;
  tree.crash(processOf((which === 'the top' ? tree.top : ledAt(0)[0])!.route), false);
  expect(idsOf(await find())).toEqual(all());
  expect(scheduler.nowMs - startMs).toBeLessThan(withinMs);
});

test('a node that was declared down does not answer as if there were still no members', async () => {
  const { tree, scheduler } = await treeOf(0);
  const [old] = tree.nodes as [Process];
  old.clock.pause();
  tree.declareDown(old);
  await scheduler.run(100);
  await tree.grow(1, () => ({ id: 'first' }));
  old.clock.resume();
  const asked = Promise.allSettled([old.directory!.find(), old.directory!.locate('first')]);
  const failure = { reason: { code: 'UNREACHABLE' } };
  expect(await scheduler.settle(asked)).toMatchObject([failure, failure]);
});

test("a token's holder that had an id once is not given for its present holder during a rebuild", async () => {
  const { tree, scheduler, locate } = await treeOf(1, 3, () => ({ id: 'shop', role: 'token' }));
  const [former] = tree.members as [Process];
  former.clock.pause();
  const [present] = (await tree.grow(1, () => ({ id: 'shop', role: 'token' }))) as [Process];
  for (const node of tree.nodes) tree.crash(node);
  for (const id of ['n1', 'n2', 'n3']) tree.startNode(id);
  former.clock.resume();
  await scheduler.run(2500);
  present.clock.spend(3000);
  expect(await locate('shop')).toMatchObject({ address: present.address });
});

test('a member that was told that its id is taken cannot win it back in a rebuild', async () => {
  const { tree, scheduler, locate } = await treeOf(1, 3, () => ({ id: 'shop' }));
  const [former] = tree.members as [Process];
  former.clock.pause();
  const [present] = (await tree.grow(1, () => ({ id: 'shop', role: 'token' }))) as [Process];
  former.clock.resume();
  await scheduler.until(() => former.trouble?.code === 'REFUSED');
  for (const node of tree.nodes) tree.crash(node);
  present.clock.spend(6000);
  for (const id of ['n1', 'n2', 'n3']) tree.startNode(id);
  expect(await locate('shop')).toMatchObject({ address: present.address });
});

test.each([2, 3])('groups end whose cluster is founded anew with a hop limit of %i', async (hopLimit) => {
  const { tree, scheduler } = await treeOf(20, 4);
  for (const node of tree.nodes) tree.crash(node);
  Object.assign(tree, { hopLimit });
  // Not as founders: the new top then takes whatever groups come to it.
  for (const id of ['n1', 'n2', 'n3']) tree.startNode(id);
  await tree.settled();
  const records = await scheduler.settle(
    Promise.all(tree.members.map(({ id }) => tree.nodes[1]!.directory!.locate(id))),
  );
  expect(Math.max(...records.map(({ hops }) => hops))).toBeLessThanOrEqual(hopLimit);
});
