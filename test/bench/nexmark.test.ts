import { testApp } from 'slotmesh/testing';
import { expect, onTestFinished, test } from 'vitest';
import app, { queries } from '../../bench/apps/nexmark.ts';
import { generate } from '../../bench/nexmark/generator.ts';
import { checkAnswer, plainAnswer } from '../../bench/nexmark/plain.ts';

/** Time is stretched, so that a few events fill many windows. */
const items = [...generate(5000, 7)].map((item) => ({
  ...item,
  time: item.time * 100,
  ...(item.kind === 'auction' && { expires: item.expires * 100 }),
}));

test.each(queries)('$name gives the answer of its plain version', async (query) => {
  const { client, closeWindows, close } = await testApp(app, { holdWindows: true });
  onTestFinished(close);
  await client.sendAll(query.input, items);
  await closeWindows();
  expect(await checkAnswer(query.name, query.answer(client), plainAnswer(query.name, items))).toBeGreaterThan(4);
});

test('an answer with a row missing or repeated fails the check', async () => {
  async function* answer() {
    yield* [[1], [1]];
  }
  await expect(checkAnswer('q', answer(), [[1]])).rejects.toThrow('extra 1');
  await expect(checkAnswer('q', answer(), [[1], [1], [2]])).rejects.toThrow('missing 2');
});

test('persons, auctions and bids come as 1:3:46, and half of the bids are on a hot auction', () => {
  const events = [...generate(50_000, 1)];
  const [persons, auctions, bids] = ['person', 'auction', 'bid'].map((kind) =>
    events.filter((item) => item.kind === kind),
  );
  expect([persons.length, auctions.length, bids.length]).toEqual([1000, 3000, 46_000]);
  expect(bids.filter(({ auction }) => auction % 100 === 0).length / bids.length).toBeCloseTo(0.5, 1);
  expect([...generate(100, 1)]).toEqual(events.slice(0, 100));
});
