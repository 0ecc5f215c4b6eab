import fc from 'fast-check';
import { defineApp, event, topic, unit } from 'slotmesh';
import { testApp } from 'slotmesh/testing';
import { expect, test } from 'vitest';

const name = fc.constantFrom('a', 'b');
const action = fc.oneof(
  {
    weight: 5,
    arbitrary: fc.record({
      set: name,
      delayMs: fc.integer({ min: 1, max: 9 }),
      isLarge: fc.nat(5).map((n) => n === 0),
    }),
  },
  fc.record({ cancel: name }),
  fc.record({ clear: fc.constant(true) }),
  { weight: 2, arbitrary: fc.record({ touch: fc.constant(true) }) },
);
const step = fc.record({
  actions: fc.array(action, { maxLength: 4 }),
  throws: fc.nat(7).map((n) => n === 0),
  waitMs: fc.nat(4),
});

const Step = event<{ key: string; actions: object[]; throws: boolean; index: number }>('step', { key: 'key' });
const Ring = event<{ key: string; label: string; padding: string }>('ring', { key: 'key' });
const Rung = topic<string>('rung');
const alarms = unit('alarms', { state: () => ({ n: 0 }) })
  .on(Step, ({ key, actions, throws, index }, ctx) => {
    for (const [at, { set, delayMs, isLarge, cancel, clear }] of (actions as Record<string, never>[]).entries()) {
      if (set)
        ctx.timer(set, delayMs! * 1000, Ring, {
          key,
          label: `${index}.${at}`,
          padding: isLarge ? 'x'.repeat(300) : '',
        });
      else if (cancel) ctx.cancel(cancel);
      else if (clear) ctx.clear();
      else ctx.state.n++;
    }
    if (throws) throw new Error('undone');
  })
  .on(Ring, ({ label }, ctx) => ctx.publish(Rung, `${label} at ${ctx.now / 1000}`));

test('however a timer is put off, brought forward, cancelled or cleared around, its last setting fires, once and on time', async () => {
  const property = fc.asyncProperty(fc.array(step, { minLength: 5, maxLength: 20 }), async (steps) => {
    const kit = await testApp(defineApp({ units: [alarms], topics: [Rung] }), { now: 1000 });
    const pending = new Map<string, { label: string; at: number }>();
    const expected: string[] = [];
    let now = 1;
    for (const [index, { actions, throws, waitMs }] of [
      ...steps,
      { actions: [], throws: false, waitMs: 10 },
    ].entries()) {
      await kit.client.send(Step, { key: 'k', actions, throws, index });
      for (const [at, done] of throws ? [] : actions.entries()) {
        if ('set' in done) pending.set(done.set, { label: `${index}.${at}`, at: now + done.delayMs });
        if ('cancel' in done) pending.delete(done.cancel);
      }
      await kit.advance(waitMs * 1000);
      now += waitMs;
      for (const [timer, { label, at }] of pending)
        if (at <= now && pending.delete(timer)) expected.push(`${label} at ${at}`);
    }
    const rung = (await kit.published(Rung)).map(({ value }) => value);
    expect(await kit.deadLetters()).toHaveLength(steps.filter(({ throws }) => throws).length);
    await kit.close();
    expect(rung.sort()).toEqual(expected.sort());
  });
  await fc.assert(property, { seed: 1, numRuns: 150 });
});
