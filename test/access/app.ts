import { defineApp, event, PermanentError, topic, unit, workflow } from '../../src/index.ts';

export const Say = event<{ room: string; text: string }, number>('say', { key: 'room', formerly: 'speak' });
export const Pay = event<{ account: string; cents: number }, number>('pay', { key: 'account' });
export const Messages = topic<string>('messages', { formerly: 'lines' });
export const Payments = topic<number>('payments');

export const room = unit('room', {
  formerly: 'channel',
  state: () => ({ said: 0, by: '' }),
  indexes: { said: ({ said }) => said },
}).on(Say, ({ text }, ctx) => {
  if (text === 'fail') throw new PermanentError('it was told to fail');
  ctx.state.by = ctx.subject ?? '';
  ctx.publish(Messages, text);
  ctx.reply(++ctx.state.said);
});

export const account = unit('account', { state: () => ({ cents: 0 }), indexes: { cents: ({ cents }) => cents } }).on(
  Pay,
  ({ cents }, ctx) => {
    ctx.state.cents += cents;
    ctx.publish(Payments, cents);
    ctx.reply(ctx.state.cents);
  },
);

export const Place = event<{ order: string }>('place', { key: 'order' });
export const checkout = workflow('checkout', Place, (_, work) => work.sleep(3_600_000));

export default defineApp({ units: [room, account, checkout], topics: [Messages, Payments] });
