import { manyAtOnce, oneByOne, type Pace, timed, warmUpRuns } from '../harness/driver.ts';
import type { Servers } from '../harness/servers.ts';
import { type Add, type Counters, clientCounters, pageCounters } from './counters.ts';
import { durableObjects } from './durable-objects.ts';
import { openMany } from './site.ts';

export const systems: Record<string, (servers: Servers) => Promise<Counters>> = {
  pages: (servers) => pageCounters(servers, 1),
  workerd: durableObjects,
  'pages-3': (servers) => pageCounters(servers, 3),
  client: clientCounters,
};

/** Each connection has a key of its own, since a WebSocket leads to one Durable Object. */
export type Shape = readonly [connections: number, inFlightEach: number];

export interface RequestsOrder {
  readonly part: 'requests';
  readonly system: string;
  readonly shapes: readonly Shape[];
  readonly seconds: number;
}

export interface RequestsFigures {
  readonly software: string;
  /** For each shape. */
  readonly runs: readonly (Pace & { readonly p50Ms?: number | undefined })[];
}

export async function runRequests(servers: Servers, order: RequestsOrder): Promise<RequestsFigures> {
  const { system, shapes, seconds } = order;
  const { software, open } = await systems[system]!(servers);
  const callers = await openMany(Math.max(...shapes.map(([connections]) => connections)), async (index) =>
    checked(await open(`user-${index}`)),
  );
  const runs = [];
  for (const [connections, inFlightEach] of shapes) {
    const width = connections * inFlightEach;
    const send = width === 1 ? oneByOne(callers[0]!) : manyAtOnce(width, (caller) => callers[caller % connections]!());
    // A subject may make a second's worth of calls at once, which must be spent before the timing starts.
    await send(runs.length === 0 ? warmUpRuns * seconds : 1);
    runs.push(await timed(servers, () => send(seconds)));
  }
  return { software, runs };
}

/** A key's nth call must give n, so each has been applied once and in order. */
function checked(add: Add): () => Promise<void> {
  let calls = 0;
  return async () => {
    const expected = ++calls;
    const total = await add();
    if (total !== expected) throw new Error(`wrong total: ${total}, not ${expected}`);
  };
}
