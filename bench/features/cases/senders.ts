// Cases that differ in who sends, and when.
import type { Client } from 'slotmesh';
import { manyAtOnce, oneByOne, type Send } from '../../harness/driver.ts';
import { openLoop, percentilesOf } from '../../harness/open-loop.ts';
import type { Case } from '../case.ts';

const clientCount = 200;
/** Enough that each client has opened its links to all nodes, which is not to be timed. */
const firstRequests = 16;

function onSchedule(perSecond: number, call: () => Promise<unknown>): Send {
  return async (seconds) => {
    const latenciesMs = await openLoop(perSecond, call, (calls) => calls < perSecond * seconds);
    return { calls: latenciesMs.length, ...percentilesOf(latenciesMs) };
  };
}

/** Single requests, through those interfaces that can keep the pace. */
function paced(name: string, interfaces: readonly string[], pace: (call: () => Promise<unknown>) => Send): Case {
  return {
    name,
    fits: (through) => interfaces.includes(through.name),
    async run(stage) {
      const { site, through, Add, load } = stage;
      await stage.fill();
      return stage.measure(pace(() => through.request!(site, Add, load.next())));
    },
  };
}

/** They share the usual number in flight, and this process. */
const manyClients: Case = {
  name: `clients-${clientCount}`,
  fits: ({ name }) => name === 'client',
  async run(stage) {
    const { site, through, Add, load } = stage;
    await stage.fill();
    const clients: Client[] = [];
    while (clients.length < clientCount) clients.push(await site.mesh.newClient());
    const add = (client: Client): Promise<unknown> => client.request(Add, load.next());
    for (const client of clients) await Promise.all(Array.from({ length: firstRequests }, () => add(client)));
    const measured = await stage.measure(manyAtOnce(through.inFlight, (caller) => add(clients[caller % clientCount]!)));
    await Promise.all(clients.map((client) => client.close()));
    return measured;
  },
};

export const senderCases: readonly Case[] = [
  paced('lone', ['client', 'embedded', 'command', 'http'], oneByOne),
  paced('open-loop-5k', ['client', 'embedded', 'http'], (call) => onSchedule(5000, call)),
  paced('open-loop-50k', ['client', 'embedded'], (call) => onSchedule(50_000, call)),
  manyClients,
];
