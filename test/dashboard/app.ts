import { setTimeout as sleep } from 'node:timers/promises';
import { defineApp, event, unit, workflow } from 'slotmesh';

export const Use = event<{ key: string; by: number; note?: string }>('use', { key: 'key' });
export const Slow = event<{ key: string; ms: number }>('slow', { key: 'key' });
export const Fail = event<{ key: string; why: string }>('fail', { key: 'key' });
const Remind = event<{ key: string }>('remind', { key: 'key' });

export const customer = unit('customer', {
  state: () => ({ used: 0, notes: new Set<string>(), since: new Date(0) }),
  indexes: { since: (state) => state.since, used: (state) => state.used },
})
  .on(Use, ({ by, note }, ctx) => {
    ctx.state.used += by;
    if (note) ctx.state.notes.add(note);
    ctx.timer('renewal', 86_400_000, Remind, { key: ctx.key });
    if (note)
      ctx.schedule('monthly report', { cron: '0 0 1 * *', timeZone: 'Europe/Berlin' }, Remind, { key: ctx.key });
  })
  .on(Remind, () => {})
  .on(Slow, ({ ms }) => sleep(ms));

const chores = unit('chores').on(Fail, ({ why }) => {
  throw new Error(why);
});

export const Place = event<{ key: string; items: number }>('place', { key: 'key' });
const Approved = event<{ key: string }>('approved', { key: 'key' });

export const checkout = workflow(
  'checkout',
  Place,
  async ({ key, items }, work) => {
    await work.call(Fail, { key, why: `${key} is out of stock` }).catch(() => {});
    await Promise.all(Array.from({ length: items }, () => work.call(Remind, { key })));
    work.undo(Remind, { key });
    await work.wait(Approved);
  },
  { waitsFor: [Approved] },
);

export default defineApp({ units: [customer, chores, checkout] });
