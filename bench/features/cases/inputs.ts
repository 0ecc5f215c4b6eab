// Cases that differ in their keys and payloads.
import { randomBytes, randomUUID } from 'node:crypto';
import { CounterLoad, keysOf, picker } from '../../harness/load.ts';
import type { Case } from '../case.ts';
import type { Events } from '../sending.ts';
import type { Stage } from '../stage.ts';
import { oneKeyIn, thinning, writing } from './writing.ts';

/** What single calls may have in flight between them: under the 16 MiB that one `sendAll` allows itself. */
const bytesInFlightMax = 12_800_000;

function payloadsOf(bytes: number): (stage: Stage) => Events {
  return ({ load }) => {
    // Random, so that no compression flatters the figure.
    const text = randomBytes(bytes).toString('base64').slice(0, bytes);
    return { next: () => ({ key: load.nextKey(), n: 1, text }), inFlightMax: bytesInFlightMax / bytes };
  };
}

function keysLike(name: string, keyOf: (index: number) => string): Case {
  return writing(name, { load: (keys) => new CounterLoad(keysOf(keys.length, keyOf)), residue: { bytesPerKey: 55 } });
}

/** Picks rank r with a chance in proportion to 1/r. The draws are made ahead, to keep their cost out of the figure. */
function zipf(keys: number): () => number {
  const draws: number[] = [];
  for (let rank = 1, owed = 0; rank <= keys; rank++) for (owed += keys / rank; owed >= 1; owed--) draws.push(rank - 1);
  const pick = picker();
  return () => draws[pick(draws.length)]!;
}

const scripts = ['пользователь', '利用者', 'مستخدم', 'उपयोगकर्ता'];

export const inputCases: readonly Case[] = [
  writing('payload-1kb', { events: payloadsOf(1000) }),
  writing('payload-100kb', { load: oneKeyIn(thinning.heavy), events: payloadsOf(100_000) }),
  keysLike('non-latin-keys', (index) => `${scripts[index % scripts.length]}-${index}`),
  keysLike('uuid-keys', () => randomUUID()),
  writing('zipf-keys', { load: (keys) => new CounterLoad(keys, zipf(keys.length)) }),
  writing('hot-key', { load: (keys) => new CounterLoad(keys.slice(0, 1)) }),
  { ...writing('csv', { events: () => ({ format: 'csv' }) }), fits: ({ name }) => name === 'command' },
];
