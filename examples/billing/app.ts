// Metered billing: each customer gets an invoice on the first of the month, in their own time zone.
import { setTimeout as sleep } from 'node:timers/promises';
import { defineApp, event, PermanentError, topic, unit } from 'slotmesh';

type Invoice = { id: string; customer: string; month: string; cents: number };

export const SetPlan = event<{ plan: string; centsPerCall: number }>('set-plan', { key: 'plan' });
export const Open = event<{ customer: string; plan: string; timeZone: string }>('open', { key: 'customer' });
export const Used = event<{ customer: string; calls: number }>('used', { key: 'customer' });
const MonthEnd = event<{ customer: string }>('month-end', { key: 'customer' });
// Its key is the invoice, so a card that is tried for hours holds up none of the customer's metering.
const Collect = event<Invoice>('collect', { key: 'id' });
export const Invoices = topic<Invoice & { status: 'paid' | 'unpaid' }>('invoices');

const plans = unit('plans', { state: () => ({ centsPerCall: 0 }) }).on(SetPlan, ({ centsPerCall }, ctx) => {
  ctx.state = { centsPerCall };
});

export const meters = unit('meters', { state: () => ({ plan: '', timeZone: 'UTC', calls: 0 }) })
  .on(Open, ({ customer, plan, timeZone }, ctx) => {
    ctx.state = { ...ctx.state, plan, timeZone };
    ctx.schedule('month', { cron: '0 0 1 * *', timeZone }, MonthEnd, { customer });
  })
  .on(Used, ({ calls }, ctx) => {
    ctx.state.calls += calls;
  })
  .on(MonthEnd, async ({ customer }, ctx) => {
    const { plan: name, timeZone, calls } = ctx.state;
    const plan = await ctx.get(plans, name);
    if (!plan) throw new PermanentError(`there is no plan "${name}"`);
    const month = new Date(ctx.time - 1).toLocaleDateString('sv', { timeZone, year: 'numeric', month: '2-digit' });
    ctx.emit(Collect, { id: `${customer} ${month}`, customer, month, cents: calls * plan.centsPerCall });
    ctx.state.calls = 0;
  });

/** `charge` calls the payment provider, with an idempotency key. */
export function billing(charge: (invoice: Invoice, key: string) => Promise<unknown>) {
  const invoices = unit('invoices', { attempts: 12, backoff: { firstMs: 60_000, maxMs: 3_600_000 }, concurrency: 20 })
    .on(Collect, async (invoice, ctx) => {
      if (invoice.cents > 0) await charge(invoice, ctx.id);
      ctx.publish(Invoices, { ...invoice, status: 'paid' });
    })
    .failed(Collect, (invoice, _, ctx) => ctx.publish(Invoices, { ...invoice, status: 'unpaid' }));
  return defineApp({ units: [plans, meters, invoices], topics: [Invoices] });
}

export default billing(() => sleep(50));
