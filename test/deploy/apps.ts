import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { event } from 'slotmesh';

export const Add = event<{ key: string }>('add', { key: 'key' });
export const Ask = event<{ key: string }>('ask', { key: 'key' }).returns<{ edition: number; n: number }>();

/**
 * Writes an app that counts over two hops. Each edition has a hop of its own name and a state version of its own, so
 * code of one edition fails on whatever another has made. It uses a CommonJS package that only its own folder has.
 */
export function writeApp(folder: string, edition: number, { top = '' } = {}): string {
  const home = join(folder, 'app');
  mkdirSync(join(home, 'node_modules', 'successor'), { recursive: true });
  const successor = "require('node:assert'); __dirname; module.exports = (n) => n + 1;";
  writeFileSync(join(home, 'node_modules', 'successor', 'index.js'), successor);
  const hops = Array.from({ length: edition }, (_, at) => `.on(hop(${at + 1}), count)`).join('');
  const file = join(home, 'app.ts');
  writeFileSync(
    file,
    `import { defineApp, event, map, unit } from 'slotmesh';
    import successor from 'successor';
    ${top}
    const hop = (edition: number) => event('hop' + edition, { key: 'key' });
    const count = (_, ctx) => void ctx.state.counts.set('n', successor(ctx.state.counts.get('n') ?? 0));
    const relay = unit('relay').on(event('add', { key: 'key' }), ({ key }, ctx) => {
      ctx.emit(hop(${edition}), { key: 'total-' + key });
    });
    const indexes = { n: ({ counts }) => counts.get('n') * ${edition} };
    const total = unit('total', { indexes, state: () => ({ counts: map() }), version: ${edition}, migrate: (old) => old })
      ${hops}
      .query(event('ask', { key: 'key' }), (_, ctx) => ({ edition: ${edition}, n: ctx.state.counts.get('n') ?? 0 }));
    export default defineApp({ units: [relay, total] });`,
  );
  return file;
}
