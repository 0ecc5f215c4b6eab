import { defineApp, event, unit } from 'slotmesh';

export const Add = event<{ key: string; n: number }>('add', { key: 'key' }).returns<number>();

/** Every event changes its key's value. */
export const counter = unit('counter', {
  state: () => ({ total: 0 }),
  indexes: { total: (state) => state.total },
}).on(Add, ({ n }, ctx) => {
  ctx.state.total += n;
  ctx.reply(ctx.state.total);
});

export default defineApp({ units: [counter] });
