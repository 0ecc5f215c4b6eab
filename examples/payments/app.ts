// Joins a file of orders with a file of payments. A payment counts if it is within 30 minutes of its order.
//
//   cd examples/payments
//   slotmesh run app.ts orders.ndjson payments.ndjson --event record
//
// On a live cluster, such as `slotmesh dev app.ts`, send both files in one command, so that the join waits for both:
//
//   slotmesh send record orders.ndjson payments.ndjson --feed books
//   slotmesh feeds --forget books     # no more will come, so what has no partner now never will
//   slotmesh subscribe outcomes --from start
import { defineApp, event, join, topic, unit } from 'slotmesh';
import { z } from 'zod';

const moment = z.iso.datetime({ offset: true });
const order = z.object({ order: z.string(), placed: moment, cents: z.int() });
const payment = z.object({ order: z.string(), payment: z.string(), paid: moment, cents: z.int() });

const Order = event('order', { key: 'order', time: ({ placed }) => Date.parse(placed), schema: order });
const Payment = event('payment', { key: 'order', time: ({ paid }) => Date.parse(paid), schema: payment });

/** A command sends all its files as one kind of event. This one is a line of either file, and its fields tell which. */
export const Entry = event('record', { key: 'order', schema: z.union([order, payment]) });

type Outcome =
  | { outcome: 'paid'; payment: string; seconds: number; shortCents: number }
  | { outcome: 'unpaid'; cents: number }
  | { outcome: 'stray'; payment: string; cents: number };
export const Outcomes = topic<Outcome>('outcomes');

const sides = unit('sides').on(Entry, (entry, ctx) => {
  if ('placed' in entry) ctx.emit(Order, entry);
  else ctx.emit(Payment, entry);
});

const settle = join('settle', { left: Order, right: Payment, withinMs: 30 * 60_000 })
  .match(({ placed, cents: due }, { payment, paid, cents }, ctx) => {
    const seconds = (Date.parse(paid) - Date.parse(placed)) / 1000;
    ctx.publish(Outcomes, { outcome: 'paid', payment, seconds, shortCents: due - cents });
  })
  .unmatched(Order, ({ cents }, ctx) => ctx.publish(Outcomes, { outcome: 'unpaid', cents }))
  .unmatched(Payment, ({ payment, cents }, ctx) => ctx.publish(Outcomes, { outcome: 'stray', payment, cents }));

export default defineApp({ units: [sides, settle], topics: [Outcomes] });
