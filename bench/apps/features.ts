// Counters that each use one feature. Every case has an event and a unit of its own, so that its totals are its own.
import { setTimeout as sleep } from 'node:timers/promises';
import { type Context, defineApp, type EventType, event, map, topic, unit, window } from 'slotmesh';
import { z } from 'zod';

export interface Addition {
  key: string;
  n: number;
  text?: string;
}
type Add = EventType<Addition, Addition, number>;
type Total = { total: number };

const addOf = (name: string): Add => event<Addition>(name, { key: 'key' }).returns<number>();
const state = (): Total => ({ total: 0 });

function add({ n }: Addition, ctx: Context<Total, number>): void {
  ctx.state.total += n;
  ctx.reply(ctx.state.total);
}

/** Their cases differ only in what is sent, and how. */
const plainNames = [
  'counter',
  'scan',
  'snapshot',
  'payload-1kb',
  'payload-100kb',
  'non-latin-keys',
  'uuid-keys',
  'zipf-keys',
  'hot-key',
  'get',
  'idempotency',
  'send-ndjson',
  'clients-200',
  'open-loop-5k',
  'open-loop-50k',
  'embedded',
];
/** CSV needs a schema, to tell numbers from text. */
const checkedNames = ['zod', 'send-csv'];
const schema = z.object({ key: z.string().min(1), n: z.number().int() });
const ownNames = ['async', 'async-1ms', 'throws', 'state-10kb', 'collection', 'query', 'two-hops', 'topic'];

/** By case. Its totals are in the unit of the same name. */
export const adds: Record<string, Add> = {
  ...Object.fromEntries([...plainNames, ...ownNames].map((name) => [name, addOf(name)])),
  ...Object.fromEntries(checkedNames.map((name) => [name, event(name, { key: 'key', schema }).returns<number>()])),
};

export const Ask = event<{ key: string }>('ask', { key: 'key' }).returns<number>();
export const Relay = event<Addition & { via: string }>('relay', { key: 'via' }).returns<number>();
export const Timed = event<Addition & { time: number }>('timed', { key: 'key', time: 'time' });
const Closed = event<Addition>('closed', { key: 'key' });
export const Totals = topic<number>('totals');

/** 200 of them come to about 10 kB. */
const itemOf = (_: unknown, id: number): object => ({ id, name: `item number ${id} of the basket`, cents: 100 * id });

export const app = defineApp({
  topics: [Totals],
  units: [
    ...[...plainNames, ...checkedNames, 'two-hops'].map((name) => unit(name, { state }).on(adds[name]!, add)),
    unit('async', { state }).on(adds.async!, async (addition, ctx) => {
      await Promise.resolve();
      add(addition, ctx);
    }),
    unit('async-1ms', { state }).on(adds['async-1ms']!, async (addition, ctx) => {
      await sleep(1);
      add(addition, ctx);
    }),
    unit('throws', { state }).on(adds.throws!, (addition, ctx) => {
      add(addition, ctx);
      if (addition.n < 0) throw new Error('the amount is below zero');
    }),
    unit('state-10kb', { state: () => ({ total: 0, items: Array.from({ length: 200 }, itemOf) }) }).on(
      adds['state-10kb']!,
      add,
    ),
    unit('collection', { state: () => ({ total: 0, entries: map<number>() }) }).on(adds.collection!, ({ n }, ctx) => {
      ctx.state.entries.set(`entry-${ctx.state.total}`, n);
      ctx.state.total = ctx.state.entries.size;
      ctx.reply(ctx.state.total);
    }),
    unit('query', { state })
      .on(adds.query!, add)
      .query(Ask, (_, ctx) => ctx.state.total),
    unit('relay').on(Relay, ({ key, n }, ctx) => ctx.emit(adds['two-hops']!, { key, n })),
    unit('topic', { state }).on(adds.topic!, (addition, ctx) => {
      add(addition, ctx);
      ctx.publish(Totals, ctx.state.total);
    }),
    window('per-minute', { size: 60_000, state })
      .on(Timed, ({ n }, ctx) => {
        ctx.state.total += n;
      })
      .close((ctx) => ctx.emit(Closed, { key: ctx.key, n: ctx.state.total })),
    unit('window', { state }).on(Closed, ({ n }, ctx) => {
      ctx.state.total += n;
    }),
  ],
});

export default app;
