import fc from 'fast-check';
import { expect, test } from 'vitest';
import { seededRandom } from '../../src/base/random.ts';
import { isScattered, type Placed, placeBackups } from '../../src/placement/backups.ts';
import { found, join, leave, type Plan, resize, swap } from '../../src/placement/plan.ts';
import type { Site } from '../../src/placement/sites.ts';
import { scatter } from './scatter.ts';

const sitesOf = (count: number, zones = 0): Site[] =>
  Array.from({ length: count }, (_, at) => ({
    id: `n${at}`,
    capacity: 1 + (at % 4),
    host: `h${at}`,
    zone: zones ? `z${at % zones}` : '',
  }));
const place = (previous: Placed | undefined, plan: Plan, sites: Site[], copies: number): Placed => ({
  owners: plan.owners,
  backups: placeBackups(previous, plan, sites, copies, 1),
});
const copiesOf = (placed: Placed, slot: number) => [placed.owners[slot]!, ...placed.backups[slot]!];
const copied = (before: Placed, after: Placed) =>
  after.owners.flatMap((_, slot) => copiesOf(after, slot).filter((id) => !copiesOf(before, slot).includes(id))).length;
const peersOf = ({ owners, backups }: Placed, id: string) => backups.filter((_, slot) => owners[slot] === id).flat();
const backedBy = (backups: Placed['backups'], id: string) => backups.filter((ids) => ids.includes(id)).length;
const copysetsOf = (placed: Placed) => new Set(placed.owners.map((_, slot) => copiesOf(placed, slot).sort().join()));
const equalSites = (count: number) => sitesOf(count).map((site) => ({ ...site, capacity: 1 }));

/** Founds a cluster, and then has a new node join and a random one leave, again and again. */
function* churn(all: Site[], count: number, slots: number, copies: number) {
  const random = seededRandom(count);
  let sites = all.slice(0, count);
  let plan = found(slots, sites, 1);
  let placed = place(undefined, plan, sites, copies);
  const step = (changed: Site, next: Plan) => {
    const { share } = [...plan.rows, ...next.rows].find(({ id }) => id === changed.id)!;
    const before = placed;
    [plan, placed] = [next, place(placed, next, sites, copies)];
    return { sites, plan, placed, shares: copied(before, placed) / share };
  };
  for (const newcomer of all.slice(count)) {
    sites = [...sites, newcomer];
    yield step(newcomer, join(plan, newcomer, 2));
    const leaver = sites[Math.floor(random() * sites.length)]!;
    sites = sites.filter((site) => site !== leaver);
    yield step(leaver, leave(plan, [leaver.id], 3));
  }
}

test('copies lie on distinct nodes, zones and hosts wherever there are enough, and then stay put', () => {
  const site = fc.record({ capacity: fc.nat(3), host: fc.nat(3) });
  fc.assert(
    fc.property(fc.array(site, { minLength: 2, maxLength: 9 }), fc.nat(3), fc.nat(3), (drawn, zones, extra) => {
      const sites = drawn.map(({ capacity, host }, at) => ({
        id: `n${at}`,
        capacity,
        host: `h${host}`,
        zone: zones ? `z${host % zones}` : '',
      }));
      const copies = extra + 1;
      const first = found(48, sites.slice(1), 1);
      const plan = join(first, sites[0]!, 2);
      const placed = place(place(undefined, first, sites.slice(1), copies), plan, sites, copies);
      const usable = sites.filter((site) => site.capacity > 0);
      for (const field of ['id', 'zone', ...(zones > 1 ? [] : ['host' as const])] as const) {
        const kinds = (list: Site[]) => new Set(list.map((site) => site[field])).size;
        const spreads = plan.owners.map((_, slot) =>
          kinds(usable.filter(({ id }) => copiesOf(placed, slot).includes(id))),
        );
        expect(new Set(spreads)).toEqual(new Set([Math.min(copies, kinds(usable))]));
      }
      expect(placed.backups.every((ids) => ids.length === Math.max(0, Math.min(copies, usable.length) - 1))).toBe(true);
      const again = placeBackups(placed, plan, sites.toReversed(), copies, 99);
      expect(again.every((ids, slot) => ids === placed.backups[slot])).toBe(true);
    }),
    { seed: 1, numRuns: 300 },
  );
});

test.each([
  ['only some nodes have a zone', ['h0 z0', 'h0', 'h1 z1']],
  ["a host's name comes up in two zones", ['h0 z0', 'h0 z1', 'h1 z2']],
])('copies lie on two hosts under every seed where %s', (_, places) => {
  const sites = places.map((text, at) => {
    const [host, zone = ''] = text.split(' ') as [string, string?];
    return { id: `n${at}`, capacity: 1, host, zone };
  });
  const plan = found(48, sites, 1);
  for (let seed = 0; seed < 20; seed++) {
    const placed = { owners: plan.owners, backups: placeBackups(undefined, plan, sites, 2, seed) };
    expect([...copysetsOf(placed)].sort(), `seed ${seed}`).toEqual(['n0,n2', 'n1,n2']);
  }
});

