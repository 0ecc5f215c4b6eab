// Counters that each use one feature. Every case has an event and a unit of its own, so that its totals are its own.
import { setTimeout as sleep } from 'node:timers/promises';
import { type AnyEvent, type Context, defineApp, type EventType, event, map, topic, unit, window } from 'slotmesh';
import { z } from 'zod';
import type { Addition } from '../harness/contender.ts';
import { silenceMs } from './timers.ts';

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
  'warm-up',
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
  'lone',
  'clients-200',
  'open-loop-5k',
  'open-loop-50k',
];
/** CSV needs a schema, to tell numbers from text. */
const checkedNames = ['zod', 'csv'];
const schema = z.object({ key: z.string().min(1), n: z.number().int() });
const ownNames = ['async', 'async-1ms', 'throws', 'state-10kb', 'collection', 'query', 'timers', 'topic'];

const Relay = event<Addition & { via: string }>('two-hops', { key: 'via' }).returns<number>();
const Relayed = addOf('relayed');
const Timed = event<Addition & { time: number }>('window', { key: 'key', time: 'time' });
const Closed = event<Addition>('closed', { key: 'key' });
export const Ask = event<{ key: string }>('ask', { key: 'key' }).returns<number>();
export const Totals = topic<number>('totals');

const direct: Record<string, Add> = {
  ...Object.fromEntries([...plainNames, ...ownNames].map((name) => [name, addOf(name)])),
  ...Object.fromEntries(checkedNames.map((name) => [name, event(name, { key: 'key', schema }).returns<number>()])),
};

/** By case, the event that it sends. Its totals end up in the unit of the same name. */
export const adds: Record<string, AnyEvent> = { ...direct, 'two-hops': Relay, window: Timed };

export const belowZero = 'the amount is below zero';

const itemsIn10kb = 200;
const itemOf = (_: unknown, id: number): object => ({ id, name: `item number ${id} of the basket`, cents: 100 * id });

export default defineApp({
  topics: [Totals],
  units: [
    ...[...plainNames, ...checkedNames].map((name) => unit(name, { state }).on(direct[name]!, add)),
    unit('async', { state }).on(direct.async!, async (addition, ctx) => {
      await Promise.resolve();
      add(addition, ctx);
    }),
    unit('async-1ms', { state }).on(direct['async-1ms']!, async (addition, ctx) => {
      await sleep(1);
      add(addition, ctx);
    }),
    unit('throws', { state }).on(direct.throws!, (addition, ctx) => {
      add(addition, ctx);
      if (addition.n < 0) throw new Error(belowZero);
    }),
    unit('state-10kb', { state: () => ({ total: 0, items: Array.from({ length: itemsIn10kb }, itemOf) }) }).on(
      direct['state-10kb']!,
      add,
    ),
    unit('collection', { state: () => ({ total: 0, entries: map<number>() }) }).on(direct.collection!, ({ n }, ctx) => {
      ctx.state.entries.set(`entry-${ctx.state.total}`, n);
      ctx.state.total = ctx.state.entries.size;
      ctx.reply(ctx.state.total);
    }),
    unit('query', { state })
      .on(direct.query!, add)
      .query(Ask, (_, ctx) => ctx.state.total),
    unit('relay').on(Relay, ({ key, n }, ctx) => ctx.emit(Relayed, { key, n })),
    unit('two-hops', { state }).on(Relayed, add),
    unit('timers', { state }).on(direct.timers!, (addition, ctx) => {
      add(addition, ctx);
      ctx.timer('silence', silenceMs, direct.timers!, addition);
    }),
    unit('topic', { state }).on(direct.topic!, (addition, ctx) => {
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
