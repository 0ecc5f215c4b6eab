import { fileURLToPath } from 'node:url';
import type { Addition } from '../harness/contender.ts';
import { manyAtOnce, type Pace, type Send, streamed, timed, warmUpRuns } from '../harness/driver.ts';
import { chunksOf } from '../harness/lines.ts';
import { CounterLoad, checkTotals, counterKeys, keysOf } from '../harness/load.ts';
import { freePorts, knock, until } from '../harness/servers.ts';
import { Gateway } from '../interfaces/gateway.ts';
import { http as singleCalls } from '../interfaces/http.ts';
import { foundSite } from '../interfaces/site.ts';
import { type Figures, paceFigures, type Scenario } from './scenario.ts';

const echoFile = fileURLToPath(new URL('../peers/hono-echo.js', import.meta.url));
const eventName = 'add';

/** The counter through one node's gateway: single events beside one bare Hono server, and bulk beside `sendAll`. */
export const http: Scenario = {
  name: 'http',
  async run(servers, { keys = counterKeys, seconds }) {
    const figures: Figures = {};
    const measure = async (row: string, send: Send, check?: () => Promise<void>): Promise<Pace> => {
      await send(warmUpRuns * seconds);
      const pace = await timed(servers, () => send(seconds));
      await check?.();
      Object.assign(figures, paceFigures(row, pace));
      return pace;
    };

    const echoPort = (await freePorts(1))[0]!;
    const echoServer = servers.start(process.execPath, [echoFile, echoPort]);
    await until('the echo server', () => knock(echoPort));
    const echoing = new Gateway(echoPort, 'none');
    const echo = await measure('Hono echo', singly(echoing, new CounterLoad(keysOf(keys))));
    echoing.hangUp();
    await servers.stop(echoServer, 'SIGKILL');

    const { mesh, gateway } = await foundSite(servers);
    const load = new CounterLoad(keysOf(keys));
    const next = (): Addition => load.next();
    const check = async (): Promise<void> => checkTotals(await mesh.totals(mesh.app.counter), load.expected());
    const sendAll = (all: Iterable<Addition>): Promise<number> => mesh.client.sendAll(mesh.app.Add, all);
    const postAll = (all: Iterable<Addition>): Promise<void> => gateway.postAll(eventName, chunksOf(all, jsonOf));
    await sendAll(load.untilEveryKey(next));
    const direct = await measure('sendAll', streamed(sendAll, next), check);
    const bulk = await measure('bulk NDJSON', streamed(postAll, next), check);
    const single = await measure('single events', singly(gateway, load), check);
    return {
      ...figures,
      'single against echo': single.perSecond / echo.perSecond,
      'bulk against sendAll': bulk.perSecond / direct.perSecond,
    };
  },
};

function singly(gateway: Gateway, load: CounterLoad): Send {
  return manyAtOnce(singleCalls.inFlight, () => gateway.post(eventName, jsonOf(load.next())));
}

/** Cheaper than `JSON.stringify`: what the caller spends on shared cores hides the difference between two servers. */
function jsonOf({ key, n }: Addition): string {
  return `{"key":"${key}","n":${n}}`;
}
