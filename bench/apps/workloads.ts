import { defineApp, event, map, unit } from 'slotmesh';
import type { Order } from '../harness/contender.ts';

export const Add = event<{ key: string; n: number }>('add', { key: 'key' }).returns<number>();
export const Line = event<{ text: string }>('line');
const Word = event<{ word: string }>('word', { key: 'word' });

export const counter = unit('counter', { state: () => ({ total: 0 }) }).on(Add, ({ n }, ctx) => {
  ctx.state.total += n;
  ctx.reply(ctx.state.total);
});

const split = unit('split').on(Line, ({ text }, ctx) => {
  for (const word of text.split(' ')) ctx.emit(Word, { word });
});

export const tally = unit('tally', { state: () => ({ total: 0 }) }).on(Word, (_, ctx) => {
  ctx.state.total += 1;
});

export const Enter = event<{ key: string; names: string[] }>('enter', { key: 'key' }).returns<number>();

const roster = unit('roster', { state: () => ({ names: map<true>() }) }).on(Enter, ({ names }, ctx) => {
  for (const name of names) ctx.state.names.set(name, true);
  ctx.reply(ctx.state.names.size);
});

export const PutOrder = event<{ key: string; order: Order }>('put-order', { key: 'key' });
export const ChangeOrder = event<{ key: string; item: number; n: number }>('change-order', {
  key: 'key',
}).returns<number>();

export const orders = unit('orders', { state: (): Order => ({ total: 0, items: [] }) })
  .on(PutOrder, ({ order }, ctx) => {
    Object.assign(ctx.state, order);
  })
  .on(ChangeOrder, ({ item, n }, ctx) => {
    ctx.state.items[item]!.qty += n;
    ctx.state.total += n;
    ctx.reply(ctx.state.total);
  });

export default defineApp({ units: [counter, split, tally, roster, orders] });
