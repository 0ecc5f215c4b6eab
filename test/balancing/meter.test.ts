import { expect, test } from 'vitest';
import { seededRandom } from '../../src/base/random.ts';
import { systemClock } from '../../src/base/system.ts';
import { sleep } from '../../src/base/world.ts';
import { Meter } from '../../src/engine/meter.ts';
import { defineApp, event, unit } from '../../src/index.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';

/** One second in which 100,000 turns run over 16 slots, nine in ten of them for keys that never return. */
function metered(costMs: (turn: number, slot: number) => number) {
  const random = seededRandom(1);
  let nowMs = 0;
  const meter = new Meter({ ...systemClock, now: () => nowMs }, 16);
  for (let turn = 0; turn < 100_000; turn++) {
    const isHot = random() < 0.1;
    const slot = isHot ? 0 : 1 + Math.floor(random() * 15);
    nowMs += costMs(turn, slot);
    meter.addTurn(slot, isHot ? 'hot' : `cold-${turn}`, 1, costMs(turn, slot));
  }
  meter.addBatch(nowMs);
  nowMs = 1000;
  meter.endPeriod(Array(16).keys());
  return meter;
}

test('the hot key is found among a flood of others', () => {
  const meter = metered(() => 0.002);
  expect(meter.pace()).toMatchObject({ eventsPerSecond: 100_000, busy: 0.3 });
  expect(meter.pace().hotKeys[0]).toMatchObject({ key: 'hot', slot: 0, busy: expect.closeTo(0.03, 2) });
});

test('a slot whose turns become slow is seen to take more time', () => {
  const meter = metered((turn, slot) => (slot === 5 && turn > 50_000 ? 0.1 : 0.002));
  const [first, second] = meter.slots().sort((a, b) => b.busy - a.busy);
  expect(first).toMatchObject({ slot: 5, busy: expect.closeTo(0.31, 1) });
  expect(second!.busy).toBeLessThan(0.04);
});

test('every event counts once, whether it waits, is tried again or fails', async () => {
  const Quick = event<{ key: string; fails: boolean }>('quick', { key: 'key' });
  const Slow = event<{ key: string; fails: boolean }>('slow', { key: 'key' });
  const app = (clock) =>
    defineApp({
      units: [
        unit('both', { attempts: 2 })
          .on(Quick, ({ fails }) => expect(fails).toBe(false))
          .on(Slow, ({ fails }) => sleep(clock, 5).then(() => expect(fails).toBe(false))),
      ],
    });
  const cluster = await SimulatedCluster.of(1, { app, settings: { slots: 8 } });
  const client = await cluster.connect();
  for (let at = 0; at < 200; at++) {
    client.send(at % 10 === 9 ? Slow : Quick, { key: `k${at % 4}`, fails: at % 33 === 32 }).catch(() => {});
  }
  await cluster.scheduler.run(5000);
  const status = await cluster.scheduler.settle(client.status());
  expect(status).toMatchObject({ backlog: 0, deadLetters: 6, nodes: [{ handled: 200 }] });
});
