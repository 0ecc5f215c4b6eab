// Checked by tsc and never run. Each `@ts-expect-error` fails the check if its line compiles.
import {
  type Allowance,
  type Client,
  counter,
  dedupe,
  defineApp,
  event,
  join,
  list,
  map,
  rateLimiter,
  topic,
  topK,
  unit,
  window,
} from 'slotmesh';
import type { TestApp } from 'slotmesh/testing';
import { expectTypeOf } from 'vitest';
import { z } from 'zod';

declare const client: Client;
declare const running: TestApp;

type Word = { word: string; at: Date; weight: number; note?: string };
const Word = event<Word>('word', { key: 'word', time: 'at' });
const Count = event<{ word: string }>('count', { key: 'word' }).returns<number>();
const Recount = event<{ word: string }>('recount', { key: ({ word }) => word.length }).returns<number>();
const Name = event<{ word: string }>('name', { key: 'word' }).returns<string>();
const Order = event('order', {
  key: 'user',
  time: ({ at }) => at,
  schema: z.object({ user: z.string(), at: z.string().transform(Date.parse), qty: z.number().default(1) }),
});
const Totals = topic<{ n: number }>('totals');

// @ts-expect-error: no such field
event<Word>('bad', { key: 'wrod' });
// @ts-expect-error: a Date is not a key
event<Word>('bad', { key: 'at' });
// @ts-expect-error: a key cannot be optional
event<Word>('bad', { key: 'note' });
// @ts-expect-error: a text is not a time
event<Word>('bad', { time: 'word' });
// @ts-expect-error: not a field of the schema
event('bad', { key: 'wrod', schema: z.object({ word: z.string() }) });

const tally = unit('tally', { state: () => ({ n: 0 }) })
  .on(Word, (payload, ctx) => {
    expectTypeOf(payload).toEqualTypeOf<Word>();
    expectTypeOf(ctx.state).toEqualTypeOf<{ n: number }>();
    // @ts-expect-error: Word returns nothing
    ctx.reply(1);
    ctx.emit(Count, { word: 'be' });
    ctx.timer('later', 1, Count, { word: 'be' });
    // @ts-expect-error: wrong payload
    ctx.timer('later', 1, Count, { word: 1 });
    // @ts-expect-error: wrong value
    ctx.publish(Totals, { n: 'one' });
  })
  .on(Count, (_, ctx) => ctx.reply(ctx.state.n))
  .on(Recount, async (_, ctx) => {
    ctx.emit(Count, { word: 'be' });
    ctx.emit(Order, { user: 'ada', at: 0, qty: 1 });
    // @ts-expect-error: emit takes the schema's output
    ctx.emit(Order, { user: 'ada', at: 'noon', qty: 1 });
    ctx.emit(Name, { word: 'be' }, { replies: false });
    // @ts-expect-error: another reply type
    ctx.reply('two');
  })
  .on(Order, (order) => void expectTypeOf(order).toEqualTypeOf<{ user: string; at: number; qty: number }>());

// @ts-expect-error: handlers return nothing
unit('bad').on(event<number>('n'), (n) => n + 1);
// @ts-expect-error: nor do async ones
unit('bad').on(event<number>('n'), async (n) => n + 1);
// @ts-expect-error: a unit without state has none
unit('bad').on(Word, (_, ctx) => void ctx.state.n);
// @ts-expect-error: migrate gives the new shape
unit('bad', { state: () => ({ n: 0 }), version: 2, migrate: (old: { count: number }) => old });

type Player = { name: string; cards: number[] };
const Players = event<{ room: string }>('players', { key: 'room' }).returns<Player[]>();
const Whole = event<{ room: string }>('whole', { key: 'room' }).returns<Map<string, Player>>();
const room = unit('room', { state: () => ({ players: map<Player>(), moves: list<number>(), tags: new Set<string>() }) })
  .query(Players, (_, ctx) => [...ctx.state.players.values()])
  .query(Whole, (_, ctx) => new Map(ctx.state.players))
  .query(Count, async (_, ctx) => {
    // @ts-expect-error: a query cannot write
    ctx.state.moves.push(1);
    // @ts-expect-error: nor deep down
    ctx.state.players.get('ada')?.cards.push(1);
    // @ts-expect-error: nor to a Set
    ctx.state.tags.add('a');
    // @ts-expect-error: nor emit
    ctx.emit(Count, { word: 'be' });
    return ctx.state.moves.length;
  })
  // @ts-expect-error: another reply type
  .query(Name, () => 1);

const notes = unit('notes', { state: () => ({ any: 0 as unknown, last: null as string | null }) });
notes.query(event<{ id: 1 }>('any', { key: 'id' }).returns<unknown>(), (_, ctx) => {
  expectTypeOf(ctx.state).toEqualTypeOf<{ readonly any: unknown; readonly last: string | null }>();
  return ctx.state.any;
});
expectTypeOf(await client.get('tally', 'be')).toEqualTypeOf<unknown>();

const perMinute = window('per-minute', { size: 60_000, state: () => ({ n: 0 }) })
  .on(Word, ({ weight }, ctx) => {
    ctx.state.n += weight;
  })
  .close((ctx) => ctx.publish(Totals, { n: ctx.state.n / (ctx.end - ctx.start) }));
// @ts-expect-error: size or gap
window('bad', { size: 1, gap: 1, state: () => 0 });
// @ts-expect-error: size or gap
window('bad', { state: () => 0 });

