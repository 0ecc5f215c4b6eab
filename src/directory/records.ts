import { SlotmeshError } from '../base/errors.ts';
import type { DirectoryMember } from './layout.ts';

/** What a node says of itself when asked. It is kept nowhere else. */
export interface Resources {
  /** The part of one core in use: 0 is idle, 1 is a full core. */
  readonly load: number;
  readonly freeMemoryBytes: number;
  readonly labels: Readonly<Record<string, string>>;
  readonly services: readonly string[];
  /** The URL of its HTTP gateway, if it has one. */
  readonly http?: string;
}

export type ResourceRecord<R extends Resources = Resources> = R & DirectoryMember;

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
