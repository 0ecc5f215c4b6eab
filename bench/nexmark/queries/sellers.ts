// Queries 3 and 8 join persons with the auctions that they open.
import { event, topic, unit, window } from 'slotmesh';
import type { Item } from '../generator.ts';
import { inputOf, latenessMs, published, type Query, type Row, shardOf, shards } from '../query.ts';

function bySeller(item: Item): number {
  return item.kind === 'person' ? item.id : item.kind === 'auction' ? item.seller : shardOf(item);
}

const LocalInput = inputOf('q3', bySeller);
const Suggestions = topic<Row>('q3');

/** Either side of the join may come first, so both are kept. */
const local = unit('q3', { state: () => ({ person: undefined as Row | undefined, waiting: [] as number[] }) }).on(
  LocalInput,
  (item, ctx) => {
    if (item.kind === 'person' && ['OR', 'ID', 'CA'].includes(item.state))
      ctx.state.person = [item.name, item.city, item.state];
    else if (item.kind === 'auction' && item.category === 10) ctx.state.waiting.push(item.id);
    else return;
    const { person, waiting } = ctx.state;
    if (person) for (const auction of waiting.splice(0)) ctx.publish(Suggestions, [...person, auction]);
  },
);

export const q3: Query = {
  name: 'q3',
  title: 'local item suggestion',
  input: LocalInput,
  units: [local],
  topics: [Suggestions],
  answer: (client) => published(client, Suggestions),
};

const NewcomerInput = inputOf('q8', shardOfSeller);
const Seen = event<{ shard: string; time: number; id: number; name?: string }>('q8-seen', {
  key: 'shard',
  time: 'time',
});
const Newcomers = topic<Row>('q8');

function shardOfSeller(item: Item): number {
  return item.kind === 'auction' ? item.seller % shards : shardOf(item);
}

const withoutBids = unit('q8-filter').on(NewcomerInput, (item, ctx) => {
  if (item.kind === 'person') ctx.emit(Seen, { shard: ctx.key, time: item.time, id: item.id, name: item.name });
  else if (item.kind === 'auction') ctx.emit(Seen, { shard: ctx.key, time: item.time, id: item.seller });
});

const newcomers = window('q8', {
  size: 10_000,
  lateness: latenessMs,
  state: () => ({ names: new Map<number, string>(), sellers: new Set<number>() }),
})
  .on(Seen, ({ id, name }, { state }) => {
    if (name === undefined) state.sellers.add(id);
    else state.names.set(id, name);
  })
  .close(({ state, start, publish }) => {
    for (const [id, name] of state.names) if (state.sellers.has(id)) publish(Newcomers, [id, name, start]);
  });

export const q8: Query = {
  name: 'q8',
  title: 'monitor new users',
  input: NewcomerInput,
  units: [withoutBids, newcomers],
  topics: [Newcomers],
  answer: (client) => published(client, Newcomers),
};
