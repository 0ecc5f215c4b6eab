// Queries 4 and 6 average the winning bids. Their answers are kept up to date as bids come, not when auctions end.
import { type Context, event, join, unit } from 'slotmesh';
import { inputOf, latenessMs, type Query, shardOf } from '../query.ts';

type Lot = { readonly seller: number; readonly category: number; readonly expires: number };
type Offer = { readonly auction: number; readonly time: number; readonly price: number };

/** No auction is open for longer. */
const openMaxMs = 60_000;

/** Joins auctions with the bids made while they are open, and calls `onRise` for each that beats the `best` so far, or 0. */
function winningBids(
  name: string,
  onRise: (bid: Lot & { readonly price: number }, best: number, ctx: Context<unknown>) => void,
): Pick<Query, 'input' | 'units'> {
  const input = inputOf(name, shardOf);
  const Opened = event<Lot & { id: number; time: number }>(`${name}-auction`, { key: 'id', time: 'time' });
  const Offered = event<Offer>(`${name}-bid`, { key: 'auction', time: 'time' });
  const Valid = event<Lot & { id: number; price: number }>(`${name}-valid`, { key: 'id' });

  const sides = unit(`${name}-sides`).on(input, (item, ctx) => {
    if (item.kind === 'bid') ctx.emit(Offered, { auction: item.auction, time: item.time, price: item.price });
    if (item.kind !== 'auction') return;
    const { id, time, seller, category, expires } = item;
    ctx.emit(Opened, { id, time, seller, category, expires });
  });
  const bids = join(`${name}-bids`, { left: Opened, right: Offered, withinMs: openMaxMs, lateness: latenessMs }).match(
    ({ id, time, seller, category, expires }, bid, ctx) => {
      if (bid.time >= time && bid.time <= expires) ctx.emit(Valid, { id, seller, category, expires, price: bid.price });
    },
  );
  const best = unit(`${name}-best`, { state: () => 0 }).on(Valid, (bid, ctx) => {
    if (bid.price <= ctx.state) return;
    onRise(bid, ctx.state, ctx);
    ctx.state = bid.price;
  });
  return { input, units: [sides, bids, best] };
}

const Rise = event<{ category: number; by: number; isFirst: boolean }>('q4-rise', { key: 'category' });

const byCategory = winningBids('q4', ({ category, price }, best, ctx) =>
  ctx.emit(Rise, { category, by: price - best, isFirst: best === 0 }),
);

const categories = unit('q4', { state: () => ({ sum: 0, count: 0 }) }).on(Rise, ({ by, isFirst }, { state }) => {
  state.sum += by;
  if (isFirst) state.count++;
});

export const q4: Query = {
  name: 'q4',
  title: 'average price for a category',
  input: byCategory.input,
  units: [...byCategory.units, categories],
  async *answer(client) {
    for await (const { key, state } of client.scan(categories)) yield [Number(key), state.sum / state.count];
  },
};

type Sale = { readonly auction: number; readonly expires: number; readonly price: number };
const Sold = event<Sale & { seller: number }>('q6-sold', { key: 'seller' });

const bySeller = winningBids('q6', ({ seller, expires, price }, _, ctx) =>
  ctx.emit(Sold, { seller, auction: Number(ctx.key), expires, price }),
);

const sellers = unit('q6', { state: () => [] as Sale[] }).on(Sold, ({ auction, expires, price }, ctx) => {
  const sales = [...ctx.state.filter((sale) => sale.auction !== auction), { auction, expires, price }];
  ctx.state = sales.sort((one, other) => one.expires - other.expires || one.auction - other.auction).slice(-10);
});

export const q6: Query = {
  name: 'q6',
  title: 'average selling price by seller',
  input: bySeller.input,
  units: [...bySeller.units, sellers],
  async *answer(client) {
    for await (const { key, state } of client.scan(sellers)) {
      yield [Number(key), state.reduce((sum, { price }) => sum + price, 0) / state.length];
    }
  },
};
