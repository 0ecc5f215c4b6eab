import { expect, test } from 'vitest';
import { patched, patchOf } from '../../src/node/threads/patch.ts';
import { encodeTopology } from '../../src/topology/encoding.ts';
import { MembershipCluster } from '../simulator/membership-cluster.ts';

test('patches carry each topology to another thread, which keeps the tables that did not change', async () => {
  const cluster = await MembershipCluster.of(3);
  const first = cluster.latest;
  let [sent, copy] = [undefined, undefined];
  const carry = (): boolean => {
    const before = copy;
    copy = patched(copy, structuredClone(patchOf(sent, cluster.latest)));
    expect(encodeTopology(copy).equals(encodeTopology(cluster.latest))).toBe(true);
    expect(copy).toStrictEqual(cluster.latest);
    if (sent) expect(copy.births).toBe(before.births);
    sent = cluster.latest;
    return true;
  };
  carry();
  const firstCopy = copy;
  const set = () => cluster.keeper.membership.request({ kind: 'set', key: 'k', expected: undefined, value: 1 });
  for (const change of [() => cluster.add('n4'), () => cluster.followers[0].kill(), set]) {
    change();
    await cluster.scheduler.until(() => cluster.latest !== sent && carry());
  }
  expect(firstCopy).toStrictEqual(first);
});

test.each([
  [{ a: 1 }, { a: 1, b: undefined }],
  [{ a: 1, b: 2 }, { a: 1 }],
  [{ a: [1, 2] }, { a: [1] }],
  [{ a: [1] }, { a: { 0: 1 } }],
  [{ a: 1 }, { a: undefined }],
  [{ a: new Map([[1, 2]]) }, { a: new Map([[1, 3]]) }],
])('a patch turns %o into %o', (before, after) => {
  expect(patched(before, structuredClone(patchOf(before, after)))).toStrictEqual(after);
});
