import { existsSync } from 'node:fs';
import { defineApp, event, unit } from 'slotmesh';

export const Hold = event('hold', { key: 'key' });

/** Keeps the thread, and a core, until the file appears. */
const holder = unit('holder').on(Hold, ({ until }, ctx) => {
  while (!existsSync(until));
  ctx.reply(true);
});

export default defineApp({ units: [holder] });
