// Queries 3 and 8 join persons with the auctions that they open.
import { event, join, topic, unit } from 'slotmesh';
import { inputOf, latenessMs, published, type Query, type Row, shardOf } from '../query.ts';

const LocalInput = inputOf('q3', shardOf);
const Local = event<{ id: number; time: number; row: Row }>('q3-person', { key: 'id', time: 'time' });
const Offer = event<{ seller: number; time: number; id: number }>('q3-auction', { key: 'seller', time: 'time' });
const Suggestions = topic<Row>('q3');

const localSides = unit('q3-sides').on(LocalInput, (item, ctx) => {
  if (item.kind === 'person' && ['OR', 'ID', 'CA'].includes(item.state))
    ctx.emit(Local, { id: item.id, time: item.time, row: [item.name, item.city, item.state] });
  else if (item.kind === 'auction' && item.category === 10)
    ctx.emit(Offer, { seller: item.seller, time: item.time, id: item.id });
});

/** The query sets no bound, so this one outlasts any run. */
const yearMs = 365 * 86_400_000;

const local = join('q3', { left: Local, right: Offer, withinMs: yearMs, lateness: latenessMs }).match(
  (person, auction, ctx) => ctx.publish(Suggestions, [...person.row, auction.id]),
);

export const q3: Query = {
  name: 'q3',
  title: 'local item suggestion',
  input: LocalInput,
  units: [localSides, local],
  topics: [Suggestions],
  answer: (client) => published(client, Suggestions),
};

const windowMs = 10_000;
const startOf = (time: number): number => time - (time % windowMs);

type Seen = { readonly id: number; readonly time: number };
/** With the window in the key, only events of the same window meet. */
const inWindow = { key: ({ id, time }: Seen) => `${id}@${startOf(time)}`, time: 'time' } as const;

const NewcomerInput = inputOf('q8', shardOf);
const Registered = event<Seen & { name: string }>('q8-person', inWindow);
const Opened = event<Seen>('q8-auction', inWindow);
const Matched = event<Seen & { name: string }>('q8-matched', { key: 'id' });
const Newcomers = topic<Row>('q8');

const newcomerSides = unit('q8-sides').on(NewcomerInput, (item, ctx) => {
  if (item.kind === 'person') ctx.emit(Registered, { id: item.id, time: item.time, name: item.name });
  else if (item.kind === 'auction') ctx.emit(Opened, { id: item.seller, time: item.time });
});

const newcomers = join('q8', { left: Registered, right: Opened, withinMs: windowMs, lateness: latenessMs }).match(
  (person, _, ctx) => ctx.emit(Matched, person),
);

/** A person is one row, however many auctions they opened. */
const distinct = unit('q8-distinct', { state: () => false }).on(Matched, ({ id, name, time }, ctx) => {
  if (ctx.state) return;
  ctx.state = true;
  ctx.publish(Newcomers, [id, name, startOf(time)]);
});

export const q8: Query = {
  name: 'q8',
  title: 'monitor new users',
  input: NewcomerInput,
  units: [newcomerSides, newcomers, distinct],
  topics: [Newcomers],
  answer: (client) => published(client, Newcomers),
};
