import { type AppOptions, type Client, type EventType, event, type Key, type Topic } from 'slotmesh';
import type { Item } from './generator.ts';

/** One row of a query's answer. */
export type Row = readonly (string | number)[];

export interface Query extends AppOptions {
  readonly name: string;
  readonly title: string;
  /** Every person, auction and bid is sent as one of these, whether the query needs it or not. */
  readonly input: EventType<Item>;
  /** In no order, once the input has ended. */
  answer(client: Client): AsyncIterable<Row>;
}

export function inputOf(name: string, key: (item: Item) => Key): EventType<Item> {
  return event<Item>(name, { key, time: 'time' });
}

/** Enough to keep many nodes busy, and few enough that a batch has several events for each. */
export const shards = 64;

/** The input is in order, so this only has to outlast a pause in it. */
export const latenessMs = 10_000;

/** The key for work that needs no state for each auction. All that concerns one auction still meets in one shard. */
export function shardOf(item: Item): number {
  return (item.kind === 'bid' ? item.auction : item.id) % shards;
}

export async function* published(client: Client, topic: Topic<Row>): AsyncGenerator<Row> {
  for await (const { value } of client.subscribe(topic, { from: 'start', follow: false })) yield value;
}
