// What pages call in the simulator and the chaos test. Each state shows a loss, a repeat or a swap.
import { randomUUID } from 'node:crypto';
import type { StandardSchemaV1 } from '@standard-schema/spec';
import { event, list, map, topic, unit } from 'slotmesh';

export type Line = { room: string; page: string; serial: number };

export const Spoken = topic<Omit<Line, 'room'> & { by: string | undefined }>('spoken');

function schemaOf<Value>(change: (value: Value) => Value | Promise<Value>): StandardSchemaV1<Value> {
  const validate = (input: unknown) => {
    const value = change(input as Value);
    return value instanceof Promise ? value.then((late) => ({ value: late })) : { value };
  };
  return { '~standard': { version: 1, vendor: 'test', validate } };
}

/** Pages spell rooms in any case. Some lines take their schema a moment. */
const inLowerCase = schemaOf<Line>((line) => {
  const output = { ...line, room: line.room.toLowerCase() };
  return line.serial % 7 === 0 ? Promise.resolve(output) : output;
});

const Say = event('say', { key: 'room', schema: inLowerCase }).returns<number>();
const Depart = event<Omit<Line, 'serial'>>('depart', { key: 'room' });
const Count = event<Line>('count-ticket', { key: 'page' }).returns<number>();

export const rooms = unit('rooms', { state: () => ({ lines: list<string>(), departures: map<number>() }) })
  .on(Say, ({ page, serial }, { state, subject, publish, reply }) => {
    publish(Spoken, { page, serial, by: subject });
    reply(state.lines.push(`${page} ${serial}`));
  })
  .on(Depart, ({ page }, { state, subject }) => {
    state.departures.set(`${page} ${subject}`, (state.departures.get(`${page} ${subject}`) ?? 0) + 1);
  });

export const tickets = unit('tickets', { state: () => ({ serials: list<number>() }) }).on(Count, ({ serial }, ctx) => {
  ctx.state.serials.push(serial);
  ctx.reply(serial);
});

/** Each run of its schema makes up another key, so only a session can tell that a call has come before. */
export function pageUnitsOf(newId: () => string = randomUUID) {
  const Open = event('open-ticket', { key: 'room', schema: schemaOf<Line>((line) => ({ ...line, room: newId() })) });
  const desk = unit('desk').on(Open, (line, ctx) => ctx.emit(Count, line));
  return [rooms, tickets, desk];
}
