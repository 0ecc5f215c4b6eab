import { until } from '../../harness/servers.ts';
import type { Published } from '../../interfaces/interface.ts';
import type { Case } from '../case.ts';
import { sending } from '../sending.ts';

/** The wait is part of the timed run, so it is looked at often. A subscriber can be far behind a stream. */
const catchingUp = { pollMs: 2, patienceMs: 120_000 };

/** Every event publishes, and one subscriber reads through the same interface. The clock stops when it has had all. */
export const topic: Case = {
  name: 'topic',
  residue: { bytesPerEvent: 40 },
  fits: () => true,
  async run(stage) {
    const { site, through, load } = stage;
    const lastTotals = new Map<string, unknown>();
    let received = 0;
    const take = ({ key, value }: Published): void => {
      if (value !== Number(lastTotals.get(key) ?? 0) + 1) throw new Error(`${key} published ${value} out of turn`);
      lastTotals.set(key, value);
      received++;
    };
    const send = await sending(stage);
    const stopping = new AbortController();
    const reading = through.subscribe(site, site.mesh.app.Totals.name, take, stopping.signal);
    const measuring = stage.measure(async (seconds) => {
      const sent = await send(seconds);
      await until('the subscriber to catch up', async () => received === load.sent, catchingUp);
      return sent;
    });
    await Promise.race([measuring, reading]).finally(() => stopping.abort());
    return measuring;
  },
};
