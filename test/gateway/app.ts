import { setTimeout as sleep } from 'node:timers/promises';
import { defineApp, event, topic, unit, workflow } from 'slotmesh';
import { z } from 'zod';

const Part = z.object({
  name: z.string(),
  get parts() {
    return z.array(Part).optional();
  },
});

const addition = z.object({ key: z.string(), by: z.number().default(1) });
export const Add = event('add', { key: 'key', schema: addition }).returns<number>();
export const Note = event<{ key: string; text: unknown }>('note', { key: 'key' });
export const Slow = event<{ key: string; ms: number }>('slow', { key: 'key' }).returns<string>();
export const Fail = event<{ key: string; why: string }>('fail', { key: 'key' });
export const Order = event('order', { key: 'id', schema: z.object({ id: z.string(), part: Part }) });
export const Assemble = event('assemble', { key: 'name', schema: Part });
export const Notes = topic<unknown>('notes');

export const counter = unit('counter', {
  state: () => ({ n: 0 }),
  indexes: { n: ({ n }) => n, dated: ({ n }) => ['a&b', new Date(n)] },
}).on(Add, ({ by }, ctx) => {
  ctx.state.n += by;
  ctx.reply(ctx.state.n);
});

const notebook = unit('notebook', { state: () => ({ texts: new Set<unknown>() }) }).on(Note, ({ text }, ctx) => {
  ctx.state.texts = new Set([text]);
  ctx.publish(Notes, text);
});

const chores = unit('chores')
  .on(Slow, async ({ ms }, ctx) => {
    await sleep(ms);
    ctx.reply('done');
  })
  .on(Fail, ({ why }) => {
    throw new Error(why);
  })
  .on(Order, () => {})
  .on(Assemble, () => {});

export const Book = event<{ key: string }>('book', { key: 'key' });
const booking = workflow('booking', Book, (_, work) => work.sleep(3_600_000));

export default defineApp({ units: [counter, notebook, chores, booking], topics: [Notes] });
