// Queries 0 to 2 look at one bid at a time.
import { topic, unit } from 'slotmesh';
import type { Bid } from '../generator.ts';
import { inputOf, published, type Query, type Row, shardOf } from '../query.ts';

function eachBid(name: string, title: string, rowOf: (bid: Bid) => Row | undefined): Query {
  const input = inputOf(name, shardOf);
  const Rows = topic<Row>(name);
  const select = unit(name).on(input, (item, ctx) => {
    const row = item.kind === 'bid' && rowOf(item);
    if (row) ctx.publish(Rows, row);
  });
  return { name, title, input, units: [select], topics: [Rows], answer: (client) => published(client, Rows) };
}

export const q0 = eachBid('q0', 'pass through', (bid) => [bid.auction, bid.bidder, bid.price, bid.time, bid.extra]);

export const q1 = eachBid('q1', 'currency conversion', (bid) => [
  bid.auction,
  bid.bidder,
  0.908 * bid.price,
  bid.time,
  bid.extra,
]);

export const q2 = eachBid('q2', 'selection', (bid) => (bid.auction % 123 === 0 ? [bid.auction, bid.price] : undefined));
