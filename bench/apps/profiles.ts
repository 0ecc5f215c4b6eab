import { defineApp, event, unit } from 'slotmesh';

export const Save = event<{ key: string; text: string }>('save', { key: 'key' }).returns<boolean>();
export const Forget = event<{ key: string }>('forget', { key: 'key' });

const profile = unit('profile', { state: () => ({ text: '' }) })
  .on(Save, ({ text }, ctx) => {
    ctx.state.text = text;
    ctx.reply(true);
  })
  .on(Forget, (_, ctx) => ctx.clear());

export default defineApp({ units: [profile] });
