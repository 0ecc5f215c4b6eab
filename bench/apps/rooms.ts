import { defineApp, event, topic, unit } from 'slotmesh';
import { z } from 'zod';

export interface Message {
  /** Counts its room's messages. */
  readonly number: number;
  readonly id: number;
  readonly by: string | undefined;
  readonly text: string;
}

// Every event has a schema, as those that pages may send should.
export const Say = event('say', {
  key: 'room',
  schema: z.object({ room: z.string(), id: z.number(), text: z.string() }),
});
const Leave = event('leave', { key: 'room', schema: z.object({ room: z.string() }) });
export const Add = event('add', { key: 'key', schema: z.object({ key: z.string(), n: z.number() }) }).returns<number>();

const Messages = topic<Message>('messages');

export const room = unit('room', { state: () => ({ messages: 0, leaves: 0 }) })
  .on(Say, ({ id, text }, ctx) => {
    ctx.publish(Messages, { number: ++ctx.state.messages, id, by: ctx.subject, text });
  })
  .on(Leave, (_, ctx) => {
    ctx.state.leaves++;
  });

export const counter = unit('counter', { state: () => ({ total: 0 }) }).on(Add, ({ n }, ctx) => {
  ctx.state.total += n;
  ctx.reply(ctx.state.total);
});

export default defineApp({ units: [room, counter], topics: [Messages] });
