// Counts the words of a text. Any node splits a line; each word then goes to the one node that owns it.
//
//   slotmesh run examples/word-count/app.ts examples/word-count/sample.txt --event line --dump tally
import { defineApp, event, unit } from 'slotmesh';

export const Line = event<{ text: string }>('line');
export const Word = event<{ word: string }>('word', { key: 'word' });
export const Count = event<{ word: string }>('count', { key: 'word' }).returns<number>();

const split = unit('split').on(Line, ({ text }, ctx) => {
  for (const word of text.toLowerCase().match(/\p{L}+/gu) ?? []) ctx.emit(Word, { word });
});

export const tally = unit('tally', { state: () => ({ n: 0 }) })
  .on(Word, (_, ctx) => {
    ctx.state.n += 1;
  })
  .query(Count, (_, ctx) => ctx.state.n);

export default defineApp({ units: [split, tally] });
