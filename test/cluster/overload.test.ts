import { limits } from 'slotmesh';
import { expect } from 'vitest';
import { putBlobs } from './harness/calls.ts';
import { small } from './harness/load.ts';
import { test } from './harness/test.ts';
import { Add, counter, Put } from './programs/app.ts';

test('too large an event is refused on entry, and a batch or a move that is larger than a frame is split', async ({
  cluster,
}) => {
  const [a] = await cluster.found(['a'], { ...small, flags: ['--slots', 1] });
  const tooLarge = cluster.client.send(Put, { key: 'large', bytes: new Uint8Array(limits.eventBytes) });
  await expect(tooLarge).rejects.toMatchObject({ code: 'TOO_LARGE', outcome: 'not-applied' });

  const length = limits.eventBytes - 100;
  const checkBlobs = await putBlobs(cluster.client, Math.ceil(limits.frameBytes / length) + 4, length);
  await cluster.join('b');
  await cluster.healthy();
  await cluster.client.admin.command({ kind: 'leave', node: 'a' });
  expect(await a.ended).toBe(0);
  await checkBlobs();
});

test('a flood of new keys slows its sender, and the memory of a node levels off under 512 MB', async ({
  cluster,
  skip,
}) => {
  skip(process.platform !== 'linux', 'peak memory is read from /proc');
  // Node 20's size. On a large machine, Node 24 would take some 100 MB more for its young objects.
  const [node] = await cluster.found(['a'], {
    ...small,
    isOptimised: true,
    // What it takes under that limit.
    flags: [...small.flags, '--state-memory-mb', 160],
    env: { NODE_OPTIONS: '--max-semi-space-size=16' },
  });
  // Long keys fill the node's tables and caches within the first flood.
  const [keys, laterKeys, keyLength] = [220_000, 110_000, 1000];
  const keyOf = (number) => String(number).padEnd(keyLength, '.');
  let taken = 0;
  function* flood(count) {
    for (const end = taken + count; taken < end; taken++) yield { key: keyOf(taken) };
  }

  node.freeze();
  const sent = cluster.client.sendAll(Add, flood(keys));
  await expect(cluster.client.status({ timeoutMs: 500 })).rejects.toMatchObject({ code: 'TIMEOUT' });
  expect(taken).toBeLessThan(keys / 2);
  node.thaw();
  expect(await sent).toBe(keys);

  const filledBytes = node.peakBytes;
  expect(await cluster.client.sendAll(Add, flood(laterKeys))).toBe(laterKeys);
  expect(node.peakBytes - filledBytes).toBeLessThan(laterKeys * keyLength);
  expect(node.peakBytes).toBeLessThan(512 * 2 ** 20);
  for (let number = 0; number < taken; number += 2999) {
    expect(await cluster.client.get(counter, keyOf(number))).toEqual({ total: 1 });
  }
});
