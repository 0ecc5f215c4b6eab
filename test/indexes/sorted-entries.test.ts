import { strictEqual } from 'node:assert';
import { expect, test } from 'vitest';
import { viewOf } from '../../src/base/bytes.ts';
import { seededRandom } from '../../src/base/random.ts';
import { SortedEntries } from '../../src/engine/indexes/sorted-entries.ts';
import { EntryWriter } from '../../src/wire/index-entry.ts';
import { plainSelect } from './plain.ts';

test("a slot's entries stay those of a Map, in order, as they grow, move, change their size and go", () => {
  const random = seededRandom(1);
  const below = (limit: number): number => Math.floor(random() * limit);
  const [entries, writer, model] = [new SortedEntries(7, true), new EntryWriter(), new Map()];
  const sizes = [];
  for (const clearedShare of [0, 0.2, 0.9, 0.5, 1, 1]) {
    for (let time = 0; time < 4000; time++) {
      const key = `${below(600)}`;
      const value = random() < clearedShare ? undefined : random() < 0.7 ? below(50) : 'é'.repeat(below(5));
      entries.set(writer.value(value).key(key), time);
      model.set(key, { key, state: value, time });
      for (const rank of entries.count > 0 ? [0, entries.count - 1] : [])
        strictEqual(entries.textAt(rank), entries.entryAt(rank).toString('latin1'));
    }
    const expected = plainSelect([...model.values()], (value) => value, {});
    const found = Array.from({ length: entries.count }, (_, at) => [entries.keyAt(at), entries.lastEventMsAt(at)]);
    expect(found).toEqual(expected.map(({ key, time }) => [key, time]));
    expect(entries.below(viewOf(writer.prefix(25)))).toBe(
      expected.filter(({ state }) => state !== '' && state < 25).length,
    );
    sizes.push(entries.bytes);
  }
  expect(Math.max(...sizes)).toBeLessThan(600 * 64);
  expect(sizes.at(-1)).toBeLessThan(2048);
});
