// Checked by tsc and never run. Each `@ts-expect-error` fails the check if its line compiles.
import { type Client, defineApp, event, list, unit } from 'slotmesh';
import { expectTypeOf } from 'vitest';

declare const client: Client;

const Use = event<{ id: string; amount: number }>('use', { key: 'id' });

const customer = unit('customer', {
  state: () => ({ used: 0, plan: 'free' as 'free' | 'pro', owes: false, dueAt: new Date(), notes: list<string>() }),
  indexes: {
    used: (state) => state.used,
    plan: ({ plan }) => plan,
    notes: (state) => state.notes.length,
    unpaid: (state) => (state.owes ? [state.plan, state.dueAt] : undefined),
    rank: (state) => (state.owes ? 0 : 1),
  },
}).on(Use, ({ amount }, ctx) => {
  ctx.state.used += amount;
});

defineApp({ units: [customer] });

const { rows, cursor } = await client.select(customer, { by: 'used', gte: 0.8, order: 'desc', limit: 20 });
expectTypeOf(rows[0]!.key).toEqualTypeOf<string>();
expectTypeOf(rows[0]!.state.notes).toEqualTypeOf<string[]>();
expectTypeOf(cursor).toEqualTypeOf<string | undefined>();
await client.select(customer, { by: 'used', after: cursor });
expectTypeOf(await client.count(customer, { by: 'unpaid', eq: ['pro'] })).toEqualTypeOf<number>();
await client.count(customer, { by: 'unpaid', gte: ['pro'], lt: ['pro', new Date()] });
await client.count(customer, { by: 'rank', gt: 0.5 });
await client.get(customer, 'c1');

// @ts-expect-error no such index
await client.select(customer, { by: 'usage' });
// @ts-expect-error a text for a number
await client.select(customer, { by: 'used', gte: '1' });
// @ts-expect-error no such plan
await client.count(customer, { by: 'plan', eq: 'gold' });
// @ts-expect-error the second place holds a Date
await client.count(customer, { by: 'unpaid', eq: ['pro', 5] });
// @ts-expect-error a prefix is an array too
await client.count(customer, { by: 'unpaid', eq: 'pro' });
// @ts-expect-error a count has no pages
await client.count(customer, { by: 'used', limit: 5 });

// By name, any index and bound may be asked for.
expectTypeOf((await client.select('customer', { by: 'any', eq: ['a', 1, true] })).rows[0]!.state).toBeUnknown();
// @ts-expect-error no index holds an object
await client.select('customer', { by: 'any', eq: {} });

// A state whose type is given keeps the types of the functions' argument.
const typed = unit<{ n: number }>('typed', { state: () => ({ n: 0 }), indexes: { n: (state) => state.n } });
expectTypeOf((await client.select(typed, { by: 'n', gt: 1 })).rows[0]!.state).toEqualTypeOf<{ n: number }>();

const state = () => ({ n: 0, tags: ['a'], parent: null as string | null });
unit('tags', { state, indexes: { tags: ({ tags }) => tags } });
// @ts-expect-error no such field
unit('a', { state, indexes: { n: (it) => it.m } });
// @ts-expect-error an object has no order
unit('b', { state, indexes: { all: (it) => it } });
// @ts-expect-error nor has null
unit('c', { state, indexes: { parent: (it) => it.parent } });
// @ts-expect-error a function cannot wait
unit('d', { state, indexes: { n: async (it) => it.n } });
// @ts-expect-error or change the state
unit('e', { state, indexes: { n: (it) => it.n++ } });
