// Starts three nodes and the relay. Kill the node that holds the room while you play: the game pauses, and carries on.
// Run: npm run example:game-room
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { serve } from '@hono/node-server';
import { connect } from 'slotmesh';
import { relay } from './relay.ts';

const pids = new Map<string | null, number | undefined>();

async function start(id: string, ...join: string[]): Promise<string> {
  const child = fork(new URL('node.ts', import.meta.url), [id, ...join], { execArgv: ['--import', 'jiti/register'] });
  pids.set(id, child.pid);
  const [address] = await once(child, 'message');
  return address;
}

const first = await start('a');
const client = await connect([first, ...(await Promise.all([start('b', first), start('c', first)]))]);
// A healthy cluster of three can lose any one node.
while (!(await client.status()).healthy) await sleep(100);

const { owner } = await client.where('lobby');
serve({ fetch: relay(client).fetch, hostname: '127.0.0.1', port: Number(process.env.PORT ?? 3000) }, ({ port }) => {
  console.log(`open http://127.0.0.1:${port} in two windows. The room is on node ${owner}: kill -9 ${pids.get(owner)}`);
});
