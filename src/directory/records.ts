import { encode } from '../base/codec.ts';
import { SlotmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';

export interface DirectoryMember {
  readonly id: string;
  readonly address: string;
  readonly capacity: number;
}

export const memberIdRule = '1 to 64 letters, digits and _.:@- signs';

export function isMemberId(id: unknown): id is string {
  return typeof id === 'string' && /^[\p{L}\p{N}][\p{L}\p{N}_.:@-]{0,63}$/u.test(id);
}

/** What a member says of itself when asked. It is kept nowhere else. */
export interface Resources {
  /** The part of one core in use: 0 is idle, 1 is a full core. */
  readonly load: number;
  readonly freeMemoryBytes: number;
  readonly labels: Readonly<Record<string, string>>;
  readonly services: readonly string[];
  /** The URL of its HTTP gateway, if it has one. */
  readonly http?: string;
}

export interface ResourceRecord extends Resources, DirectoryMember {
  /** A `member` is of the directory alone. */
  readonly kind: 'node' | 'member';
}

/** Who a member is comes from its entry, and never from what it says. */
export function recordOf(entry: DirectoryMember, isNode: boolean, resources: Resources): ResourceRecord {
  const { id, address, capacity } = entry;
  return {
    ...(isNode ? resources : checkResources(resources)),
    kind: isNode ? 'node' : 'member',
    id,
    address,
    capacity,
  };
}

/**
 * A node matches if it meets every condition given.
 *
 * @example
 * await client.find({ service: 'thumbnails', labels: { region: 'eu' }, maxLoad: 0.5 });
 */
export interface Filter {
  readonly labels?: Readonly<Record<string, string>> | undefined;
  readonly service?: string | undefined;
  readonly minFreeMemoryBytes?: number | undefined;
  readonly maxLoad?: number | undefined;
}

export function matches(resources: Resources, filter: Filter): boolean {
  const { labels = {}, service, minFreeMemoryBytes, maxLoad } = filter;
  return (
    Object.entries(labels).every(([name, value]) => resources.labels[name] === value) &&
    (service === undefined || resources.services.includes(service)) &&
    (minFreeMemoryBytes === undefined || resources.freeMemoryBytes >= minFreeMemoryBytes) &&
    (maxLoad === undefined || resources.load <= maxLoad)
  );
}

const isText = (value: unknown): boolean => typeof value === 'string';
const isAmount = (value: unknown): boolean => typeof value === 'number' && value >= 0;
const isTable = (value: unknown): value is object => Object.prototype.toString.call(value) === '[object Object]';

const conditions: Record<keyof Filter, readonly [fits: (value: unknown) => boolean, expected: string]> = {
  labels: [(value) => isTable(value) && Object.values(value).every(isText), 'an object of strings'],
  service: [isText, 'a string'],
  minFreeMemoryBytes: [isAmount, 'a number, 0 or more'],
  maxLoad: [isAmount, 'a number, 0 or more'],
};

/** A misspelt condition is refused, because it would otherwise match every node. */
export function checkFilter(filter: unknown): asserts filter is Filter {
  if (!isTable(filter)) throw new SlotmeshError('BAD_INPUT', 'a filter must be an object; {} matches every node');
  for (const [name, value] of Object.entries(filter)) {
    if (!Object.hasOwn(conditions, name)) {
      const known = Object.keys(conditions).join(', ');
      throw new SlotmeshError('BAD_INPUT', `a filter has no condition "${name}"; use ${known}`);
    }
    const [fits, expected] = conditions[name as keyof Filter];
    if (value !== undefined && !fits(value)) {
      throw new SlotmeshError('BAD_INPUT', `the filter's "${name}" must be ${expected}`);
    }
  }
}

/** The fields that a member of the directory alone may give, and no others. */
export function checkResources(resources: Resources): Resources {
  const { load, freeMemoryBytes, labels, services } = resources;
  const isWhole =
    isAmount(load) &&
    isAmount(freeMemoryBytes) &&
    conditions.labels[0](labels) &&
    Array.isArray(services) &&
    services.every(isText);
  if (!isWhole) throw new SlotmeshError('BAD_INPUT', "a member's labels and services must be texts");
  const { length } = encode([labels, services]);
  if (length <= limits.recordBytes) return { load, freeMemoryBytes, labels, services };
  const cause = `a member's labels and services take ${length} bytes, and the limit is ${limits.recordBytes}`;
  throw new SlotmeshError('TOO_LARGE', `${cause}; publish a URL at which the rest can be read`);
}
