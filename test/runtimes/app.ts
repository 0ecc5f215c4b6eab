import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { defineApp, event, list, map, topic, unit } from 'slotmesh';
import { z } from 'zod';

type InRoom<Fields = unknown> = { room: string } & Fields;

const Say = event('say', { key: 'room', schema: z.object({ room: z.string().toLowerCase(), value: z.any() }) });
const Seat = event<InRoom<{ name: string; seat?: number }>>('seat', { key: 'room' });
const Describe = event<InRoom<{ value: unknown }>>('describe', { key: 'room' }).returns<unknown>();
const Fail = event<InRoom>('fail', { key: 'room' });
const Slow = event<InRoom<{ ms: number }>>('slow', { key: 'room' });
const Lines = topic<unknown>('lines');

const room = unit('room', { state: () => ({ lines: list<unknown>(), seats: map<number>() }) })
  .on(Say, ({ value }, ctx) => {
    ctx.publish(Lines, value);
    ctx.reply(ctx.state.lines.push(value) as never);
  })
  .on(Seat, ({ name, seat }, { state: { seats } }) => {
    if (seat === undefined) seats.delete(name);
    else seats.set(name, seat);
  })
  .on(Describe, ({ value }, ctx) => ctx.reply({ subject: ctx.subject, seen: inspect(value), value }))
  .on(Fail, () => {
    throw new Error('no luck');
  })
  .on(Slow, ({ ms }) => sleep(ms));

export default defineApp({ units: [room], topics: [Lines] });
