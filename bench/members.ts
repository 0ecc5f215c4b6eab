// Many members of the directory on real sockets, all in this process. Run: npm run bench:members -- [MEMBERS]
import { deepStrictEqual } from 'node:assert';
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { DirectoryMember } from '../src/index.ts';

// The built package, since a node starts a thread from a compiled file.
const built = new URL('../dist/index.js', import.meta.url).href;
const { joinDirectory, startNode }: typeof import('../src/index.ts') = await import(built);

const count = Number(process.argv[2] ?? 1000);
const joiningMax = 10;
const secret = randomBytes(32).toString('hex');
const node = await startNode({ id: 'node', listen: '127.0.0.1:0', durability: 'memory', secret });
const { client, address: join } = node;
const figures: Record<string, number> = {};
const members: DirectoryMember[] = [];

async function timed(name: string, work: () => Promise<unknown>): Promise<void> {
  const startMs = performance.now();
  await work();
  figures[name] = Math.round(performance.now() - startMs);
}

async function findAll(): Promise<void> {
  const idsOf = (some: readonly { id: string }[]): string[] => some.map(({ id }) => id).sort();
  deepStrictEqual(idsOf(await client.find({ service: 'greeter' })), idsOf(members));
}

gc!();
const rssBefore = process.memoryUsage.rss();
let started = 0;
const joinMore = async (): Promise<void> => {
  while (started < count) members.push(await joinDirectory({ join, secret, id: `m${started++}`, service: 'greeter' }));
};
await timed('joinAllMs', () => Promise.all(Array.from({ length: joiningMax }, joinMore)));
await timed('firstFindMs', findAll);

// Long enough for the last regroupings, which follow the order.
await sleep(5000);
const cpuBefore = process.cpuUsage();
await sleep(5000);
const { user, system } = process.cpuUsage(cpuBefore);
figures.idleCpuMicrosecondsPerMemberSecond = Math.round((user + system) / 5 / count);
gc!();
figures.rssKbPerMember = Math.round((process.memoryUsage.rss() - rssBefore) / 1024 / count);
const routes = members.map((member) => member.routes().length);
figures.meanRoutes = Number((routes.reduce((sum, one) => sum + one) / count).toFixed(1));
figures.mostRoutes = Math.max(...routes);

await timed('findMs', findAll);
await timed('locateAllMs', async () => {
  for (const { id } of members) figures.mostHops = Math.max(figures.mostHops ?? 0, (await client.locate(id)).hops);
});
// Those with the most routes are the super nodes.
members.sort((a, b) => a.routes().length - b.routes().length);
await timed('closeTwentyInTurnMs', async () => {
  for (const member of members.splice(-20)) await member.close();
});
await timed('findAfterClosingMs', findAll);
// The one thread is then overloaded with the handshakes of all the others.
members.sort((a, b) => a.routes().length - b.routes().length);
const closing = members.splice(-count / 10).map((member) => member.close());
await timed('findWhileATenthClosesMs', findAll);
await Promise.all(closing);
await timed('findAfterATenthClosedMs', findAll);
console.table(figures);
// To close them one by one would move the groups over and over.
process.exit();
