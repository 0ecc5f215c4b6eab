import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { decode, encode } from '../../src/base/codec.ts';
import { systemClock } from '../../src/base/system.ts';
import { Directory } from '../../src/directory/directory.ts';
import { layOut } from '../../src/directory/layout.ts';
import { routeTables } from '../../src/directory/routes.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** Nodes joined by function calls. A node's address is its id. */
function network(count: number, hopLimit = 3) {
  const members = Array.from({ length: count }, (_, at) => ({ id: `n${at}`, address: `n${at}`, capacity: at % 4 }));
  const faults = new Map<string, 'dead' | 'frozen' | 'slow'>();
  const sent: { from: string; to: string }[] = [];
  const nodes = new Map<string, Directory>();
  for (const [at, { id }] of members.entries()) {
    const node = new Directory({
      id,
      hopLimit,
      clock: { ...systemClock, now: () => Date.now() },
      resources: () => ({
        load: 1 - at / 100,
        freeMemoryBytes: at * 1000,
        labels: { side: at % 2 ? 'odd' : 'even' },
        services: at % 10 ? [] : ['thumbnails'],
      }),
      async ask(to, message) {
        sent.push({ from: id, to });
        if (faults.get(to) === 'dead') throw new Error('connection refused');
        if (faults.get(to) === 'frozen') await new Promise(() => {});
        if (faults.get(to) === 'slow') await new Promise((resolve) => setTimeout(resolve, 2000));
        return decode(encode(await nodes.get(to)!.handle(decode(encode(message)))));
      },
    });
    node.update(members, []);
    nodes.set(id, node);
  }
  const tables = routeTables(layOut(members, [], hopLimit).top);
  const { top } = tables.get('n0')!;
  const bottom = members.map(({ id }) => id).filter((id) => tables.get(id)!.children.length === 0);
  return { members, faults, sent, nodes, tables, top, bottom, asker: nodes.get(bottom[0]!)! };
}

async function settled<T>(call: Promise<T>) {
  await Promise.allSettled([call, vi.runAllTimersAsync()]);
  return call;
}

test.each([
  [1, 3],
  [3, 3],
  [40, 2],
  [90, 3],
  [90, 5],
])('each of %i nodes is located within %i hops, and hops are the messages sent', async (count, hopLimit) => {
  const { members, asker, sent } = network(count, hopLimit);
  for (const [at, member] of members.entries()) {
    sent.length = 0;
    const record = await asker.locate(member.id);
    expect(record).toMatchObject({ ...member, freeMemoryBytes: at * 1000, hops: sent.length });
    expect(sent.length).toBeLessThanOrEqual(hopLimit);
  }
  expect(vi.getTimerCount()).toBe(0);
});

test('an unknown id is not found', async () => {
  await expect(network(20).asker.locate('nobody')).rejects.toMatchObject({ code: 'NOT_FOUND' });
});

test('find filters by label, service, memory and load, least loaded first', async () => {
  const { asker } = network(40);
  const ids = async (filter: object) => (await asker.find(filter)).map(({ id }) => id);
  expect(await ids({ service: 'thumbnails' })).toEqual(['n30', 'n20', 'n10', 'n0']);
  expect(await ids({ labels: { side: 'odd' }, minFreeMemoryBytes: 36_000 })).toEqual(['n39', 'n37']);
  expect(await ids({ maxLoad: 0.625 })).toEqual(['n39', 'n38']);
  expect(await ids({ labels: { constructor: 'x' } })).toEqual([]);
});

test('find reaches every node, and no node asks beyond its own routes', async () => {
  const { asker, sent, tables } = network(90, 4);
  expect(new Set((await asker.find()).map(({ id }) => id)).size).toBe(90);
  for (const { from, to } of sent) {
    const { top, members, children } = tables.get(from)!;
    const known = [...members, ...[top, ...children].flatMap((group) => group.superNodes)];
    expect(known.map(({ id }) => id)).toContain(to);
  }
});

