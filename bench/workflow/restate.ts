import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { Agent, request } from 'node:http';
import { json } from 'node:stream/consumers';
import { pathOf } from '../harness/built.ts';
import { freePorts, knock, loopback, type Servers, until } from '../harness/servers.ts';
import { requireLoopbackAlone } from './namespace.ts';
import type { Receipt, Shop } from './orders.ts';

const folder = pathOf('bench/workflow/restate');
/** Run without the package's launcher, so that its CPU is counted. */
const serverPackage = `${folder}/node_modules/@restatedev/restate-server-${process.platform}-${process.arch}`;
/** Its defaults. The namespace has no other listeners. */
const [ingressPort, adminPort] = [8080, 9070];

/** Without install scripts, one of which reports each install to its makers. */
export function installRestate(): void {
  if (existsSync(serverPackage)) return;
  console.error('installing Restate, about 250 MB');
  execFileSync('npm', ['ci', '--ignore-scripts', '--no-audit', '--no-fund'], { cwd: folder, stdio: ['ignore', 2, 2] });
}

/** One server, which is its default, and one process for the handlers. */
export async function restate(servers: Servers): Promise<Shop> {
  requireLoopbackAlone();
  const [servicePort] = await freePorts(1);
  // The SDK would log two lines for each invocation.
  servers.start(process.execPath, [`${folder}/service.mjs`, servicePort!], { RESTATE_LOGGING: 'WARN' });
  servers.start(`${serverPackage}/bin/restate-server`, ['--bind-ip', loopback, '--advertised-host', loopback], {
    RESTATE_DISABLE_TELEMETRY: 'true',
    DO_NOT_TRACK: '1',
  });
  await until('the handlers to listen', () => knock(servicePort!));
  await until('the deployment', () => post(adminPort, '/deployments', { uri: `http://${loopback}:${servicePort}` }));

  const totals = async (): Promise<[string, number][]> => {
    const query = 'select service_key, value_utf8 from state';
    const { rows } = await post<{ rows: { service_key: string; value_utf8: string }[] }>(adminPort, '/query', {
      query,
    });
    return rows.map((row) => [row.service_key, Number(row.value_utf8)]);
  };
  await until('every partition to serve', totals);
  return {
    software: `Restate ${JSON.parse(readFileSync(`${serverPackage}/package.json`, 'utf8')).version}, 1 node, one disk`,
    place: (order) => post<Receipt>(ingressPort, `/checkout/${order.id}/run`, order),
    totals,
  };
}

const agent = new Agent({ keepAlive: true, maxFreeSockets: Number.POSITIVE_INFINITY });

/** Restate's own client uses `fetch`, which would take more of the CPU that it shares with the server. */
function post<Answer>(port: number, path: string, body: unknown): Promise<Answer> {
  const headers = { 'content-type': 'application/json', accept: 'application/json' };
  return new Promise((resolve, reject) => {
    request({ host: loopback, port, path, method: 'POST', headers, agent }, (response) => {
      json(response).then((answer) => {
        if (response.statusCode! < 300) resolve(answer as Answer);
        else reject(new Error(`${path} answered ${response.statusCode}: ${JSON.stringify(answer)}`));
      }, reject);
    })
      .on('error', reject)
      .end(JSON.stringify(body));
  });
}
