import type { ResourceRecord } from '../directory/records.ts';

/** A node's record as a row of a table. */
export function nodeColumns({
  id,
  address,
  load,
  freeMemoryBytes,
  labels,
  services,
}: ResourceRecord): Record<string, unknown> {
  return {
    node: id,
    address,
    load: `${Math.round(100 * load)}%`,
    'free MB': Math.round(freeMemoryBytes / 2 ** 20),
    labels: Object.entries(labels)
      .map((pair) => pair.join('='))
      .join(', '),
    services: services.join(', '),
  };
}
