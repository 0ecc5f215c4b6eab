import fc from 'fast-check';
import { expect, test } from 'vitest';
import { type Placed, placeBackups } from '../../src/placement/backups.ts';
import { found, join, leave, type Plan, swap } from '../../src/placement/plan.ts';
import type { Site } from '../../src/placement/sites.ts';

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

test.each([2, 3])(
  'with %i copies, backups follow capacity and a join or leave copies about copies × share',
  (copies) => {
    const sites = sitesOf(21);
    const first = found(2048, sites.slice(0, 20), 1);
    const before = place(undefined, first, sites.slice(0, 20), copies);
    const plan = join(first, sites[20]!, 2);
    const joined = place(before, plan, sites, copies);
    const shareOf = (id: string) => plan.rows.find((row) => row.id === id)!.share;
    for (const { id } of sites) {
      const backed = joined.backups.filter((ids) => ids.includes(id)).length;
      expect(Math.abs(backed - (copies - 1) * shareOf(id))).toBeLessThan(2);
    }
    expect(copied(before, joined)).toBeLessThan(1.1 * copies * shareOf('n20'));
    const left = place(joined, leave(plan, ['n0'], 3), sites.slice(1), copies);
    expect(copied(joined, left)).toBeLessThan(1.1 * copies * shareOf('n0'));
  },
);

test('the order of the sites does not matter', () => {
  const sites = sitesOf(7, 3);
  const plan = found(128, sites, 1);
  expect(place(undefined, plan, sites.toReversed(), 2)).toEqual(place(undefined, plan, sites, 2));
});

test("one node's backups are spread over the others, so that its failure burdens none alone", () => {
  const sites = sitesOf(8);
  const placed = place(undefined, found(1024, sites, 1), sites, 2);
  expect(new Set(placed.backups.filter((_, slot) => placed.owners[slot] === 'n0').flat()).size).toBe(7);
});

test('an owner that hands a slot to its backup becomes the backup', () => {
  const sites = sitesOf(4).map((site) => ({ ...site, capacity: 1 }));
  const plan = found(256, sites, 1);
  const before = place(undefined, plan, sites, 2);
  const slotOn = (pair: string) => plan.owners.findIndex((_, slot) => copiesOf(before, slot).join() === pair);
  expect(copied(before, place(before, swap(plan, [[slotOn('n0,n1'), slotOn('n1,n0')]]), sites, 2))).toBe(0);
});
