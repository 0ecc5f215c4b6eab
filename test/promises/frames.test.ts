import fc from 'fast-check';
import { expect, test } from 'vitest';
import { defineApp, event, unit } from '../../src/index.ts';
import { SimulatedClock } from '../simulator/clock.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';

const Add = event<{ key: string }>('add', { key: 'key' }).returns<number>();
const counter = unit('counter', { state: () => 0 }).on(Add, (_, ctx) => ctx.reply(++ctx.state));

test('a malformed frame closes its link and nothing else', async () => {
  const cluster = await SimulatedCluster.of(1, { app: () => defineApp({ units: [counter] }), settings: { slots: 4 } });
  const { scheduler, network } = cluster;
  const sound: Buffer[] = [];
  network.onTraffic = (address, way, frame) => void (address === 'client1' && way === 'sent' && sound.push(frame));
  const client = await cluster.connect('token');
  const other = await cluster.connect();
  await scheduler.settle(
    Promise.all([
      client.send(Add, { key: 'x' }, { id: 'a' }),
      client.get(counter, 'x'),
      client.settled(),
      client.status(),
    ]),
  );
  network.onTraffic = undefined;

  const harm = fc
    .tuple(fc.constantFrom(...sound), fc.nat(), fc.integer({ min: 0, max: 255 }), fc.boolean())
    .map(([frame, at, byte, cuts]) => {
      const harmed = Buffer.from(frame);
      harmed[at % frame.length] = byte;
      return cuts ? harmed.subarray(0, at % frame.length) : harmed;
    });
  const noise = fc
    .tuple(fc.integer({ min: 0, max: 10 }), fc.uint8Array())
    .map(([kind, rest]) => Buffer.from([kind, ...rest]));
  const endpoint = network.attach('stranger', new SimulatedClock(scheduler), 'token');
  // Without it, no frame of events would be read at all.
  const hello = sound.find((frame) => frame.includes('hello'));
  let [count, closed] = [0, 0];
  const property = fc.asyncProperty(fc.oneof(harm, noise), async (frame) => {
    const link = endpoint.dial('n1:7400', 'data');
    link.onClose = () => closed++;
    link.send(hello);
    link.send(frame);
    await scheduler.run(5);
    link.onClose = () => {};
    link.close();
    expect(await scheduler.settle(other.request(Add, { key: 'sound' }))).toBe(++count);
  });
  await fc.assert(property, { seed: 1, numRuns: 1500 });
  expect(closed).toBeGreaterThan(500);
});
