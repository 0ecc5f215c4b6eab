// What a change of code would strand. The test kit's `deploy` goes the way of a node that is given a new APP.
import { defineApp, event, topic, unit, window, workflow } from 'slotmesh';
import { expect, test } from 'vitest';
import { failure, gate, hour, minute, start } from './rig.ts';

const key = 'k';
const [Do, Other] = ['do', 'other'].map((name) => event(name, { key: 'key' }));
const Out = topic('out', { retain: minute });
const state = () => ({ n: 0 });
const count = (_, ctx) => void ctx.state.n++;
const migrate = (old) => old;
const counting = (options = {}) => unit('u', { state, ...options }).on(Do, count);
const summing = (span) => window('u', { state, ...span }).on(Do, count);
const doing = (handler) => unit('u', { state }).on(Do, handler);
const later = (_, ctx) => ctx.timer('t', minute, Other, { key });
const appOf = (one, topics = []) => defineApp({ units: [one], topics });

const changes = [
  [
    'a unit that becomes a workflow',
    counting(),
    workflow('u', event('do', { key: 'key' }), () => {}),
    /becomes a workflow/,
  ],
  ['a dropped unit', counting(), unit('v').on(Do, count), /unit "u" is gone, but it has states, as for key "k"/],
  [
    'a dropped unit with timers',
    unit('u')
      .on(Do, later)
      .on(Other, () => {}),
    unit('v')
      .on(Do, later)
      .on(Other, () => {}),
    /"u" is gone, but it has pending timers/,
  ],
  ['a dropped state option', counting(), unit('u').on(Do, count), /no longer keeps state/],
  ['a misspelt formerly', counting(), unit('v', { state, formerly: 'w' }).on(Do, count), /formerly: 'u'/],
  [
    'a dropped topic',
    doing((_, ctx) => ctx.publish(Out, 1)),
    counting(),
    /topic "out" is gone, but it has publications/,
  ],
  [
    'a dropped event with a timer',
    doing(later).on(Other, count),
    counting(),
    /"other" is gone, but it has pending timers/,
  ],
  [
    'a dropped event with a timer that was put off',
    doing((_, ctx) => {
      ctx.state.n++;
      ctx.timer('t', minute, Do, { key });
      later(_, ctx);
    }).on(Other, count),
    counting(),
    /"other" is gone, but it has pending timers/,
  ],
  [
    'a dropped event with a dead letter',
    doing(() => JSON.parse('')),
    unit('u', { state }).on(Other, count),
    /"do" is gone, but it has dead letters/,
  ],
  [
    'a dropped event in a mailbox',
    doing(() => gate().opened),
    unit('u', { state }).on(Other, count),
    /"do" is gone, but it has events in mailboxes/,
  ],
  [
    'a lowered version',
    counting({ version: 2 }),
    counting({ migrate }),
    /lowered from 2 to 1, but it has states of version 2/,
  ],
  [
    'a raised version',
    counting(),
    counting({ version: 2 }),
    /raised to 2 without migrate, but it has states of version 1/,
  ],
  [
    'a changed span',
    summing({ size: minute }),
    summing({ gap: minute }),
    /gives it gap 60000, but it has open windows/,
  ],
  [
    'a unit that becomes a window',
    counting(),
    summing({ size: minute }),
    /has no windows, and the new code gives it size/,
  ],
  [
    'a gap window that drops an event',
    summing({ gap: minute }),
    window('u', { state, gap: minute }).on(Other, count),
    /keeps until a window closes/,
  ],
];

test.each(changes)(
  '%s is refused only once there is data, and then unless it is accepted',
  async (_, old, next, loss) => {
    const warnings = [];
    const log = { debug() {}, info() {}, error() {}, warn: (_, message) => warnings.push(message) };
    const { client, deploy, deadLetters } = await start(appOf(old, [Out]), { graceMs: 0, log });
    await deploy(appOf(next));
    await deploy(appOf(old, [Out]));
    await client.send(Do, { key });
    await deadLetters();
    const before = await client.outline();
    const refusal = await failure(deploy(appOf(next)));
    expect(refusal).toMatchObject({ code: 'REFUSED', outcome: 'not-applied', message: expect.stringMatching(loss) });
    expect(await client.outline()).toEqual(before);
    await deploy(appOf(next), { acceptLoss: true });
    expect(warnings.join()).toMatch(loss);
    // What was accepted once does not hold up later deploys.
    await deploy(appOf(next));
  },
);

test('migrate may go only when no state needs it, and a rollback is open until a key has been written', async () => {
  const { client, deploy } = await start([counting()]);
  await client.send(Do, { key });
  const second = appOf(counting({ version: 2, migrate }));
  await deploy(second);
  await client.get('u', key);
  await deploy(appOf(counting()));
  await deploy(second);
  expect((await failure(deploy(appOf(counting({ version: 2 }))))).message).toContain('lost its migrate');
  await client.send(Do, { key });
  await deploy(appOf(counting({ version: 2 })));
  expect(await client.get('u', key)).toEqual({ n: 2 });
});

test('events that have run, and windows that have closed, hold up no change', async () => {
  const relay = unit('relay').on(Other, (_, ctx) => ctx.emit(Do, { key }));
  const { client, deploy, advance } = await start([relay, summing({ size: minute })]);
  await client.send(Other, { key });
  await advance(hour);
  await client.send(Other, { key });
  await deploy(defineApp({ units: [window('u', { state, size: minute }).on(Other, count)] }));
  await advance(hour);
  await deploy(defineApp({ units: [window('u', { state, size: hour }).on(Other, count)] }));
  await client.send(Other, { key });
  expect(await client.get('u', key)).toMatchObject([{ state: { n: 1 } }]);
});
