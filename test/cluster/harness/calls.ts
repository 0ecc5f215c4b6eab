import { createHash } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import type { Client, DeadLetter } from 'slotmesh';
import { expect } from 'vitest';
import { blob, Put } from '../programs/app.ts';
import type { Cluster } from './cluster.ts';

const oneRequest = fileURLToPath(new URL('../programs/one-request.mjs', import.meta.url));

/** Adds to a counter from a process of its own, which `wrapper` puts in another namespace. */
export async function addFrom(
  cluster: Cluster,
  wrapper: readonly string[],
  { address, key, timeoutMs = 30_000 }: { address: string; key: string; timeoutMs?: number },
): Promise<{ reply?: number; code?: string }> {
  const { stdout } = await cluster.run([...wrapper, process.execPath, oneRequest, address, key, String(timeoutMs)]);
  return JSON.parse(stdout);
}

export async function lettersOf(client: Client): Promise<DeadLetter[]> {
  const letters: DeadLetter[] = [];
  for await (const letter of client.deadLetters()) letters.push(letter);
  return letters;
}

/** Bytes that follow from the key, and do not compress. */
export function bytesOf(key: string, length: number): Buffer {
  return createHash('shake128', { outputLength: length }).update(key).digest();
}

/** Stores that many states of that size. Returns a check that they, and no others, are there byte for byte. */
export async function putBlobs(client: Client, count: number, length: number): Promise<() => Promise<void>> {
  const keys = Array.from({ length: count }, (_, number) => `blob-${number}`);
  await client.sendAll(
    Put,
    keys.map((key) => ({ key, bytes: bytesOf(key, length) })),
  );
  return async () => {
    const intact: string[] = [];
    for await (const { key, state } of client.scan(blob))
      intact.push(bytesOf(key, length).equals(state.bytes) ? key : `wrong ${key}`);
    expect(intact.sort()).toEqual(keys.toSorted());
  };
}
