// A page's like calls in a row reach its session as one event. Each must still have a fate of its own.
import { expect, onTestFinished, test, vi } from 'vitest';
import { Sessions, sessionsOf } from '../../src/client/sessions.ts';
import { callsMax } from '../../src/wire/session.ts';
import { rigOf } from './rig.ts';

const codeOf = ({ code }) => code;

/** The number of calls in each event that gateways send from now on. */
function sizesSent() {
  const spy = vi.spyOn(Sessions.prototype, 'postCalls');
  onTestFinished(() => spy.mockRestore());
  return () => spy.mock.calls.map(([, { payloads }]) => payloads.length);
}

test('a refusal among them touches no other', async () => {
  const { open, done, stateOf } = await rigOf(2);
  const { web } = await open();
  const sizes = sizesSent();
  const rooms = ['r1', 'hall', 'r1', 7, 'r2', 'r1'];
  const answers = rooms.map((room, text) => web.request('say', { room, text }).catch(codeOf));
  expect(await done(Promise.all(answers))).toEqual([1, 'FORBIDDEN', 2, 'INVALID_EVENT', 1, 3]);
  expect([sizes(), (await stateOf('r1')).lines]).toEqual([[6], [0, 2, 5]]);
});

test('more than one event holds keep their order, also around a call of another kind', async () => {
  const { open, done, stateOf } = await rigOf(2);
  const { web } = await open();
  const sizes = sizesSent();
  const texts = Array.from({ length: callsMax + 5 }, (_, at) => at);
  await done(Promise.all(texts.map((text) => web[text === 2 ? 'send' : 'request']('say', { room: 'r1', text }))));
  expect([sizes(), (await stateOf('r1')).lines]).toEqual([[2, 1, callsMax, 2], texts]);
});

test('one that times out leaves the others their answers', async () => {
  const { open, done } = await rigOf(1);
  const { web } = await open();
  const sizes = sizesSent();
  const slow = (room, timeoutMs) => web.request('slow', { room, ms: 500 }, { timeoutMs }).catch(codeOf);
  expect(await done(Promise.all([slow('r1', 5000), slow('r2', 100), slow('r3', 5000)]))).toEqual([500, 'TIMEOUT', 500]);
  expect(sizes()).toEqual([3]);
});

test('those that come again, together with new ones, get their first answers', async () => {
  const { cluster, open, done, stateOf, scheduler } = await rigOf(1);
  const { web, endpoint } = await open();
  const sizes = sizesSent();
  const say = (room, text) => web.request('say', { room, text }).catch(codeOf);
  cluster.network.cut('n1:7400', endpoint.address);
  const answers = [say('r1', 'a'), say('hall', 'b'), say('r1', 'c')];
  await scheduler.run(50);
  endpoint.resetLinks();
  answers.push(say('r1', 'd'), say('r1', 'e'));
  cluster.network.heal();
  expect(await done(Promise.all(answers))).toEqual([1, 'FORBIDDEN', 2, 3, 4]);
  expect([sizes(), (await stateOf('r1')).lines]).toEqual([
    [3, 5],
    ['a', 'c', 'd', 'e'],
  ]);
});

test('a query that the old gateway delivers late does not take the answer from the new one', async () => {
  const { open, done, scheduler, client } = await rigOf(1);
  const { web } = await open();
  const spy = vi.spyOn(Sessions.prototype, 'postCalls');
  onTestFinished(() => spy.mockRestore());
  void web.request('slow', { room: 'r1', ms: 500 });
  await scheduler.run(50);
  const length = web.request('length', { room: 'r1' }, { timeoutMs: 5000 }).catch(codeOf);
  await scheduler.run(50);
  const [sent, calls, timeoutMs] = spy.mock.calls.at(-1)!;
  client[sessionsOf].postCalls(sent, calls, timeoutMs, [{ resolve() {}, reject() {} }]);
  expect(await done(length)).toBe(0);
});
