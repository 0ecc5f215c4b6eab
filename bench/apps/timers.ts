import { defineApp, event, unit } from 'slotmesh';

export const Add = event<{ key: string; n: number }>('add', { key: 'key' }).returns<number>();

/** Longer than any run. A timer that fired all the same would spoil its key's total. */
export const silenceMs = 3_600_000;

export const counter = unit('counter', { state: () => ({ total: 0 }) }).on(Add, ({ key, n }, ctx) => {
  ctx.state.total += n;
  ctx.timer('silence', silenceMs, Add, { key, n });
  ctx.reply(ctx.state.total);
});

export default defineApp({ units: [counter] });
