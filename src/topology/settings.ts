import { SlotmeshError } from '../base/errors.ts';
import type { Settings, Terms } from './topology.ts';

export const defaultSettings: Settings = { slots: 4096, copies: 2, minCopies: 1, lookupHops: 3, durability: 'disk' };

/** A slot's number travels in two bytes. */
const slotsMax = 65_536;

const flags: Record<keyof Settings, string> = {
  slots: '--slots',
  copies: '--copies',
  minCopies: '--min-copies',
  lookupHops: '--lookup-hops',
  durability: '--durability',
};

const names = Object.keys(flags) as (keyof Settings)[];

/** The settings of a new cluster: for each, the first that was given, or else the default. */
export function foundingSettings(...given: readonly Terms[]): Settings & Terms {
  const pick = <Name extends keyof Settings>(name: Name): Settings[Name] =>
    given.find((some): some is Settings => some[name] !== undefined)?.[name] ?? defaultSettings[name];
  const whole = (name: Exclude<keyof Settings, 'durability'>, least: number, most: number): number => {
    const value = pick(name);
    if (Number.isInteger(value) && value >= least && value <= most) return value;
    throw new SlotmeshError('BAD_SETTING', `${flags[name]} must be a whole number from ${least} to ${most}: ${value}`);
  };
  const durability = pick('durability');
  if (durability !== 'disk' && durability !== 'memory') {
    throw new SlotmeshError('BAD_SETTING', `${flags.durability} must be disk or memory: ${durability}`);
  }
  const copies = whole('copies', 1, 255);
  return {
    slots: whole('slots', 1, slotsMax),
    copies,
    minCopies: whole('minCopies', 1, copies),
    lookupHops: whole('lookupHops', 2, 255),
    durability,
    ...(given[0]?.etcd !== undefined && { etcd: given[0].etcd }),
  };
}

/** Why a node that was given these settings cannot be in that cluster, if it cannot. */
export function settingsConflict(given: Terms, cluster: Terms): string | undefined {
  if (given.etcd !== cluster.etcd) return backEndConflict(given.etcd, cluster.etcd);
  // Storage is opened before the node joins, so it cannot take this one from the cluster.
  if (cluster.durability === 'memory' && given.durability === undefined) {
    return 'the cluster keeps its data in memory only, and this node would write it to disk; give it --durability memory';
  }
  const name = names.find((some) => (given[some] ?? cluster[some]) !== (cluster[some] ?? given[some]));
  return (
    name &&
    `this node was given ${flags[name]} ${given[name]}, but the cluster has ${cluster[name]}; ` +
      'it is fixed at founding, so leave the flag out'
  );
}

/** Each is a key prefix in etcd, or nothing for voters. */
export function backEndConflict(given: string | undefined, cluster: string | undefined): string {
  const node = given === undefined ? 'no --etcd' : `--etcd with the prefix ${given}`;
  const place = cluster === undefined ? 'among its voters, without etcd' : `in etcd under ${cluster}`;
  return `this node was given ${node}, but the cluster keeps its topology ${place}; give all nodes the same --etcd flags`;
}

/** The founding settings among a node's options or a command's flags, without those that were left out. */
export function givenSettings({
  slots,
  copies,
  minCopies,
  lookupHops,
  durability,
}: Partial<Settings>): Partial<Settings> {
  const settings = Object.entries({ slots, copies, minCopies, lookupHops, durability });
  return Object.fromEntries(settings.filter(([, value]) => value !== undefined));
}
