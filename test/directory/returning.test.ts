// Who is waited for after a restart, who gets an id that two have had, and who is out for good.
import { expect, test } from 'vitest';
import { SlotmeshError } from '../../src/base/errors.ts';
import { silentLog } from '../../src/base/world.ts';
import { MemberToken } from '../../src/directory/member-token.ts';
import { returnMaxMs } from '../../src/directory/periods.ts';
import { makeToken } from '../../src/wire/token.ts';
import { Scheduler, SimulatedClock } from '../simulator/clock.ts';
import type { Process, SimulatedDirectory } from '../simulator/directory.ts';
import { treeOf } from './tree.ts';

function restart(tree: SimulatedDirectory, isFounding = false): void {
  for (const node of tree.nodes) tree.crash(node);
  for (const id of ['n1', 'n2', 'n3']) tree.startNode(id, isFounding);
}

/** The former is paused, and has not heard that it was replaced. */
async function replaced() {
  const made = await treeOf(1, 3, () => ({ id: 'shop', role: 'token' }));
  const [former] = made.tree.members as [Process];
  former.clock.pause();
  const [present] = (await made.tree.grow(1, () => ({ id: 'shop', role: 'token' }))) as [Process];
  return { ...made, former, present };
}

test.each([
  ['restarted', false, [0, 7000, 12_000]],
  ['founded anew', true, [0, 2000, 5000]],
])('a cluster that is %s waits for as long as slow members keep returning', async (_, isFounding, delaysMs) => {
  const { tree, scheduler, locate } = await treeOf(3, 3, () => ({ role: 'token' }));
  const { members } = tree;
  for (const [at, { clock }] of members.entries()) clock.spend(delaysMs[at]!);
  restart(tree, isFounding);
  await scheduler.run(1500);
  expect(await locate(members[2]!.id)).toMatchObject({ address: members[2]!.address });
});

test.each([
  ['restarted', false],
  ['founded anew', true],
])('a replaced member that is first to reach a cluster that is %s yields to its successor', async (_, isFounding) => {
  const { tree, scheduler, locate, former, present } = await replaced();
  present.clock.spend(15_000);
  restart(tree, isFounding);
  former.clock.resume();
  await scheduler.run(18_000);
  expect(await locate('shop')).toMatchObject({ address: present.address });
  expect(tree.members).toEqual([present]);
  expect(former.trouble?.code).toBe('REFUSED');
});

test('a later ticket takes an id only for a while after a rebuild', async () => {
  const { tree, scheduler, locate, former, present } = await replaced();
  present.clock.pause();
  restart(tree);
  former.clock.resume();
  await scheduler.run(10_000 + returnMaxMs);
  present.clock.resume();
  await scheduler.until(() => present.trouble?.code === 'REFUSED');
  expect(await locate('shop')).toMatchObject({ address: former.address });
});

test('a member that has heard that it was replaced stays out, also once the id is free', async () => {
  const { tree, scheduler, locate, former, present } = await replaced();
  former.clock.resume();
  await scheduler.until(() => former.trouble?.code === 'REFUSED');
  await scheduler.settle(tree.leave(present));
  await scheduler.run(2000);
  await expect(locate('shop')).rejects.toMatchObject({ code: 'NOT_FOUND' });
});

test('a member is out when all nodes refuse it, and not when one does while the others start', async () => {
  const { tree, scheduler } = await treeOf(1, 3, () => ({ role: 'token' }));
  const [member] = tree.members as [Process];
  const answer = (codes: ('UNAUTHORIZED' | 'NOT_READY')[]): void => {
    for (const [at, node] of tree.nodes.entries()) {
      const refuse = (): never => {
        throw new SlotmeshError(codes[at]!, 'not now');
      };
      Object.assign(node.member.methods.member, { 'directory.seek': refuse, 'directory.renew': refuse });
    }
  };
  answer(['UNAUTHORIZED', 'NOT_READY', 'NOT_READY']);
  await scheduler.run(10_000);
  expect(tree.members).toEqual([member]);
  answer(['UNAUTHORIZED', 'UNAUTHORIZED', 'UNAUTHORIZED']);
  await scheduler.until(() => tree.members.length === 0, 5000);
  expect(member.trouble?.code).toBe('UNAUTHORIZED');
});

test('a token function is asked early, is waited for while it fails, and is given up after six refused tokens', async () => {
  const scheduler = new Scheduler();
  const clock = new SimulatedClock(scheduler);
  const fresh = () => makeToken('a secret that only this test file uses', { untilMs: clock.wall() + 30_000 });
  let source: () => string | Promise<string> = fresh;
  const tokens = new MemberToken(() => source(), { clock, log: silentLog });
  await scheduler.settle(tokens.start());
  const first = tokens.token;
  expect(await scheduler.until(() => tokens.token !== first)).toBeCloseTo(20_000, -2);

  const second = tokens.token;
  const refusal = new SlotmeshError('UNAUTHORIZED', 'revoked');
  for (source of [() => '<html>', () => Promise.reject(new Error('down')), () => new Promise(() => {})]) {
    for (let turn = 0; turn < 8; turn++) {
      tokens.onRenewal(refusal);
      await scheduler.run(1000);
    }
    expect(tokens).toMatchObject({ token: second, mayImprove: true });
  }
  source = fresh;
  await scheduler.until(() => tokens.token !== second);
  tokens.onRenewal();
  for (let turn = 0; turn < 6; turn++) {
    expect(tokens.mayImprove).toBe(true);
    tokens.onRenewal(refusal);
    await scheduler.run(10);
  }
  expect(tokens.mayImprove).toBe(false);
});
