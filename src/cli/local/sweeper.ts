// The program that cleans up after a launcher, however that ends: its stdin closes even after kill -9.
// Each line there is the id of a process that has started, or, negated, of one that has ended.
import { rmSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';

/** A killed process writes no more after this, even if nobody reaps it and so it still seems to exist. */
const deathMaxMs = 500;
const pollMs = 10;

const running = new Set<number>();
for await (const line of createInterface({ input: process.stdin })) {
  const id = Number(line);
  if (id > 0) running.add(id);
  else running.delete(-id);
}

function signal(id: number, name: 'SIGKILL' | 0): void {
  try {
    process.kill(id, name);
  } catch {
    running.delete(id);
  }
}

for (const id of running) signal(id, 'SIGKILL');
for (let waitedMs = 0; running.size > 0 && waitedMs < deathMaxMs; waitedMs += pollMs) {
  await sleep(pollMs);
  for (const id of running) signal(id, 0);
}
rmSync(process.argv[2]!, { recursive: true, force: true, maxRetries: 3 });
