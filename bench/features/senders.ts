// Cases that differ in who sends, and when.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { timed } from '../harness/driver.ts';
import type { Case, Stage } from './stage.ts';

const clientCount = 200;
/** For each second of the run: enough that the command's start, which is timed too, is the smaller part. */
const recordsPerSecond = 500_000;

function throughCommand(extension: string, header: string[], lineOf: (key: string) => string): Case {
  return async (stage) => {
    await stage.fill();
    const calls = Math.ceil(recordsPerSecond * stage.seconds);
    const lines = Array.from({ length: calls }, () => lineOf(stage.load.nextKey()));
    const file = join(stage.servers.folder, `additions.${extension}`);
    writeFileSync(file, `${header.concat(lines).join('\n')}\n`);
    return timed(stage.servers, () => stage.mesh.command('send', stage.name, file).then(() => ({ calls })));
  };
}

/**
 * Sends on a schedule, whatever the cluster does. A latency counts from when its request was due, so a stall is not
 * hidden. It includes the wait for this loop's timer, which is up to a millisecond.
 */
async function onSchedule(
  stage: Stage,
  perSecond: number,
  seconds: number,
): Promise<{ calls: number; p50Ms: number; p99Ms: number }> {
  const calls = Math.ceil(perSecond * seconds);
  const latenciesMs = new Float64Array(calls);
  const answers: Promise<void>[] = [];
  const startMs = performance.now();
  const dueMs = (index: number): number => startMs + (1000 * index) / perSecond;
  const send = async (index: number): Promise<void> => {
    await stage.add();
    latenciesMs[index] = performance.now() - dueMs(index);
  };
  while (answers.length < calls) {
    await sleep(1);
    const nowMs = performance.now();
    while (answers.length < calls && dueMs(answers.length) <= nowMs) answers.push(send(answers.length));
  }
  await Promise.all(answers);
  latenciesMs.sort();
  return { calls, p50Ms: latenciesMs[Math.floor(0.5 * calls)]!, p99Ms: latenciesMs[Math.floor(0.99 * calls)]! };
}

function openLoop(perSecond: number): Case {
  return async (stage) => {
    await stage.fill();
    return stage.measure((seconds) => onSchedule(stage, perSecond, seconds));
  };
}

export const senderCases: Record<string, Case> = {
  'open-loop-5k': openLoop(5000),
  'open-loop-50k': openLoop(50_000),
  'send-csv': throughCommand('csv', ['key,n'], (key) => `${key},1`),
  'send-ndjson': throughCommand('ndjson', [], (key) => JSON.stringify({ key, n: 1 })),

  /** They share the usual number in flight, and this process. */
  async 'clients-200'(stage) {
    await stage.fill();
    const clients: Stage['client'][] = [];
    while (clients.length < clientCount) clients.push(await stage.mesh.newClient());
    // Each client opens its links to the other nodes at its first requests, which are not to be timed.
    for (const client of clients) await Promise.all(Array.from({ length: 16 }, () => stage.add(client)));
    const measured = await stage.closedLoop((caller) => stage.add(clients[caller % clientCount]));
    await Promise.all(clients.map((client) => client.close()));
    return measured;
  },
};

/** A fourth node, with a full share of the slots, runs in the client's process. */
export const embedded: Case = async (stage) => {
  const { mesh } = stage;
  const node = await mesh.embed(mesh.app.app);
  await mesh.healthy(mesh.nodes.length + 1);
  return stage.closedLoop(() => stage.add(node.client));
};
