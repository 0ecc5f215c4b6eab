// What a node's few peers mean for loss, for a failover and for a change. No processes run. Run: npm run bench:backups
import { type Random, seededRandom, shuffled } from '../src/base/random.ts';
import { type Placed, placeBackups } from '../src/placement/backups.ts';
import { found, join, leave, type Plan } from '../src/placement/plan.ts';
import type { Site } from '../src/placement/sites.ts';
import { machine, plainFigure, table } from './harness/table.ts';

const sizes = [3, 8, 16, 64, 1000];
const mixes = {
  equal: { capacities: [1], zones: 0 },
  'three zones': { capacities: [1], zones: 3 },
  'capacities 1, 2, 4': { capacities: [1, 2, 4], zones: 0 },
};
/** Figures are taken after so many nodes were replaced, since a fresh placement is tidier than one that has lived. */
const replacements = 20;

type Mix = (typeof mixes)[keyof typeof mixes];
type Cluster = Placed & { readonly plan: Plan };

const copiesOf = ({ owners, backups }: Placed, slot: number): string[] => [owners[slot]!, ...backups[slot]!];
const shareOf = ({ plan }: Cluster, id: string): number => plan.rows.find((row) => row.id === id)!.share;
const mean = (values: readonly number[]): number => values.reduce((sum, value) => sum + value, 0) / values.length;
const percent = (part: number): string => `${plainFigure.format(100 * part)}%`;

function copied(before: Placed, after: Placed): number {
  const isNew = (slot: number) => (id: string) => !copiesOf(before, slot).includes(id);
  return after.owners.reduce((sum, _, slot) => sum + copiesOf(after, slot).filter(isNew(slot)).length, 0);
}

/** The chance that as many random nodes as there are copies hold all copies of some slot. */
function lossChance(placed: Placed, size: number, copies: number): number {
  let choices = 1;
  for (let chosen = 0; chosen < copies; chosen++) choices *= (size - chosen) / (chosen + 1);
  return new Set(placed.owners.map((_, slot) => copiesOf(placed, slot).sort().join())).size / choices;
}

/** Each slot's backups are drawn from all nodes that lie apart. No mix has fewer zones than copies. */
function scattered({ owners }: Placed, sites: readonly Site[], copies: number, random: Random): Placed {
  const siteOf = new Map(sites.map((site) => [site.id, site]));
  const backups = owners.map((owner) => {
    const chosen = [siteOf.get(owner)!];
    while (chosen.length < copies) {
      const site = sites[Math.floor(random() * sites.length)]!;
      if (chosen.every(({ host, zone }) => (zone || host) !== (site.zone || site.host))) chosen.push(site);
    }
    return chosen.slice(1).map(({ id }) => id);
  });
  return { owners, backups };
}

/** For each owner and peer: what the peer inherits, as a part of its own share. A slot's backups inherit alike. */
function burdens(cluster: Cluster): number[] {
  const shares = new Map(cluster.plan.rows.map(({ id, share }) => [id, share]));
  const byPair = new Map<string, number>();
  for (const [slot, ids] of cluster.backups.entries()) {
    for (const id of ids) {
      const pair = `${cluster.owners[slot]} ${id}`;
      byPair.set(pair, (byPair.get(pair) ?? 0) + 1 / ids.length / shares.get(id)!);
    }
  }
  return [...byPair.values()];
}

function measure(size: number, copies: number, { capacities, zones }: Mix): string[] {
  const random = seededRandom(size);
  const siteOf = (at: number): Site => {
    const capacity = capacities[at % capacities.length]!;
    return { id: `n${at}`, host: `h${at}`, zone: zones ? `z${at % zones}` : '', capacity };
  };
  let sites = Array.from({ length: size }, (_, at) => siteOf(at));
  const planMs: number[] = [];
  const place = (previous: Placed | undefined, plan: Plan): Cluster => {
    const startMs = performance.now();
    const backups = placeBackups(previous, plan, sites, copies, planMs.length);
    planMs.push(performance.now() - startMs);
    return { plan, owners: plan.owners, backups };
  };
  let cluster = place(undefined, found(size > 100 ? 65_536 : 4096, sites, 1));
  const [joins, leaves]: [number[], number[]] = [[], []];
  for (let step = 0; step < replacements; step++) {
    const [leaver, ...staying] = shuffled(sites, random);
    const newcomer = { ...leaver!, id: `new${step}`, host: `new${step}` };
    sites = [...sites, newcomer];
    const grown = place(cluster, join(cluster.plan, newcomer, step));
    joins.push(copied(cluster, grown) / shareOf(grown, newcomer.id));
    sites = [...staying, newcomer];
    cluster = place(grown, leave(grown.plan, [leaver!.id], step));
    leaves.push(copied(grown, cluster) / shareOf(grown, leaver!.id));
  }
  const inherited = burdens(cluster);
  return [
    (inherited.length / size).toFixed(1),
    percent(lossChance(cluster, size, copies)),
    percent(lossChance(scattered(cluster, sites, copies, random), size, copies)),
    percent(Math.max(...inherited)),
    mean(joins).toFixed(1),
    mean(leaves).toFixed(1),
    mean(planMs).toFixed(0),
  ];
}

const head = [
  'copies',
  'cluster',
  'nodes',
  'peers',
  'loss',
  'if scattered',
  'most inherited',
  'join',
  'leave',
  'plan, ms',
];
const rows = [2, 3].flatMap((copies) =>
  Object.entries(mixes).flatMap(([name, mix]) =>
    sizes.map((size) => [copies, name, size, ...measure(size, copies, mix)]),
  ),
);
console.log(`${machine}\n${table(head, rows)}`);
