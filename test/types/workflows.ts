// Checked by tsc and never run. Each `@ts-expect-error` fails the check if its line compiles.
import { type Client, event, type Run, schedule, unit, workflow } from 'slotmesh';
import { expectTypeOf } from 'vitest';

declare const client: Client;

const Place = event<{ id: string; cents: number }>('place', { key: 'id' }).returns<{ receipt: string }>();
const Begin = event<{ id: string }>('begin', { key: 'id' });
const Approved = event<{ id: string; by: string }>('approved', { key: 'id' });
const Reserve = event<{ sku: string }>('reserve', { key: 'sku' }).returns<number>();
const Release = event<{ sku: string }>('release', { key: 'sku' });

const checkout = workflow('checkout', Place, async (order, work) => {
  expectTypeOf(order.cents).toEqualTypeOf<number>();
  expectTypeOf(await work.call(Reserve, { sku: 'a' })).toEqualTypeOf<number>();
  expectTypeOf(await work.call(Release, { sku: 'a' })).toEqualTypeOf<undefined>();
  expectTypeOf(await work.wait(Approved)).toEqualTypeOf<{ id: string; by: string }>();
  // @ts-expect-error: wrong payload
  work.undo(Release, { sku: 1 });
  return { receipt: await work.step('charge', async ({ id }) => id, { attempts: 2 }) };
});
const untyped = workflow('untyped', Begin, async () => 7);
// @ts-expect-error: not the event's reply
workflow('wrong', Place, async () => 7);

expectTypeOf((await client.get(checkout, 'o1'))?.result).toEqualTypeOf<{ receipt: string } | undefined>();
expectTypeOf((await client.get(untyped, 'o1'))?.result).toEqualTypeOf<number | undefined>();
expectTypeOf((await client.select(checkout, { by: 'status', eq: 'failed' })).rows[0]!.state.steps).toEqualTypeOf<
  Run['steps']
>();
// @ts-expect-error: no such status
await client.select(checkout, { by: 'status', eq: 'paid' });

const plans = unit('plans', { state: () => ({ cents: 0 }) });
unit('billing', { state: () => ({ status: '' }), concurrency: 2 })
  .on(
    Reserve,
    async (_, ctx) => void expectTypeOf(await ctx.get(plans, 'pro')).toEqualTypeOf<{ cents: number } | undefined>(),
    { attempts: 5 },
  )
  .failed(Reserve, ({ sku }, error, ctx) => {
    ctx.state.status = `${sku}: ${error.message}`;
    // @ts-expect-error: another reply type
    ctx.reply('none');
  });

// @ts-expect-error: wrong payload
schedule('nightly', { cron: '0 3 * * *' }, Release, { id: 'a' });
