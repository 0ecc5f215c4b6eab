import { expect, onTestFinished, test, vi } from 'vitest';
import { SlotmeshError } from '../../src/base/errors.ts';
import { Sessions } from '../../src/client/sessions.ts';
import { leavesMax, sessionKeepMs } from '../../src/wire/session.ts';
import { stageOf } from '../promises/stage.ts';
import { rigOf } from './rig.ts';

async function present(count: number) {
  const rig = await rigOf(count);
  const page = await rig.open();
  const told = { times: 0 };
  const cancel = await rig.done(page.web.onLeave('who', { room: 'r1' }, { onSent: () => told.times++ }));
  const leftAfter = async (ms: number) => {
    await rig.scheduler.run(ms);
    return (await rig.stateOf('r1')).seen;
  };
  return { ...rig, page, told, cancel, leftAfter };
}

test('close sends a leave at once, after the calls before it, and only then', async () => {
  const { page, done, stateOf, leftAfter, told } = await present(1);
  await done(page.web.onLeave('say', { room: 'R1', text: 'bye' }));
  void page.web.send('say', { room: 'r1', text: 'last' });
  await done(page.web.close());
  expect(await leftAfter(50)).toEqual(['ann']);
  expect(await leftAfter(10_000)).toEqual(['ann']);
  expect([(await stateOf('r1')).lines, told.times]).toEqual([['last', 'bye'], 0]);
});

test.each([
  ['its tab is closed', true, false, 3900, 4200],
  ['it falls silent', false, false, 8000, 11_500],
  ['it is gone along with its node', true, true, 6000, 9500],
])('a leave is sent once when %s', async (_, reset, killsNode, notByMs, byMs) => {
  const { page, gatewayOf, leftAfter } = await present(3);
  if (killsNode) gatewayOf(page).kill();
  page.endpoint.crash({ reset });
  expect(await leftAfter(notByMs)).toEqual([]);
  expect(await leftAfter(byMs - notByMs)).toEqual(['ann']);
  expect(await leftAfter(8000)).toEqual(['ann']);
});

test.each(['kill', 'cutPower'])('a page keeps its leaves when its node is lost by %s', async (fault) => {
  const { page, gatewayOf, leftAfter, done } = await present(3);
  gatewayOf(page)[fault]();
  expect(await leftAfter(12_000)).toEqual([]);
  await done(page.web.close());
  expect(await leftAfter(50)).toEqual(['ann']);
});

test('an outage of the whole cluster sends no leave of a page that waits for it', async () => {
  const { cluster, scheduler, leftAfter, page } = await present(3);
  for (const machine of cluster.machines) machine.kill();
  await scheduler.run(30_000);
  expect(page.web.state).toBe('reconnecting');
  for (const machine of cluster.machines) machine.start();
  expect(await leftAfter(12_000)).toEqual([]);
});

test('a page that is idle for hours keeps its leaves, at no cost but its gateway’s lease', async () => {
  const { cluster, page, leftAfter, open, done } = await present(1);
  for (let made = 0; made < 20; made++) await done((await open(`user ${made}`)).web.onLeave('who', { room: 'r2' }));
  const [{ host, clock }] = cluster.machines;
  await leftAfter(100);
  const before = host.incarnation.engine.stats.handled;
  await leftAfter(6000);
  expect(host.incarnation.engine.stats.handled - before).toBeLessThan(10);
  // Past the life of every grant too, so the pages are closed.
  clock.jumpWall(2 * sessionKeepMs);
  expect(await leftAfter(10_000)).toEqual(['ann']);
  expect(page.web.state).toBe('closed');
});

test('a page that wakes after its leave was sent is told so', async () => {
  const { page, leftAfter, told, done } = await present(1);
  page.clock.pause();
  expect(await leftAfter(15_000)).toEqual(['ann']);
  page.clock.resume();
  await leftAfter(1000);
  expect(told.times).toBe(1);
  await done(page.web.close());
  expect(await leftAfter(50)).toEqual(['ann']);
});

test('a leave is checked when it is registered, and can be taken back', async () => {
  const { page, cancel, done, leftAfter } = await present(1);
  const codeOf = (room: unknown) => done(page.web.onLeave('say', { room }).catch(({ code }) => code));
  expect([await codeOf('hall'), await codeOf(7)]).toEqual(['FORBIDDEN', 'INVALID_EVENT']);
  for (let made = 1; made < leavesMax; made++) await codeOf('r2');
  expect(await codeOf('r2')).toBe('TOO_LARGE');
  await done(cancel());
  await done(page.web.close());
  expect(await leftAfter(50)).toEqual([]);
});

test('a leave to which a deploy has given another key goes there only if its grant allows that', async () => {
  const { cluster, client, page, done, leftAfter, stateOf } = await present(1);
  for (const other of ['hall', 'r2']) await done(page.web.onLeave('say', { room: 'r1', other, text: 'bye' }));
  await done(stageOf(cluster, client).deploy(2));
  await leftAfter(100);
  await done(page.web.close());
  expect(await leftAfter(50)).toEqual(['ann']);
  expect([(await stateOf('hall')).lines, (await stateOf('r2')).lines]).toEqual([[], ['bye']]);
});

test('a gateway that could not say for a moment that a page is gone says so later', async ({ onTestFinished }) => {
  const { page, open, done, leftAfter } = await present(1);
  await done((await open('bob')).web.onLeave('who', { room: 'r1' }));
  const post = vi.spyOn(Sessions.prototype, 'post').mockImplementation(() => {
    throw new SlotmeshError('OVERLOADED', 'too many events are waiting');
  });
  onTestFinished(() => post.mockRestore());
  page.endpoint.crash({ reset: true });
  await leftAfter(1000);
  post.mockRestore();
  expect(await leftAfter(15_000)).toEqual(['ann']);
});

test("a backlog that holds its gateway's calls sends no leave of a page that is there", async () => {
  const { page, leftAfter, told } = await present(1);
  const { post } = Sessions.prototype;
  let held: Sessions | undefined;
  const spies = [
    vi.spyOn(Sessions.prototype, 'postCalls').mockImplementation(function (this: Sessions) {
      held = this;
      return () => {};
    }),
    vi.spyOn(Sessions.prototype, 'post').mockImplementation(function (this: Sessions, ...args) {
      return held === this ? () => {} : post.apply(this, args);
    }),
  ];
  onTestFinished(() => void spies.map((spy) => spy.mockRestore()));
  page.web.send('who', { room: 'r2' }).catch(() => {});
  expect([await leftAfter(12_000), told.times, held]).toEqual([[], 0, expect.any(Sessions)]);
});