window('monthly', { size: 'month', state: () => 0 });
window('weekly', { size: 'week', timeZone: 'Europe/Berlin', state: () => 0 });
// @ts-expect-error: no such period
window('bad', { size: 'year', state: () => 0 });
// @ts-expect-error: calendar windows do not slide
window('bad', { size: 'day', slide: 1, state: () => 0 });
// @ts-expect-error: a zone goes with a calendar size
window('bad', { size: 1, timeZone: 'UTC', state: () => 0 });
// @ts-expect-error: nor has a gap one
window('bad', { gap: 1, timeZone: 'UTC', state: () => 0 });

type Order = { user: string; at: number; qty: number };
const daily = window('daily', { size: 'day', reviseMs: 1, state: () => ({ n: 0 }) })
  // @ts-expect-error: only a close has a revision
  .on(Order, (_, ctx) => void ctx.revision)
  .close((ctx) => void expectTypeOf(ctx.revision).toEqualTypeOf<number>())
  .late(Order, async (order, ctx) => {
    expectTypeOf(order).toEqualTypeOf<Order>();
    ctx.publish(Totals, { n: ctx.time });
    expectTypeOf<Extract<keyof typeof ctx, 'state' | 'start' | 'end' | 'revision'>>().toBeNever();
  });
// @ts-expect-error: another event's payload
daily.late(Word, (_: Order) => {});

const pairs = join('pairs', { left: Word, right: Order, withinMs: 1, lateness: 0 })
  .match((word, order, ctx) => {
    expectTypeOf(word).toEqualTypeOf<Word>();
    expectTypeOf(order).toEqualTypeOf<Order>();
    expectTypeOf<Extract<keyof typeof ctx, 'state' | 'start' | 'end' | 'revision'>>().toBeNever();
    // @ts-expect-error: wrong value
    ctx.publish(Totals, { n: word.word });
  })
  .unmatched(Word, (word) => void expectTypeOf(word).toEqualTypeOf<Word>())
  .unmatched(Order, async (order) => void expectTypeOf(order).toEqualTypeOf<Order>())
  .late(Order, (order) => void expectTypeOf(order).toEqualTypeOf<Order>());
// @ts-expect-error: the sides are swapped
pairs.match((_order: Order, _word: Word) => {});
// @ts-expect-error: handlers return nothing
pairs.match((word) => word.weight);
// @ts-expect-error: neither side
pairs.unmatched(Count, () => {});
// @ts-expect-error: neither side
pairs.late(Count, () => {});
// @ts-expect-error: withinMs is missing
join('bad', { left: Word, right: Order });
// @ts-expect-error: a join is not revised
join('bad', { left: Word, right: Order, withinMs: 1, reviseMs: 1 });

const Call = event<{ user: string }>('call', { key: 'user' }).returns<Allowance>();
const sum = counter('sum', Word, { by: 'weight' }).query(Count, (_, ctx) => ctx.state.count);
// @ts-expect-error: not a number
counter('bad', Word, { by: 'word' });
// @ts-expect-error: its event must return an Allowance
rateLimiter('bad', Count, { limit: 1, perMs: 1 });
// @ts-expect-error: one limit or a list, not both
rateLimiter('bad', Word, { limit: 1, perMs: 1, limits: [{ limit: 1, perMs: 1 }] });
// @ts-expect-error: another payload
dedupe('bad', Word, { to: Order });

defineApp({
  units: [
    ...[tally, room, perMinute, daily, pairs, sum],
    topK('top', Word, { item: 'word', score: ({ weight }) => weight }),
    rateLimiter('quota', Call, { limit: 1, perMs: 1 }),
    rateLimiter('throttle', Word, { limit: 1, perMs: 1, to: Word }),
    dedupe('once', Count, { to: Recount }),
  ],
  topics: [Totals],
});

await client.send(Order, { user: 'ada', at: 'noon' });
// @ts-expect-error: clients send the schema's input
await client.send(Order, { user: 'ada', at: 0 });
// @ts-expect-error: a field is missing
await client.sendAll(Word, [{ word: 'be' }]);
expectTypeOf(await client.request(Count, { word: 'be' })).toEqualTypeOf<number>();
expectTypeOf(await client.get(tally, 42)).toEqualTypeOf<{ n: number } | undefined>();
type Open = { readonly start: number; readonly end: number; readonly state?: { n: number }; readonly events?: number };
expectTypeOf(await client.get(daily, 'ada')).toEqualTypeOf<Open[] | undefined>();
expectTypeOf(await client.get(pairs, 'ada')).toEqualTypeOf<{ left: Word[]; right: Order[] } | undefined>();
for await (const { state } of client.scan(daily)) expectTypeOf(state).toEqualTypeOf<Open[]>();
for await (const reply of client.replies(Name, { word: 'be' })) expectTypeOf(reply).toEqualTypeOf<string>();
for await (const { state } of client.scan(room)) {
  expectTypeOf(state).toEqualTypeOf<{ players: Map<string, Player>; moves: number[]; tags: Set<string> }>();
}
for await (const state of client.watch(sum, 'be')) expectTypeOf(state).toEqualTypeOf<{ count: number } | undefined>();
for await (const { value } of client.subscribe(Totals)) expectTypeOf(value).toEqualTypeOf<{ n: number }>();
expectTypeOf(await running.published(Totals)).toEqualTypeOf<{ key: string; value: { n: number } }[]>();
