// Money moves between accounts in two hops, with no lock: each hop happens exactly once, so none is lost or made.
import { defineApp, event, unit } from 'slotmesh';
import { z } from 'zod';

export type Receipt = { ok: true } | { ok: false; reason: 'insufficient funds' };

const cents = z.int().positive();

export const Deposit = event('deposit', {
  key: 'account',
  schema: z.object({ account: z.string(), cents }),
}).returns<number>();

export const Transfer = event('transfer', {
  key: 'from',
  schema: z.object({ from: z.string(), to: z.string(), cents }),
}).returns<Receipt>();

const Credit = event<{ to: string; cents: number }>('credit', { key: 'to' }).returns<Receipt>();

export const account = unit('account', { state: () => ({ cents: 0 }) })
  .on(Deposit, ({ cents }, ctx) => {
    ctx.state.cents += cents;
    ctx.reply(ctx.state.cents);
  })
  .on(Transfer, ({ to, cents }, ctx) => {
    if (ctx.state.cents < cents) return ctx.reply({ ok: false, reason: 'insufficient funds' });
    ctx.state.cents -= cents;
    ctx.emit(Credit, { to, cents });
  })
  .on(Credit, ({ cents }, ctx) => {
    ctx.state.cents += cents;
    ctx.reply({ ok: true });
  });

export default defineApp({ units: [account] });
