// One kind of event and one window for each feed, so that no feed holds another's.
import { defineApp, event, unit, window } from 'slotmesh';
import { z } from 'zod';

export const sizeMs = 500;

const schema = z.object({
  key: z.string(),
  time: z.number(),
  serial: z.bigint().optional(),
  made: z.coerce.date().optional(),
});
const Closed = event<{ key: string; serials: unknown[] }>('closed', { key: 'key' });

const windows = ['file', 'stopped', 'redis', 'nats', 'once', 'sent', 'clock'].map((name) =>
  window(`${name}-window`, { size: sizeMs, lateness: 200, state: () => [] as unknown[] })
    .on(event(name, { key: 'key', time: 'time', schema }), ({ serial }, ctx) => void ctx.state.push(serial))
    .close((ctx) => ctx.emit(Closed, { key: ctx.key, serials: ctx.state })),
);

const results = unit('results', { state: () => [] as unknown[] })
  .on(Closed, ({ serials }, ctx) => void ctx.state.push(serials))
  .on(event('echo', { key: 'key', schema }).returns<unknown>(), (payload, ctx) => ctx.reply(payload));

export default defineApp({ units: [...windows, results] });
