// Queries 4 and 6 average the winning bids. Their answers are kept up to date as bids come, not when auctions end.
import { type Context, event, type Unit, unit } from 'slotmesh';
import type { Item } from '../generator.ts';
import { inputOf, type Query, shardOf } from '../query.ts';

interface Lot {
  readonly seller: number;
  readonly category: number;
  readonly expires: number;
  /** The highest bid so far, or 0. */
  price: number;
}

function byAuction(item: Item): number {
  return item.kind === 'bid' ? item.auction : item.kind === 'auction' ? item.id : shardOf(item);
}

/** Keeps each auction's highest bid, and calls `onRise` before a new one replaces it. */
function lots(
  name: string,
  onRise: (lot: Lot, price: number, ctx: Context<unknown>) => void,
): [Query['input'], Unit<Lot | null>] {
  const input = inputOf(name, byAuction);
  const keeper = unit(`${name}-lots`, { state: () => null as Lot | null }).on(input, (item, ctx) => {
    if (item.kind === 'auction')
      ctx.state = { seller: item.seller, category: item.category, expires: item.expires, price: 0 };
    if (item.kind !== 'bid') return;
    const lot = ctx.state;
    if (!lot || item.time > lot.expires || item.price <= lot.price) return;
    onRise(lot, item.price, ctx);
    lot.price = item.price;
  });
  return [input, keeper];
}

const Rise = event<{ category: number; by: number; isFirst: boolean }>('q4-rise', { key: 'category' });

const [CategoryInput, categoryLots] = lots('q4', (lot, price, ctx) =>
  ctx.emit(Rise, { category: lot.category, by: price - lot.price, isFirst: lot.price === 0 }),
);

const categories = unit('q4', { state: () => ({ sum: 0, count: 0 }) }).on(Rise, ({ by, isFirst }, { state }) => {
  state.sum += by;
  if (isFirst) state.count++;
});

export const q4: Query = {
  name: 'q4',
  title: 'average price for a category',
  input: CategoryInput,
  units: [categoryLots, categories],
  async *answer(client) {
    for await (const { key, state } of client.scan(categories)) yield [Number(key), state.sum / state.count];
  },
};

type Sale = { readonly auction: number; readonly expires: number; readonly price: number };
const Sold = event<Sale & { seller: number }>('q6-sold', { key: 'seller' });

const [SellerInput, sellerLots] = lots('q6', ({ seller, expires }, price, ctx) =>
  ctx.emit(Sold, { seller, auction: Number(ctx.key), expires, price }),
);

const sellers = unit('q6', { state: () => [] as Sale[] }).on(Sold, ({ auction, expires, price }, ctx) => {
  const sales = [...ctx.state.filter((sale) => sale.auction !== auction), { auction, expires, price }];
  ctx.state = sales.sort((one, other) => one.expires - other.expires || one.auction - other.auction).slice(-10);
});

export const q6: Query = {
  name: 'q6',
  title: 'average selling price by seller',
  input: SellerInput,
  units: [sellerLots, sellers],
  async *answer(client) {
    for await (const { key, state } of client.scan(sellers)) {
      yield [Number(key), state.reduce((sum, { price }) => sum + price, 0) / state.length];
    }
  },
};
