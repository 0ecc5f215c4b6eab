// Cases that differ in what the app does with an event.
import type { SlotmeshError } from 'slotmesh';
import { manyAtOnce } from '../harness/driver.ts';
import { picker } from '../harness/load.ts';
import { until } from '../harness/servers.ts';
import { type Case, inFlight } from './stage.ts';

const plain: Case = (stage) => stage.closedLoop();

function withKeys(keys: number, width = inFlight): Case {
  return (stage) => {
    stage.limitKeys(keys);
    return stage.closedLoop(undefined, width);
  };
}

export const handlerCases: Record<string, Case> = {
  zod: plain,
  async: plain,
  'async-1ms': plain,
  'state-10kb': withKeys(1000, 256),
  // Few keys, so that each map grows to many entries.
  collection: withKeys(1000),

  'two-hops'(stage) {
    const { client, load, mesh } = stage;
    const pick = picker();
    const via = (): string => `relay-${pick(load.keys.length)}`;
    return stage.closedLoop(() => client.request(mesh.app.Relay, { via: via(), key: load.nextKey(), n: 1 }));
  },

  async window(stage) {
    const { client, load, mesh } = stage;
    const measured = await stage.closedLoop(() =>
      client.send(mesh.app.Timed, { key: load.nextKey(), n: 1, time: Date.now() }),
    );
    await mesh.library.closeWindows(client, mesh.app.app);
    return measured;
  },

  /** The clock stops when the subscriber has had every publication. */
  async topic(stage) {
    const { client, load, mesh } = stage;
    const stopping = new AbortController();
    const lastTotals = new Map<string, number>();
    let [sent, received] = [0, 0];
    const read = async (): Promise<void> => {
      for await (const { key, value } of client.subscribe(mesh.app.Totals, {
        from: 'start',
        signal: stopping.signal,
      })) {
        if (value !== (lastTotals.get(key) ?? 0) + 1) throw new Error(`${key} published ${value} out of turn`);
        lastTotals.set(key, value);
        received++;
      }
    };
    const send = manyAtOnce(inFlight, () => stage.add());
    const measuring = stage.measure(async (seconds) => {
      const { calls } = await send(seconds);
      sent += calls;
      await until('the subscriber to catch up', async () => received === sent, { pollMs: 2 });
      return { calls };
    }, load.keys.length);
    await Promise.race([measuring, read()]);
    stopping.abort();
    return measuring;
  },

  idempotency(stage) {
    const { client, Add, load } = stage;
    let sent = 0;
    return stage.closedLoop(() => client.request(Add, { key: load.nextKey(), n: 1 }, { id: `order-${sent++}` }));
  },

  /** Every tenth event changes its state and then throws, which the totals must not show. */
  throws(stage) {
    stage.limitKeys(10_000);
    const { client, Add, load } = stage;
    const pick = picker();
    let sent = 0;
    const fail = (): Promise<void> =>
      client.request(Add, { key: load.keys[pick(load.keys.length)]!, n: -1 }).then(
        () => Promise.reject(new Error('a handler that threw has replied')),
        (error: SlotmeshError) => {
          if (error.code !== 'HANDLER_FAILED') throw error;
        },
      );
    return stage.closedLoop(() => (++sent % 10 === 0 ? fail() : stage.add()));
  },
};
