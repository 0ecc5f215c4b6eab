// Starts three instances of a service, calls the least loaded, kills it, and calls the least loaded of those left.
// Run: npm run example:service-discovery
import { spawn } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { startNode } from 'slotmesh';

const { address, client, close } = await startNode({ id: 'caller', listen: '127.0.0.1:0', durability: 'memory' });

const program = fileURLToPath(new URL('instance.ts', import.meta.url));
const start = (id: string) => spawn(process.execPath, ['--import', 'jiti/register', program, id, address]);
const instances = new Map(['greeter-1', 'greeter-2', 'greeter-3'].map((id) => [id, start(id)]));
for (const instance of instances.values()) instance.stderr.pipe(process.stderr);

async function greet(): Promise<string> {
  const found = await client.find({ service: 'greeter' });
  const { id, labels } = found[0]!;
  const answer = await (await fetch(labels.url!)).text();
  console.log(`found ${found.map((each) => `${each.id} (load ${each.load})`).join(', ')}: ${answer}`);
  return id;
}

/** With three voters in place, the cluster outlives any one member. */
async function isReady(): Promise<boolean> {
  const { healthy, nodes } = await client.status();
  return healthy && nodes.length === 1 + instances.size;
}

while (!(await isReady())) await sleep(100);
const chosen = await greet();
instances.get(chosen)!.kill('SIGKILL');
console.log(`killed ${chosen}`);
await greet();

await close();
for (const instance of instances.values()) instance.kill();
