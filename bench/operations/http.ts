import { request } from 'node:http';
import { json } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { fileURLToPath } from 'node:url';
import type { Addition } from '../harness/contender.ts';
import { manyAtOnce, type Pace, type Send, streamed, timed, warmUp, warmUpRuns } from '../harness/driver.ts';
import { HttpCaller } from '../harness/http-caller.ts';
import { CounterLoad, checkTotals, counterKeys, keysOf } from '../harness/load.ts';
import { Mesh } from '../harness/mesh.ts';
import { freePorts, loopback, until } from '../harness/servers.ts';
import type { Figures, Scenario } from './scenario.ts';

const echoFile = fileURLToPath(new URL('../peers/hono-echo.js', import.meta.url));
const path = '/events/add';
const connections = 256;
const chunkCharacters = 65_536;

/** The counter through one node's gateway: single events beside one bare Hono server, and bulk beside `sendAll`. */
export const http: Scenario = {
  name: 'http',
  async run(servers, { keys, seconds }) {
    const figures: Figures = {};
    const measure = async (row: string, send: Send): Promise<Pace> => {
      await warmUp(send, warmUpRuns * seconds, 0);
      const pace = await timed(servers, () => send(seconds));
      Object.assign(figures, { [`${row}: events/s`]: pace.perSecond, [`${row}: CPU µs`]: pace.cpuMicros });
      return pace;
    };
    const singly = async (row: string, port: number, token: string, load: CounterLoad): Promise<Pace> => {
      const callers: HttpCaller[] = [];
      while (callers.length < connections)
        callers.push(await until('the HTTP port', () => HttpCaller.open(port, path, token)));
      const post = (caller: number): Promise<void> => callers[caller]!.post(`{"key":"${load.nextKey()}","n":1}`);
      const pace = await measure(row, manyAtOnce(connections, post));
      for (const caller of callers) caller.close();
      return pace;
    };
    const names = keysOf(Math.min(keys, counterKeys));

    const [echoPort, port] = (await freePorts(2)) as [number, number];
    const echoServer = servers.start(process.execPath, [echoFile, echoPort]);
    const echo = await singly('Hono echo', echoPort, 'none', new CounterLoad(names));
    await servers.stop(echoServer, 'SIGKILL');

    const mesh = await Mesh.found(servers, {
      flags: (index) => (index === 0 ? ['--http', `${loopback}:${port}`] : []),
    });
    const token = await mesh.command('token');
    const load = new CounterLoad(names);
    const next = (): Addition => ({ key: load.nextKey(), n: 1 });
    await mesh.client.sendAll(mesh.app.Add, names.map(next));
    const direct = await measure(
      'sendAll',
      streamed((all) => mesh.client.sendAll(mesh.app.Add, all), next),
    );
    const bulk = await measure(
      'bulk NDJSON',
      streamed((all) => postAll(port, token, all), next),
    );
    const single = await singly('single events', port, token, load);
    checkTotals(await mesh.totals(mesh.app.counter), load.expected());
    return {
      ...figures,
      'single against echo': single.perSecond / echo.perSecond,
      'bulk against sendAll': bulk.perSecond / direct.perSecond,
    };
  },
};

async function postAll(port: number, token: string, additions: Iterable<Addition>): Promise<void> {
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/x-ndjson' };
  const call = request({ host: loopback, port, path, method: 'POST', headers });
  const answer = new Promise((resolve) => call.once('response', (response) => resolve(json(response))));
  await pipeline(chunksOf(additions), call);
  const report = (await answer) as { rejected?: number };
  if (report.rejected !== 0) throw new Error(`the bulk body was refused: ${JSON.stringify(report)}`);
}

function* chunksOf(additions: Iterable<Addition>): Generator<string> {
  let chunk = '';
  for (const { key, n } of additions) {
    chunk += `{"key":"${key}","n":${n}}\n`;
    if (chunk.length < chunkCharacters) continue;
    yield chunk;
    chunk = '';
  }
  yield chunk;
}
