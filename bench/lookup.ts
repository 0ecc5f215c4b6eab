// Hops per lookup in the directory, on the routing code that ships, beside Chord. Run: npx jiti bench/lookup.ts
import { type Random, seededRandom } from '../src/base/random.ts';
import { type DirectoryMember, layOut } from '../src/directory/layout.ts';
import { byPosition, type Position, positionOf, rankOf } from '../src/directory/position.ts';
import { contactsOf, type GroupRoute, nextStep, type Routes, routeTables } from '../src/directory/routes.ts';
import { writeChart } from './chart.ts';

const sizes = Array.from({ length: 12 }, (_, step) => 10_000 + step * 5000);
const runs = 10;
const lookupsPerRun = 2000;

interface Overlay {
  readonly order?: number;
  /** Of the largest table. */
  readonly routes: number;
  readonly addresses: number;
  hops(from: string, to: Position): number;
}

function directory(members: readonly DirectoryMember[], hopLimit: number): Overlay {
  const tree = layOut(members, [], hopLimit);
  const tables = routeTables(tree.top);
  const largest = (cost: (group: GroupRoute) => number): number => {
    const sizeOf = ({ top, members, children }: Routes): number =>
      children.reduce((sum, child) => sum + cost(child), members.length + cost(top));
    return Math.max(...distinct.map(sizeOf));
  };
  const distinct = [...new Set(tables.values())];
  return {
    order: tree.order,
    routes: largest(() => 1),
    addresses: largest((group) => contactsOf(group, 0).length),
    hops(from, to) {
      let at = from;
      let group = tables.get(at)!.top;
      for (let hops = 0; ; ) {
        const superNode = contactsOf(group, to.hash)[0]!.id;
        if (superNode !== at) hops++;
        at = superNode;
        const step = nextStep(tables.get(at)!, to);
        if (step.kind === 'absent') throw new Error(`${to.id} was not found`);
        if (step.kind === 'member') return step.member.id === at ? hops : hops + 1;
        group = step.group;
      }
    },
  };
}

/** A ring of 2^32 with exact finger tables. Each hop takes the furthest finger that does not pass the target. */
function chord(members: readonly DirectoryMember[]): Overlay {
  const ring = members.map(({ id }) => positionOf(id)).sort(byPosition);
  const finger = (from: number, bit: number): number =>
    (ring[rankOf(ring, { hash: (from + 2 ** bit) >>> 0, id: '' })] ?? ring[0]!).hash;
  const fingerCount = ({ hash }: Position): number =>
    new Set(Array.from({ length: 32 }, (_, bit) => finger(hash, bit))).size;
  // From a sample, since filling every table would take most of the run.
  const routes = Math.max(...ring.slice(0, 200).map(fingerCount));
  return {
    routes,
    addresses: routes,
    hops(from, to) {
      let hops = 0;
      for (let at = positionOf(from).hash; at !== to.hash; hops++) {
        at = finger(at, 31 - Math.clz32(to.hash - at));
      }
      return hops;
    },
  };
}

const overlays = {
  'Slotmesh, c = 5': (members: readonly DirectoryMember[]) => directory(members, 5),
  'Slotmesh, c = 6': (members: readonly DirectoryMember[]) => directory(members, 6),
  Chord: chord,
};

function lookUp(overlay: Overlay, members: readonly DirectoryMember[], random: Random): number[] {
  const anyId = (): string => members[Math.floor(random() * members.length)]!.id;
  return Array.from({ length: lookupsPerRun }, () => overlay.hops(anyId(), positionOf(anyId())));
}

const rows = Object.entries(overlays).flatMap(([name, build]) =>
  sizes.map((size) => {
    const row = { name, size, order: 0, mean: 0, worst: 0, routes: 0, addresses: 0 };
    for (let run = 0; run < runs; run++) {
      const random = seededRandom(size + run);
      const members = Array.from({ length: size }, (_, at) => ({
        id: `node-${size}-${run}-${at}`,
        address: '',
        capacity: 1 + Math.floor(random() * 8),
      }));
      const overlay = build(members);
      const hops = lookUp(overlay, members, random);
      row.order = overlay.order ?? 0;
      row.mean += hops.reduce((sum, count) => sum + count) / hops.length / runs;
      row.worst = Math.max(row.worst, ...hops);
      row.routes = Math.max(row.routes, overlay.routes);
      row.addresses = Math.max(row.addresses, overlay.addresses);
    }
    return { ...row, mean: Number(row.mean.toFixed(2)) };
  }),
);
console.table(rows);

const seriesOf = (figure: 'mean' | 'worst'): Record<string, [number, number][]> =>
  Object.fromEntries(
    Object.keys(overlays).map((name) => [
      name,
      rows.filter((row) => row.name === name).map((row) => [row.size, row[figure]]),
    ]),
  );
const axis = { xLabel: 'nodes', xTicks: [10_000, 25_000, 40_000, 55_000, 65_000] };
writeChart('lookup', [
  { ...axis, title: 'Mean hops', yTicks: [0, 2, 4, 6, 8, 10], series: seriesOf('mean') },
  { ...axis, title: 'Most hops', yTicks: [0, 4, 8, 12, 16, 20], series: seriesOf('worst') },
]);
