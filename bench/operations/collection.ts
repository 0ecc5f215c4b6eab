import { median } from '../harness/driver.ts';
import { Mesh } from '../harness/mesh.ts';
import { largeKeys, msOf, type Scenario } from './scenario.ts';

const entriesPerEvent = 10_000;
const smallEntries = 10;
const samples = 1000;

/** A lone request that adds one entry to a `map()`: one of 10 entries, and one of very many. */
export const collection: Scenario = {
  name: 'collection',
  async run(servers, { keys: entries = largeKeys }) {
    const { client, app } = await Mesh.found(servers);
    const enter = async (key: string, from: number, count: number): Promise<void> => {
      const names = Array.from({ length: count }, (_, index) => `name-${from + index}`);
      const size = await client.request(app.Enter, { key, names });
      if (size !== from + count) throw new Error(`${key} has ${size} entries, not ${from + count}`);
    };
    for (let from = 0; from < entries; from += entriesPerEvent)
      await enter('big', from, Math.min(entriesPerEvent, entries - from));

    const [smallMs, bigMs]: [number[], number[]] = [[], []];
    for (let sample = 0; sample < samples; sample++) {
      await enter(`small-${sample}`, 0, smallEntries);
      smallMs.push(await msOf(() => enter(`small-${sample}`, smallEntries, 1)));
      bigMs.push(await msOf(() => enter('big', entries + sample, 1)));
    }
    const [small, big] = [median(smallMs), median(bigMs)];
    return { 'small, p50 ms': small, 'big, p50 ms': big, 'big against small': big / small };
  },
};
