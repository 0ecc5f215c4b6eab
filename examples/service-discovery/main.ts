// Starts three instances of a service, calls the least loaded, kills it, and calls the least loaded of those left.
// Run: npm run example:service-discovery
import { spawn } from 'node:child_process';
import { once } from 'node:events';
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

while ((await client.find({ service: 'greeter' })).length < instances.size) await sleep(100);
const chosen = await greet();
instances.get(chosen)!.kill('SIGKILL');
await once(instances.get(chosen)!, 'exit');
instances.delete(chosen);
console.log(`killed ${chosen}`);
await greet();

for (const instance of instances.values()) instance.stdin.end();
await Promise.all([...instances.values()].map((instance) => once(instance, 'exit')));
await close();
