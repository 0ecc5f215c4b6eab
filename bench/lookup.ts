// The directory's protocol in the simulator, beside Chord. One tree grows in steps, and is measured under churn at each.
// Run: npm run bench:lookup -- [HOP_LIMIT] [MEMBERS] [STEP] [SEED]
import { ok } from 'node:assert';
import type { SlotmeshError } from '../src/base/errors.ts';
import { type Process, SimulatedDirectory } from '../test/simulator/directory.ts';
import { byPosition, positionOf, rankOf } from './ring.ts';

const [hopLimit = 5, sizeMax = 65_000, step = 5000, seed = 1] = process.argv.slice(2).map(Number);
const lookups = 2000;
/** About one renewal period. */
const measureMs = 1250;
/** The share of members that is replaced each second: all of them in a quarter of an hour. */
const churnPerSecond = 0.001;

const tree = new SimulatedDirectory(seed, hopLimit);
const { scheduler, network, random } = tree;
const any = <T>(items: readonly T[]): T => items[Math.floor(random() * items.length)]!;
const traits = () => ({ capacity: 1 + Math.floor(random() * 8) });
const mean = (values: readonly number[]): number => round(values.reduce((sum, one) => sum + one, 0) / values.length);
const most = (values: readonly number[]): number => round(values.reduce((a, b) => Math.max(a, b), 0));
const round = (value: number): number => Number(value.toFixed(2));

/** A ring of 2^32 with exact finger tables. Each hop takes the furthest finger that does not pass the target. */
function chordHops(members: readonly Process[]): number[] {
  const ring = members.map(({ id }) => positionOf(id)).sort(byPosition);
  const finger = (from: number, bit: number): number =>
    (ring[rankOf(ring, { hash: (from + 2 ** bit) >>> 0, id: '' })] ?? ring[0]!).hash;
  return Array.from({ length: lookups }, () => {
    const to = any(ring).hash;
    let hops = 0;
    for (let at = any(ring).hash; at !== to; hops++) at = finger(at, 31 - Math.clz32(to - at));
    return hops;
  });
}

const isRunning = (member: Process): boolean => tree.processes.has(member.address);

/** Half close, a quarter are killed and a quarter lose power. */
function replace(member: Process): void {
  if (!isRunning(member)) return;
  const fate = random();
  if (fate < 0.5) void tree.leave(member);
  else tree.crash(member, fate < 0.75);
  tree.add(traits());
}

/** A lookup that meets a repair waits for it, so some of a step's lookups end in a later step. */
const steps: { row: object; hops: number[] }[] = [];
let lookupsOpen = 0;

function lookUp(target: Process, hops: number[]): void {
  lookupsOpen++;
  any(tree.nodes)
    .directory!.locate(target.id)
    .then((record) => hops.push(record.hops))
    .catch((error: SlotmeshError) => ok(error.code === 'NOT_FOUND' && !isRunning(target), error))
    .finally(() => lookupsOpen--);
}

for (let size = step; size <= sizeMax; size += step) {
  // Those that meet a repair join later.
  for (let at = tree.members.length; at < size; at++) scheduler.after(random() * 500, () => tree.add(traits()));
  await scheduler.run(750);
  const members = tree.members.filter(({ joinedMs }) => joinedMs !== undefined);
  const hops: number[] = [];
  for (let at = 0; at < lookups; at++) scheduler.after(random() * measureMs, () => lookUp(any(members), hops));
  for (let at = 0; at < (size * churnPerSecond * measureMs) / 1000; at++) {
    scheduler.after(random() * measureMs, () => replace(any(members)));
  }
  await scheduler.run(measureMs);
  steps.push({
    row: { members: members.length, order: tree.top!.bulletin.order, chord: mean(chordHops(members)) },
    hops,
  });
}

// The order reaches the bottom one level for each renewal, and regrouping follows. Churn goes on meanwhile.
const sent = new Map<string, number>();
const members = tree.members;
for (let left = 2; left > 0; left--) {
  if (left === 1) network.onTraffic = (from, way) => void (way === 'sent' && sent.set(from, (sent.get(from) ?? 0) + 1));
  for (let at = 0; at < (sizeMax * churnPerSecond * 2 * measureMs) / 1000; at++) {
    scheduler.after(random() * 2 * measureMs, () => replace(any(members)));
  }
  await scheduler.run(2 * measureMs);
}
network.onTraffic = undefined;
const perSecond = ({ address }: Process): number => ((sent.get(address) ?? 0) * 1000) / (2 * measureMs);
const routes = tree.members.map(({ member }) => member.routes().length);
await scheduler.until(() => lookupsOpen === 0);

console.table(
  steps.map(({ row, hops }) => ({ ...row, found: hops.length, meanHops: mean(hops), mostHops: most(hops) })),
);
gc!();
console.table({
  order: tree.top!.bulletin.order,
  superNodes: tree.members.filter(({ member }) => member.groups.size > 0).length,
  meanRoutes: mean(routes),
  mostRoutes: most(routes),
  meanMessagesPerSecond: mean(tree.members.map(perSecond)),
  mostMessagesPerSecond: most(tree.members.map(perSecond)),
  mostMessagesPerSecondOfNodes: most(tree.nodes.map(perSecond)),
  heapBytesPerMember: Math.round(process.memoryUsage().heapUsed / routes.length),
  cpuSeconds: Math.round(process.cpuUsage().user / 1e6),
});
