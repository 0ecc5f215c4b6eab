// Cases that differ in their keys and payloads.
import { randomBytes, randomUUID } from 'node:crypto';
import { CounterLoad, keysOf, picker } from '../harness/load.ts';
import { type Case, inFlight } from './stage.ts';

function payloadOf(bytes: number, keys: number, width: number): Case {
  return (stage) => {
    // Random, so that no compression flatters the figure.
    const text = randomBytes(0.75 * bytes).toString('base64');
    stage.limitKeys(keys);
    return stage.closedLoop(() => stage.client.request(stage.Add, { key: stage.load.nextKey(), n: 1, text }), width);
  };
}

function keysLike(keyOf: (index: number) => string): Case {
  return (stage) => {
    stage.load = new CounterLoad(keysOf(stage.load.keys.length, keyOf));
    return stage.closedLoop();
  };
}

/** Picks rank r with a chance in proportion to 1/r. The draws are made ahead, to keep their cost out of the figure. */
function zipf(keys: number): () => number {
  const draws: number[] = [];
  for (let rank = 1, owed = 0; rank <= keys; rank++) for (owed += keys / rank; owed >= 1; owed--) draws.push(rank - 1);
  const pick = picker();
  return () => draws[pick(draws.length)]!;
}

const scripts = ['пользователь', '利用者', 'مستخدم', 'उपयोगकर्ता'];

export const inputCases: Record<string, Case> = {
  'payload-1kb': payloadOf(1000, Number.POSITIVE_INFINITY, inFlight),
  'payload-100kb': payloadOf(100_000, 1000, 128),
  'non-latin-keys': keysLike((index) => `${scripts[index % scripts.length]}-${index}`),
  'uuid-keys': keysLike(() => randomUUID()),
  'zipf-keys'(stage) {
    stage.load = new CounterLoad([...stage.load.keys], zipf(stage.load.keys.length));
    return stage.closedLoop();
  },
  'hot-key'(stage) {
    stage.limitKeys(1);
    return stage.closedLoop();
  },
};
