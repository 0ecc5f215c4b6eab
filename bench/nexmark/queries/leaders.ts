// Queries 5 and 7 find the best of each window: first in each shard, and then among the shards' best.
import { type EventType, event, unit, window } from 'slotmesh';
import { inputOf, latenessMs, type Query, type Row, shardOf } from '../query.ts';

/** The rows that share the highest score. */
interface Best {
  score: number;
  rows: Row[];
}

const noBest = (): Best => ({ score: 0, rows: [] });

function enter(best: Best, score: number, row: Row): void {
  if (score > best.score) [best.score, best.rows] = [score, []];
  if (score === best.score) best.rows.push(row);
}

/** The last round, keyed by the window's start. */
function finals(
  name: string,
): Pick<Query, 'units' | 'answer'> & { readonly Finalist: EventType<Best & { start: number }> } {
  const Finalist = event<Best & { start: number }>(`${name}-finalist`, { key: 'start' });
  const final = unit(name, { state: noBest }).on(Finalist, ({ score, rows }, { state }) => {
    for (const row of rows) enter(state, score, row);
  });
  return {
    Finalist,
    units: [final],
    async *answer(client) {
      for await (const { key, state } of client.scan(final)) for (const row of state.rows) yield [Number(key), ...row];
    },
  };
}

const HotInput = inputOf('q5', shardOf);
const Counted = event<{ shard: string; start: number; bids: Map<number, number> }>('q5-counted', {
  key: 'shard',
  time: 'start',
});
const hot = finals('q5');
const bidsByAuction = (): Map<number, number> => new Map();

/** Each bid is counted once, in its slide, and not in each of the five windows that hold it. */
const slides = window('q5-slides', { size: 2000, lateness: latenessMs, state: bidsByAuction })
  .on(HotInput, (item, { state }) => {
    if (item.kind === 'bid') state.set(item.auction, (state.get(item.auction) ?? 0) + 1);
  })
  .close((ctx) => ctx.emit(Counted, { shard: ctx.key, start: ctx.start, bids: ctx.state }));

const hotInShard = window('q5-shards', { size: 10_000, slide: 2000, lateness: latenessMs, state: bidsByAuction })
  .on(Counted, ({ bids }, { state }) => {
    for (const [auction, count] of bids) state.set(auction, (state.get(auction) ?? 0) + count);
  })
  .close((ctx) => {
    const best = noBest();
    for (const [auction, count] of ctx.state) enter(best, count, [auction, count]);
    ctx.emit(hot.Finalist, { start: ctx.start, ...best });
  });

export const q5: Query = {
  name: 'q5',
  title: 'hot items',
  input: HotInput,
  units: [slides, hotInShard, ...hot.units],
  answer: hot.answer,
};

const HighestInput = inputOf('q7', shardOf);
const highest = finals('q7');

const highestInShard = window('q7-shards', { size: 10_000, lateness: latenessMs, state: noBest })
  .on(HighestInput, (item, { state }) => {
    if (item.kind === 'bid') enter(state, item.price, [item.auction, item.bidder, item.price, item.time, item.extra]);
  })
  .close((ctx) => ctx.emit(highest.Finalist, { start: ctx.start, ...ctx.state }));

export const q7: Query = {
  name: 'q7',
  title: 'highest bid',
  input: HighestInput,
  units: [highestInShard, ...highest.units],
  answer: highest.answer,
};
