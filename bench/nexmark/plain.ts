// Each query as it is defined, over all the events at once. None shares code with the one that it checks.
import type { Auction, Bid, Item, Person } from './generator.ts';
import type { Row } from './query.ts';

interface Tables {
  readonly persons: readonly Person[];
  readonly auctions: readonly Auction[];
  readonly bids: readonly Bid[];
}

const windowMs = 10_000;
const slideMs = 2000;
const floorTo = (time: number, stepMs: number): number => time - (time % stepMs);
const mean = (sales: readonly { price: number }[]): number =>
  sales.reduce((sum, { price }) => sum + price, 0) / sales.length;

function groups<Value>(values: readonly Value[], keysOf: (value: Value) => number[]): [number, Value[]][] {
  const byKey = new Map<number, Value[]>();
  for (const value of values) {
    for (const key of keysOf(value)) (byKey.get(key) ?? byKey.set(key, []).get(key)!).push(value);
  }
  return [...byKey];
}

function highest<Value>(values: readonly Value[], scoreOf: (value: Value) => number): Value[] {
  const top = values.reduce((most, value) => Math.max(most, scoreOf(value)), 0);
  return values.filter((value) => scoreOf(value) === top);
}

function sales({ auctions, bids }: Tables): (Auction & { price: number })[] {
  const bidsOf = new Map(groups(bids, (bid) => [bid.auction]));
  return auctions.flatMap((auction) => {
    const inTime = (bidsOf.get(auction.id) ?? []).filter(({ time }) => time >= auction.time && time <= auction.expires);
    return highest(inTime, (bid) => bid.price)
      .slice(0, 1)
      .map(({ price }) => ({ ...auction, price }));
  });
}

function withSellers({ persons, auctions }: Tables): [Person, Auction][] {
  const byId = new Map(persons.map((person) => [person.id, person]));
  return auctions.map((auction) => [byId.get(auction.seller)!, auction]);
}

const plainQueries: Record<string, (tables: Tables) => Row[]> = {
  q0: ({ bids }) => bids.map((bid) => [bid.auction, bid.bidder, bid.price, bid.time, bid.extra]),
  q1: ({ bids }) => bids.map((bid) => [bid.auction, bid.bidder, bid.price * 0.908, bid.time, bid.extra]),
  q2: ({ bids }) => bids.filter((bid) => bid.auction % 123 === 0).map((bid) => [bid.auction, bid.price]),
  q3: (tables) =>
    withSellers(tables)
      .filter(([person, auction]) => auction.category === 10 && /OR|ID|CA/.test(person.state))
      .map(([person, auction]) => [person.name, person.city, person.state, auction.id]),
  q4: (tables) => groups(sales(tables), (sale) => [sale.category]).map(([category, sold]) => [category, mean(sold)]),
  q5: ({ bids }) =>
    groups(bids, ({ time }) => [0, 1, 2, 3, 4].map((back) => floorTo(time, slideMs) - back * slideMs)).flatMap(
      ([start, inWindow]) =>
        highest(
          groups(inWindow, (bid) => [bid.auction]),
          ([, own]) => own.length,
        ).map(([auction, own]) => [start, auction, own.length]),
    ),
  q6: (tables) =>
    groups(
      sales(tables).sort((one, other) => one.expires - other.expires),
      (sale) => [sale.seller],
    ).map(([seller, sold]) => [seller, mean(sold.slice(-10))]),
  q7: ({ bids }) =>
    groups(bids, ({ time }) => [floorTo(time, windowMs)]).flatMap(([start, inWindow]) =>
      highest(inWindow, (bid) => bid.price).map((bid) => [
        start,
        bid.auction,
        bid.bidder,
        bid.price,
        bid.time,
        bid.extra,
      ]),
    ),
  q8: (tables) => {
    const pairs = withSellers(tables).filter(
      ([person, auction]) => floorTo(person.time, windowMs) === floorTo(auction.time, windowMs),
    );
    return [...new Set(pairs.map(([person]) => person))].map(({ id, name, time }) => [
      id,
      name,
      floorTo(time, windowMs),
    ]);
  },
};

export function plainAnswer(query: string, items: readonly Item[]): Row[] {
  return plainQueries[query]!({
    persons: items.filter((item) => item.kind === 'person'),
    auctions: items.filter((item) => item.kind === 'auction'),
    bids: items.filter((item) => item.kind === 'bid'),
  });
}

/** Throws unless the answer has exactly the expected rows, in any order. Returns their number. */
export async function checkAnswer(
  query: string,
  answer: AsyncIterable<Row>,
  expected: readonly Row[],
): Promise<number> {
  const missing = new Map<string, number>();
  const count = (row: Row, change: number): void => {
    const text = row.join();
    const left = (missing.get(text) ?? 0) + change;
    if (left === 0) missing.delete(text);
    else missing.set(text, left);
  };
  for (const row of expected) count(row, 1);
  for await (const row of answer) count(row, -1);
  for (const [row, left] of missing) {
    throw new Error(
      `${query} differs from its plain version in ${missing.size} rows, such as the ${left > 0 ? 'missing' : 'extra'} ${row}`,
    );
  }
  return expected.length;
}
