// How evenly keys spread, and how many move on a join and a leave. Run: npx jiti bench/balance.ts
import { createRequire } from 'node:module';
import { hashText, slotOf } from '../src/base/hash.ts';
import { found, type Holder, join, leave, type Plan } from '../src/placement/plan.ts';
import { type Panel, writeChart } from './chart.ts';
import { byPosition, positionOf, rankOf } from './ring.ts';

type OwnerOf = (key: string) => string;
/** The owners among the holders, after the newcomer has joined, and after the first holder has then left. */
type Scheme = (holders: readonly Holder[], newcomer: Holder) => OwnerOf[];

const HashRing: new (weights: Record<string, { weight: number }>) => { get: OwnerOf } = createRequire(import.meta.url)(
  'hashring',
);

const sizes = [3, 10, 30, 100, 300, 1000];
const runs = 3;
const mixes = { equal: [1], mixed: [1, 2, 4] };
/** Chance alone puts the fullest node about 10% over at 1,000 keys a node; the "ideal" row shows how much. */
const keyCountFor = (size: number): number => Math.max(50_000, size * 1000);
/** Keys that are followed through the join and the leave. */
const followedKeys = 50_000;

function slotmesh(holders: readonly Holder[], newcomer: Holder): OwnerOf[] {
  const slotCount = holders.length <= 30 ? 4096 : holders.length <= 100 ? 16_384 : 65_536;
  const first = found(slotCount, holders, hashText(newcomer.id));
  const joined = join(first, newcomer, 1);
  const plans: Plan[] = [first, joined, leave(joined, [holders[0]!.id], 2)];
  return plans.map((plan) => (key) => plan.owners[slotOf(key, slotCount)]!);
}

/** For schemes whose owners follow from the member list alone. */
function stateless(build: (holders: readonly Holder[]) => OwnerOf): Scheme {
  return (holders, newcomer) => [holders, [...holders, newcomer], [...holders.slice(1), newcomer]].map(build);
}

/** Chord and Kademlia know no capacities, so a node takes one id for each unit of its own. */
function pointsOf(holders: readonly Holder[]): { hash: number; id: string }[] {
  return holders
    .flatMap(({ id, capacity }) => Array.from({ length: capacity }, (_, at) => ({ hash: hashText(`${id}#${at}`), id })))
    .sort(byPosition);
}

function chord(holders: readonly Holder[]): OwnerOf {
  const ring = pointsOf(holders);
  return (key) => (ring[rankOf(ring, positionOf(key))] ?? ring[0]!).id;
}

/** The nearest id by XOR: follow the key's bits down a binary trie, turning aside only where a branch is empty. */
function kademlia(holders: readonly Holder[]): OwnerOf {
  const descend = (points: ReturnType<typeof pointsOf>, bit: number): ((hash: number) => string) => {
    if (points.length === 1 || bit < 0) return () => points[0]!.id;
    const sides = [0, 1].map((side) => points.filter(({ hash }) => ((hash >>> bit) & 1) === side));
    if (sides.some((side) => side.length === 0)) return descend(points, bit - 1);
    const branches = sides.map((side) => descend(side, bit - 1));
    return (hash) => branches[(hash >>> bit) & 1]!(hash);
  };
  const nearest = descend(pointsOf(holders), 31);
  return (key) => nearest(hashText(key));
}

function hashring(holders: readonly Holder[]): OwnerOf {
  const ring = new HashRing(Object.fromEntries(holders.map(({ id, capacity }) => [id, { weight: capacity }])));
  return (key) => ring.get(key);
}

/** Exact shares with no regard for what moves: what is left is the chance of the keys themselves. */
function ideal(holders: readonly Holder[]): OwnerOf {
  const points = holders.flatMap(({ id, capacity }) => new Array<string>(capacity).fill(id));
  return (key) => points[slotOf(key, points.length)]!;
}

const schemes: Record<string, Scheme> = {
  Slotmesh: slotmesh,
  'Chord ring': stateless(chord),
  'Kademlia XOR': stateless(kademlia),
  'npm hashring': stateless(hashring),
  'ideal (chance alone)': stateless(ideal),
};

/** Each figure is a multiple of the fair share of the node concerned, so 1 is the best that keeps balance. */
function measure(scheme: Scheme, size: number, mix: readonly number[], run: number): number[] {
  const holderAt = (at: number): Holder => ({ id: `node-${run}-${at}`, capacity: mix[at % mix.length]! });
  const holders = Array.from({ length: size }, (_, at) => holderAt(at));
  const newcomer = holderAt(size);
  const total = holders.reduce((sum, holder) => sum + holder.capacity, 0);
  const [before, joined, left] = scheme(holders, newcomer) as [OwnerOf, OwnerOf, OwnerOf];
  const keyCount = keyCountFor(size);
  const counts = new Map<string, number>();
  let [movedByJoin, movedByLeave] = [0, 0];
  for (let at = 0; at < keyCount; at++) {
    const key = `key-${run}-${at}`;
    const owner = before(key);
    counts.set(owner, (counts.get(owner) ?? 0) + 1);
    if (at >= followedKeys) continue;
    const next = joined(key);
    if (next !== owner) movedByJoin++;
    if (next !== left(key)) movedByLeave++;
  }
  const fairMove = ({ capacity }: Holder): number => (followedKeys * capacity) / (total + newcomer.capacity);
  return [
    Math.max(...holders.map(({ id, capacity }) => (counts.get(id) ?? 0) / ((keyCount * capacity) / total))),
    movedByJoin / fairMove(newcomer),
    movedByLeave / fairMove(holders[0]!),
  ];
}

const rows = Object.entries(mixes).flatMap(([capacities, mix]) =>
  Object.entries(schemes).flatMap(([name, scheme]) =>
    sizes.map((size) => {
      const results = Array.from({ length: runs }, (_, run) => measure(scheme, size, mix, run));
      const mean = (at: number): number => Number((results.reduce((sum, run) => sum + run[at]!, 0) / runs).toFixed(2));
      const moves = name.startsWith('ideal') ? {} : { join: mean(1), leave: mean(2) };
      return { capacities, name, size, fullest: mean(0), ...moves };
    }),
  ),
);
console.table(rows);

function panel(capacities: string, figure: 'fullest' | 'join', title: string, yTicks: number[]): Panel {
  const series: Record<string, [number, number][]> = {};
  for (const { name, size, [figure]: value } of rows.filter((row) => row.capacities === capacities)) {
    if (value !== undefined) series[name] = [...(series[name] ?? []), [size, value]];
  }
  const axes = { xLabel: 'nodes', xTicks: sizes, yTicks, logX: true, logY: figure === 'fullest' };
  return { title: `${title}, ${capacities} capacities`, series, ...axes };
}

writeChart('balance', [
  ...Object.keys(mixes).map((mix) => panel(mix, 'fullest', 'Fullest node ÷ its share', [1, 1.5, 2, 3, 5, 10])),
  ...Object.keys(mixes).map((mix) => panel(mix, 'join', 'Keys moved by a join ÷ share', [0, 1, 2, 3])),
]);
