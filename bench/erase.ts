// What an erasure costs on three real nodes, and how much disk comes back once 95% of the keys are cleared.
// Run: npm run bench:erase [-- KEYS [STATE_MEMORY_MB]]
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { event } from '../src/app/event.ts';
import { Cluster } from '../test/cluster/harness/cluster.ts';
import { bytesIn } from '../test/erasing/folders.ts';

const Save = event<{ key: string; text: string }>('save', { key: 'key' }).returns<boolean>();
const Forget = event<{ key: string }>('forget', { key: 'key' });

const [keyCount = 1_000_000, memoryMb = 160] = process.argv.slice(2).map(Number);
const text = randomBytes(50).toString('hex');
const patient = { timeoutMs: 120_000 };
/** Longer than two of a node's looks at its deleted rows. */
const watchMs = 30_000;

const keyAt = (at: number): string => `user-${at}@example.com`;
const secondsSince = (startMs: number): number => Number(((performance.now() - startMs) / 1000).toFixed(2));

function* payloads(isChosen: (at: number) => boolean): Generator<{ key: string; text: string }> {
  for (let at = 0; at < keyCount; at++) if (isChosen(at)) yield { key: keyAt(at), text };
}

const cluster = new Cluster();
const diskMb = (): number => Math.round(cluster.nodes.reduce((sum, { data }) => sum + bytesIn(data), 0) / 1e5) / 10;

/** With the waits of a caller who makes one request after another meanwhile. */
async function timeErasure(what: string, keys: string[]): Promise<void> {
  const startMs = performance.now();
  const waits: number[] = [];
  let isErasing = true;
  const erasing = cluster.client.admin.erase(keys, patient).finally(() => (isErasing = false));
  while (isErasing) {
    const askedMs = performance.now();
    await cluster.client.request(Save, { key: `caller-${waits.length % 100}`, text }, patient);
    waits.push(performance.now() - askedMs);
  }
  await erasing;
  const waitAt = (share: number): string =>
    waits.sort((a, b) => a - b)[Math.floor(share * (waits.length - 1))]!.toFixed(1);
  console.log(
    `${what}: ${secondsSince(startMs)} s; requests p50 ${waitAt(0.5)}, p99 ${waitAt(0.99)}, max ${waitAt(1)} ms`,
  );
}

try {
  const app = fileURLToPath(new URL('apps/profiles.ts', import.meta.url));
  await cluster.found(['a', 'b', 'c'], { app, isOptimised: true, flags: ['--state-memory-mb', memoryMb] });
  await timeErasure('erasing a key of an empty cluster', [keyAt(0)]);
  await cluster.client.sendAll(
    Save,
    payloads(() => true),
    patient,
  );
  console.log(`${keyCount} keys: ${diskMb()} MB on disk, with the logs`);
  await timeErasure('erasing a key', [keyAt(1)]);
  await timeErasure(
    'erasing 1,000 keys at once',
    Array.from({ length: 1000 }, (_, at) => keyAt(20 * at + 2)),
  );
  const fullMb = diskMb();
  console.log(`after that: ${fullMb} MB`);

  await cluster.client.sendAll(
    Forget,
    payloads((at) => at % 20 !== 0),
    patient,
  );
  const clearedMs = performance.now();
  for (let lastMb = 0; performance.now() - clearedMs < watchMs; await sleep(1000)) {
    const nowMb = diskMb();
    const freed = `${(100 * (1 - nowMb / fullMb)).toFixed(1)}% freed`;
    if (nowMb !== lastMb) console.log(`${secondsSince(clearedMs)} s after clearing 95%: ${nowMb} MB, ${freed}`);
    lastMb = nowMb;
  }
} finally {
  await cluster.close();
}