test('no run of changes leaves an owner with too many peers, or a slot with too few copies', () => {
  const change = fc.record({ node: fc.nat(11), capacity: fc.constantFrom(0, 0, 1e-6, 0.5, 1, 1, 1, 2, 8, 1e9) });
  const drawn = [
    fc.array(change, { maxLength: 30, size: 'max' }),
    fc.nat(3),
    fc.nat(3),
    fc.constantFrom(4, 96),
  ] as const;
  fc.assert(
    fc.property(...drawn, (changes, zones, extra, slots) => {
      const all = sitesOf(12, zones).map((site, at) => ({ ...site, host: `h${at % 6}` }));
      let plan = found(slots, all.slice(0, 1), 1);
      let placed: Placed | undefined;
      for (const { node, capacity } of changes) {
        plan = resize(plan, `n${node}`, capacity, node);
        const holders = new Set(plan.rows.filter((row) => row.capacity > 0).map(({ id }) => id));
        placed = place(placed, plan, all, extra + 1);
        const isWhole = (_: string, slot: number): boolean =>
          new Set(copiesOf(placed!, slot).filter((id) => holders.has(id))).size === Math.min(extra + 1, holders.size);
        expect(plan.owners.every(isWhole)).toBe(true);
        expect(isScattered(plan, placed.backups, extra + 1)).toBe(false);
      }
    }),
    { seed: 1, numRuns: 100 },
  );
});

test.each([2, 3])(
  'with %i copies, equal nodes keep two peers each through joins and leaves, and a failure burdens both',
  (copies) => {
    for (const { sites, placed, shares } of churn(equalSites(24), 12, 1024, copies)) {
      for (const { id } of sites) {
        const peers = peersOf(placed, id);
        expect(new Set(peers).size).toBe(2);
        expect(Math.abs(peers.filter((peer) => peer === peers[0]).length / peers.length - 0.5)).toBeLessThan(0.15);
      }
      expect(copysetsOf(placed).size).toBeLessThan(1.4 * sites.length);
      // The node's own slots with all their copies, and the backups that it holds. Now and then a peer has to make way.
      expect(shares).toBeLessThan(2 * copies - 1 + 1.1);
    }
  },
);

test.each([
  [2, 0],
  [2, 3],
  [3, 0],
  [3, 4],
])(
  'with %i copies, %i zones and mixed capacities, no node backs a fifth more than under the naive rule',
  (copies, zones) => {
    for (const { sites, plan, placed } of churn(sitesOf(20, zones), 15, 1024, copies)) {
      const naive = scatter(plan, sites, copies);
      for (const { id } of sites) expect(backedBy(placed.backups, id)).toBeLessThan(1.2 * backedBy(naive, id));
      expect(copysetsOf(placed).size).toBeLessThan(2.5 * sites.length);
    }
  },
);

test('a large node among small ones has more peers, so that none of them is overfilled', () => {
  const sites = equalSites(21).with(0, { ...sitesOf(1)[0]!, capacity: 8 });
  const placed = place(undefined, found(2800, sites, 1), sites, 2);
  for (const { id, capacity } of sites) expect(backedBy(placed.backups, id)).toBeLessThan(115 * capacity);
});

test('a cluster that grows from one node ends with two peers for each', () => {
  const sites = equalSites(9);
  let plan = found(512, [], 1);
  let placed: Placed | undefined;
  for (const [at, site] of sites.entries()) {
    plan = join(plan, site, at);
    placed = place(placed, plan, sites, 2);
    for (const { id } of plan.rows) expect(new Set(peersOf(placed, id)).size).toBe(Math.min(2, at));
  }
});

test('the order of the sites does not matter', () => {
  const sites = sitesOf(7, 3);
  const plan = found(128, sites, 1);
  expect(place(undefined, plan, sites.toReversed(), 2)).toEqual(place(undefined, plan, sites, 2));
});

test('an owner that hands a slot to its backup becomes the backup', () => {
  const sites = equalSites(4);
  const plan = found(256, sites, 1);
  const before = place(undefined, plan, sites, 2);
  const slotOn = (pair: string) => plan.owners.findIndex((_, slot) => copiesOf(before, slot).join() === pair);
  const [peer] = peersOf(before, 'n0');
  const swapped = swap(plan, [[slotOn(`n0,${peer}`), slotOn(`${peer},n0`)]]);
  expect(copied(before, place(before, swapped, sites, 2))).toBe(0);
});

test('a swap copies no slots but its own', () => {
  const sites = equalSites(10);
  const plan = found(1024, sites, 1);
  const before = place(undefined, plan, sites, 2);
  const pairs = [0, 2, 4, 6].map((slot) => [slot, slot + 1] as const);
  const after = place(before, swap(plan, pairs), sites, 2);
  expect(after.backups.slice(8)).toEqual(before.backups.slice(8));
});