test.each(['dead', 'frozen'] as const)('a %s super node costs a retry, at the top or below', async (fault) => {
  const { nodes, faults, top, tables } = network(60);
  const asker = nodes.get(top.standby!.id)!;
  for (const { superNodes, standby } of [top, ...tables.get(top.standby!.id)!.children]) {
    faults.clear();
    faults.set(superNodes[0]!.id, fault);
    expect(await settled(asker.locate(standby!.id))).toMatchObject({ id: standby!.id });
    expect(await settled(asker.survey())).toHaveLength(59);
  }
});

test.each([3, 30])(
  'whichever of %i members is always slow, find has it, and a survey has all others in a second',
  async (count) => {
    const { members, nodes, faults } = network(count);
    for (const [at, { id }] of members.entries()) {
      const asker = nodes.get(`n${(at + 1) % count}`)!;
      faults.clear();
      faults.set(id, 'slow');
      let heard: string[] = [];
      void asker.survey().then((records) => {
        heard = records.map((record) => record.id);
      });
      await vi.advanceTimersByTimeAsync(1000);
      expect([...heard, id].sort()).toEqual(members.map((member) => member.id).sort());
      expect(await settled(asker.find())).toHaveLength(count);
      expect(await settled(asker.find({ labels: { side: 'odd' } }))).toHaveLength(count >> 1);
    }
  },
);

test('find names a live member that never answers, rather than leave it out', async () => {
  const { asker, faults, bottom } = network(3);
  faults.set(bottom[1]!, 'frozen');
  await expect(settled(asker.find())).rejects.toThrow(`${bottom[1]} at`);
});

test('a lookup waits out a group with nobody left, and nodes that learn of it at different times', async () => {
  const { members, nodes, asker, faults, top, bottom } = network(3);
  const lost = top.superNodes[0]!.id;
  faults.set(lost, 'dead');
  const calls = Promise.all([asker.locate(bottom[1]!), asker.find()]);
  for (const id of bottom) {
    await vi.advanceTimersByTimeAsync(500);
    nodes.get(id)!.update(
      members.filter((member) => member.id !== lost),
      [lost],
    );
  }
  expect(await settled(calls)).toMatchObject([{ id: bottom[1] }, { length: 2 }]);
  await expect(asker.locate(lost)).rejects.toMatchObject({ code: 'NOT_FOUND' });
});

test('a node with an older member list never says that a newcomer is not found', async () => {
  const { members, nodes, asker } = network(30);
  for (const node of nodes.values()) if (node !== asker) node.update(members.slice(0, -1), []);
  const call = asker.locate('n29');
  await vi.advanceTimersByTimeAsync(300);
  for (const node of nodes.values()) node.update(members, []);
  expect(await settled(call)).toMatchObject({ id: 'n29' });
});

test('a listed node that never answers is named, and closing ends the attempts', async () => {
  const { asker, faults, bottom } = network(3);
  faults.set(bottom[1]!, 'frozen');
  await expect(settled(asker.locate(bottom[1]!))).rejects.toMatchObject({
    code: 'UNREACHABLE',
    message: expect.stringContaining(`${bottom[1]} at`),
  });
  const call = asker.locate(bottom[1]!);
  asker.close();
  await expect(settled(call)).rejects.toMatchObject({ code: 'CLOSED' });
});

test('bad filters and messages are refused', async () => {
  const { asker } = network(1);
  for (const filter of [null, [], { label: {} }, { labels: { a: 1 } }, { maxLoad: Number.NaN }, { service: 3 }]) {
    await expect(asker.find(filter as never)).rejects.toMatchObject({ code: 'BAD_INPUT' });
  }
  for (const message of [null, {}, { kind: 'locate', view: 1 }]) {
    await expect(asker.handle(message)).rejects.toMatchObject({ code: 'BAD_FRAME' });
  }
});
