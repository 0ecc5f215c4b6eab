import { defineApp, event, topic, unit } from 'slotmesh';
import { z } from 'zod';

/** The schema changes the number's type, so a record that passed it twice, or never, would show. */
const schema = z.object({ key: z.string(), n: z.string().regex(/^\d+$/).transform(Number) });

export const Entry = event('entry', { key: 'key', schema });
export const Slow = event('slow', { key: 'key', schema: schema.refine(async ({ n }) => n !== 13, 'unlucky') });
export const Line = event<{ text: string }>('line');
export const Peek = event<{ key: string }>('peek', { key: 'key' });
export const Say = event<{ key: string; value: unknown; brief?: boolean }>('say', { key: 'key' });
export const Said = topic<unknown>('said');
export const Brief = topic<unknown>('brief', { retain: 1 });

export const ledger = unit('ledger', { state: () => [] as number[] })
  .on(Entry, ({ n }, ctx) => void ctx.state.push(n))
  .on(Slow, ({ n }, ctx) => void ctx.state.push(n))
  .query(Peek, () => undefined as never);

const speaker = unit('speaker')
  .on(Line, () => {})
  .on(Say, ({ value, brief }, ctx) => ctx.publish(brief ? Brief : Said, value));

export default defineApp({ units: [ledger, speaker], topics: [Said, Brief] });
