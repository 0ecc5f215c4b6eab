import type { Backups } from '../../src/placement/backups.ts';
import type { Plan } from '../../src/placement/plan.ts';
import type { Site } from '../../src/placement/sites.ts';

/** The naive rule, without peers: each backup in turn goes to the emptiest of the nodes that lie furthest apart. */
export function scatter(plan: Plan, sites: readonly Site[], copies: number): Backups {
  const backed = new Map(sites.map((site) => [site, 0]));
  return plan.owners.map((owner) => {
    const chosen = sites.filter(({ id }) => id === owner);
    const score = (site: Site): number =>
      1e6 * chosen.filter(({ zone }) => zone === site.zone).length + (backed.get(site)! + 0.5) / site.capacity;
    while (chosen.length < Math.min(copies, sites.length)) {
      const best = sites.filter((site) => !chosen.includes(site)).reduce((a, b) => (score(b) < score(a) ? b : a));
      backed.set(best, backed.get(best)! + 1);
      chosen.push(best);
    }
    return chosen.slice(1).map(({ id }) => id);
  });
}
