// One subject's lone requests, beside another's flood.
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { manyAtOnce } from '../harness/driver.ts';
import { eachLine } from '../harness/lines.ts';
import { openLoop, percentilesOf } from '../harness/open-loop.ts';
import type { Servers } from '../harness/servers.ts';
import { cpuSeconds, residentMegabytes } from '../harness/usage.ts';
import { floods, historyLength } from './floods.ts';
import { openPage, Site } from './site.ts';

export interface FloodOrder {
  readonly part: 'flood';
  readonly seconds: number;
}

export type FloodFigures = Awaited<ReturnType<typeof runFloods>>;

const lonePerSecond = 200;
const flooderFile = fileURLToPath(new URL('flooder.js', import.meta.url));

export async function runFloods(servers: Servers, { seconds }: FloodOrder) {
  const site = await Site.found(servers);
  const page = await openPage(site.urls, await site.grant({ subject: 'lone', send: [{ event: 'add', key: 'lone' }] }));
  const request = (): Promise<unknown> => page.request('add', { key: 'lone', n: 1 });
  let served = 0;
  const measure = async (flood: string) => {
    const [startMs, startCpu] = [performance.now(), cpuSeconds(site.pid)];
    const risingMs = await openLoop(lonePerSecond, request, (calls) => calls < lonePerSecond * 2 * seconds);
    const took = (performance.now() - startMs) / 1000;
    const node = { nodeCores: (cpuSeconds(site.pid) - startCpu) / took, megabytes: residentMegabytes(site.pid) };
    return { flood, ...percentilesOf(risingMs), ...node, servedPerSecond: served / took };
  };

  await manyAtOnce(16, request)(seconds);
  await openLoop(lonePerSecond, request, (calls) => calls < lonePerSecond * seconds);
  const found = [await measure('none')];
  for (const [index, flood] of Object.keys(floods).entries()) {
    // A subject and a room for each, so that none inherits the last one's debt or messages.
    const key = `flood-${index}`;
    const history = Array.from({ length: historyLength }, (_, id) => ({ room: key, id, text: 'hello' }));
    await site.mesh.runAll(site.mesh.app.Say, history);
    const send = ['add', 'say'].map((event) => ({ event, key }));
    const TOKEN = await site.grant({ subject: key, send, subscribe: [{ topic: 'messages', key }] });
    const flooder = servers.start(process.execPath, [flooderFile, flood, site.urls[0]!], { TOKEN });
    await once(flooder.stdout!, 'data');
    void eachLine(flooder.stdout!, (line) => {
      served = Number(line);
    });
    found.push(await measure(flood));
    await servers.stop(flooder, 'SIGKILL');
  }
  return found;
}
