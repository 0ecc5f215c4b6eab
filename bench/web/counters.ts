// The durable counter, as each system serves it to callers that have a key each.
import type { Servers } from '../harness/servers.ts';
import { openPage, Site } from './site.ts';

/** Adds 1 to its key, and gives the total. */
export type Add = () => Promise<number>;

export interface Counters {
  readonly software: string;
  /** Opens a connection of its own, if the system's clients have one for each user. */
  open(key: string): Promise<Add>;
}

const keptOn = (nodes: number): string => (nodes === 1 ? '1 node' : `${nodes} nodes`);

export async function pageCounters(servers: Servers, nodes: number): Promise<Counters> {
  const site = await Site.found(servers, nodes);
  return {
    software: `Slotmesh, pages, ${keptOn(nodes)}`,
    async open(key) {
      const page = await openPage(site.urls, await site.grant({ subject: key, send: [{ event: 'add', key }] }));
      return () => page.request('add', { key, n: 1 }) as Promise<number>;
    },
  };
}

export async function clientCounters(servers: Servers): Promise<Counters> {
  const { client, app } = (await Site.found(servers)).mesh;
  return {
    software: `Slotmesh, one Node.js client, ${keptOn(1)}`,
    open: async (key) => () => client.request(app.Add, { key, n: 1 }),
  };
}
