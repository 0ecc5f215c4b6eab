// The program that each runtime runs: all cases at once, each as a subject of its own, with rooms of its own.
import { connect, type WebClient } from 'slotmesh/web';
import { cases } from './contract.ts';

export type Visitor = ReturnType<typeof visitorOf>;

/** Far longer than any case takes, and shorter than its test may, so that one which hangs is named. */
const patienceMs = 60_000;

function visitorOf(site: string, { nodes, nodeWithoutOrigin }, subject: string) {
  const room = `${subject}/room`;
  const clients: WebClient[] = [];
  const ask = async (path: string, body: unknown) =>
    (await fetch(`${site}/${path}`, { method: 'POST', body: JSON.stringify(body) })).json();
  const grant = (options = {}): Promise<string> => ask('grant', { subject, keyPrefix: room, ...options });
  return {
    subject,
    room,
    nodeWithoutOrigin,
    clients,
    grant,
    revoke: () => ask('revoke', subject),
    async proxy(plan) {
      const url = await ask('proxy', plan);
      return { url, setBlocked: (isBlocked: boolean) => ask('block', { url, isBlocked }) };
    },
    async open({ url = nodes, ...options } = {}) {
      const web = await connect(url, { token: () => grant(), ...options });
      clients.push(web);
      return web;
    },
  };
}

/** Resolves with each case's name and how it ended. */
export async function visit(site: string, runtime: string): Promise<Record<string, string>> {
  const nodes = await (await fetch(`${site}/nodes`)).json();
  const endings = Object.entries(cases).map(async ([name, run], index) => {
    const visitor = visitorOf(site, nodes, `${runtime}-${index}`);
    let timer: unknown;
    const late = new Promise((_, reject) => {
      timer = setTimeout(reject, patienceMs, 'it has not ended');
    });
    const ending = await Promise.race([run(visitor), late]).then(
      () => 'passed',
      (error) => `${error}\n${error.stack}`,
    );
    clearTimeout(timer);
    await Promise.all(visitor.clients.map((web) => web.close()));
    return [name, ending];
  });
  return Object.fromEntries(await Promise.all(endings));
}
