// Each station's weather for each UTC day, from hourly readings in any order.
//
//   slotmesh run examples/weather/app.ts examples/weather/sample.csv --event reading
import { defineApp, event, topic, window } from 'slotmesh';
import { z } from 'zod';

export const Reading = event('reading', {
  key: 'origin',
  time: ({ time_hour }) => Date.parse(time_hour),
  schema: z.object({
    origin: z.string(),
    time_hour: z.iso.datetime({ offset: true }),
    temp: z.number().optional(),
    precip: z.number().optional(),
  }),
});

type Day = { day: string; readings: number; low: number | null; high: number | null; precip: number };
export const Days = topic<Day>('days');

const daily = window('daily', {
  size: 24 * 60 * 60_000,
  state: () => ({ readings: 0, low: null as number | null, high: null as number | null, hundredths: 0 }),
})
  .on(Reading, ({ temp, precip = 0 }, { state }) => {
    state.readings += 1;
    // Whole numbers add up to the same sum in any order.
    state.hundredths += Math.round(100 * precip);
    if (temp === undefined) return;
    state.low = Math.min(state.low ?? temp, temp);
    state.high = Math.max(state.high ?? temp, temp);
  })
  .close(({ start, state: { hundredths, ...rest }, publish }) => {
    publish(Days, { day: new Date(start).toISOString().slice(0, 10), ...rest, precip: hundredths / 100 });
  });

export default defineApp({ units: [daily], topics: [Days] });
