// A checkout over stock and a bank, and schedules that note their ticks. The simulator and the chaos test both run them.
import { event, list, PermanentError, unit, workflow } from 'slotmesh';

export type Order = {
  id: string;
  skus: string[];
  cents: number;
  /** `busy` fails its first attempt, and `lost` is charged without ever getting its answer. */
  card: 'good' | 'busy' | 'declined' | 'lost';
  /** Whether it reserves its items all at once, and whether it waits for `Approve`. */
  isParallel: boolean;
  waits: boolean;
  /** Where the bank is, if that is in another process. */
  url: string;
};

export type BankCall = {
  kind: 'charge' | 'ship' | 'refund';
  order: Order;
  id: string;
  attempt: number;
  serial?: number;
};
/** Gives the call's serial number. */
export type CallBank = (call: BankCall) => Promise<number>;

type Item = { sku: string; order: string };
export const Place = event<Order>('order-place', { key: 'id' }).returns<number>();
export const Approve = event<{ id: string }>('order-approve', { key: 'id' });
const Reserve = event<Item>('order-reserve', { key: 'sku' });
const Release = event<Item>('order-release', { key: 'sku' });
const Refund = event<Order>('order-refund', { key: 'id' });
export const Start = event<{ key: string; to: string }>('order-start-ticks', { key: 'key' });
export const Stop = event<{ key: string }>('order-stop-ticks', { key: 'key' });
export const Tick = event<{ key: string }>('order-tick', { key: 'key' });

export const soldOut = 'sold-out';

export const shelves = unit('shelves', { state: () => ({ moves: list<string>() }) })
  .on(Reserve, ({ sku, order }, ctx) => {
    if (sku === soldOut) throw new Error('sold out');
    ctx.state.moves.push(`${order} reserved`);
  })
  .on(Release, ({ order }, ctx) => void ctx.state.moves.push(`${order} released`));

export const metronomes = unit('metronomes', { state: () => ({ ticks: list<[time: number, missed: number]>() }) })
  .on(Start, ({ to }, ctx) => ctx.schedule('second', { cron: '* * * * * *' }, Tick, { key: to }))
  .on(Stop, (_, ctx) => ctx.cancel('second'))
  .on(Tick, (_, ctx) => void ctx.state.ticks.push([ctx.time, ctx.missed]));

export function orderUnitsOf(bank: CallBank) {
  const policy = { attempts: 3, backoff: { firstMs: 20 }, timeoutMs: 120_000, concurrency: 2 };
  const orders = workflow(
    'orders',
    Place,
    async (order, work) => {
      const reserve = async (sku: string): Promise<void> => {
        await work.call(Reserve, { sku, order: order.id });
        work.undo(Release, { sku, order: order.id });
      };
      if (order.isParallel) await Promise.all(order.skus.map(reserve));
      else for (const sku of order.skus) await reserve(sku);
      if (order.waits) await work.wait(Approve, { timeoutMs: 1500 });
      else await work.sleep(work.random() * 100);
      work.undo(Refund, order);
      const serial = await work.step(
        'charge',
        async ({ id, attempt }) => {
          if (order.card === 'declined') throw new PermanentError('declined');
          if (order.card === 'busy' && attempt === 1) throw new Error('busy');
          const serial = await bank({ kind: 'charge', order, id, attempt });
          if (order.card === 'lost') throw new Error('the answer was lost');
          return serial;
        },
        policy,
      );
      await work.step('ship', ({ id, attempt }) => bank({ kind: 'ship', order, id, attempt, serial }), policy);
      await work.sleep(work.random() * 300);
      return serial;
    },
    { waitsFor: [Approve] },
  ).late(Approve, () => {});
  const refunds = unit('refunds', { ...policy, attempts: 50 }).on(Refund, async (order, { id, attempt, get }) => {
    if ((await get('orders', order.id))?.status !== 'running')
      throw new PermanentError('its run ended before its undo');
    await bank({ kind: 'refund', order, id, attempt });
  });
  return [orders, shelves, refunds, metronomes];
}
