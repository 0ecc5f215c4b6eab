import { once } from 'node:events';
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { serve } from '@hono/node-server';
import { build } from 'esbuild';
import { Hono } from 'hono';
import { inProject } from '../cli/rig.ts';
import { Cluster } from '../cluster/harness/cluster.ts';
import { loopback } from '../cluster/harness/ports.ts';
import { until } from '../cluster/harness/until.ts';
import { startProxy } from './proxy.ts';

/** Three nodes, of which `c` names no origin, and a site that gives visitors their page, grants and proxies. */
export class Stage {
  readonly cluster = new Cluster();
  /** A user's project, which has the built package and `main.js`. */
  readonly project = join(this.cluster.folder, 'project');
  readonly urls: Record<string, string> = {};
  /** All that were given out. */
  readonly tokens: string[] = [];
  site = '';

  async start(): Promise<void> {
    const { cluster, urls } = this;
    const server = serve({
      fetch: this.#routes(await this.#compile()).fetch,
      hostname: loopback,
      port: 0,
      overrideGlobalObjects: false,
    });
    cluster.onClose(() => server.close().closeAllConnections());
    await once(server, 'listening');
    this.site = `http://${loopback}:${server.address().port}`;

    const own = {};
    for (const id of ['a', 'b', 'c']) {
      const http = `${loopback}:${await cluster.freePort()}`;
      const origins = id === 'c' ? [] : ['--http-origin', this.site, '--http-origin', 'https://other.example'];
      urls[id] = `http://${http}`;
      own[id] = {
        flags: ['--slots', 16, '--durability', 'memory', '--log-level', 'debug', '--http', http, ...origins],
      };
    }
    await cluster.found(Object.keys(own), { app: inProject('test/runtimes/app.ts') }, own);
    for (const url of Object.values(urls))
      await until(`${url} to be ready`, async () => (await fetch(`${url}/readyz`)).ok);
  }

  async grant({ subject, keyPrefix, expiresInMs = 600_000 }): Promise<string> {
    const send = ['say', 'seat', 'describe', 'fail', 'slow'].map((event) => ({ event, keyPrefix }));
    const [read, subscribe] = [[{ unit: 'room', keyPrefix }], [{ topic: 'lines', keyPrefix }]];
    const token = await this.cluster.client.grant({ subject, expiresInMs, send, read, subscribe });
    this.tokens.push(token);
    return token;
  }

  /** Resolves with the page's script. The other runtimes find `slotmesh/web` and load its files by themselves. */
  async #compile(): Promise<string> {
    const { project } = this;
    const common = {
      entryPoints: [inProject('test/runtimes/visitor.ts')],
      bundle: true,
      format: 'esm',
      tsconfigRaw: {},
    };
    mkdirSync(join(project, 'node_modules'), { recursive: true });
    symlinkSync(inProject(''), join(project, 'node_modules/slotmesh'));
    writeFileSync(join(project, 'package.json'), '{ "type": "module", "dependencies": { "slotmesh": "*" } }');
    writeFileSync(
      join(project, 'main.js'),
      "import { visit } from './visitor.js'; console.log(JSON.stringify(await visit(...process.argv.slice(2))));",
    );
    await build({ ...common, external: ['slotmesh/web'], outdir: project });
    return (await build({ ...common, globalName: 'visitor', format: 'iife', write: false })).outputFiles[0].text;
  }

  #routes(script: string): Hono {
    const { cluster, urls } = this;
    const proxies = new Map();
    const actions = {
      grant: (options) => this.grant(options),
      revoke: (subject) => cluster.client.admin.revokeSubject(subject),
      block: ({ url, isBlocked }) => proxies.get(url).setBlocked(isBlocked),
      async proxy(plan) {
        const proxy = await startProxy(urls.a, plan);
        proxies.set(proxy.url, proxy);
        cluster.onClose(proxy.close);
        return proxy.url;
      },
    };
    return new Hono()
      .get('/', (c) => c.html('<!doctype html><meta charset="utf-8"><script src="visitor.js"></script>'))
      .get('/visitor.js', (c) => c.body(script, 200, { 'Content-Type': 'text/javascript' }))
      .get('/nodes', (c) => c.json({ nodes: [urls.a, urls.b], nodeWithoutOrigin: urls.c }))
      .post('/:action', async (c) => c.json((await actions[c.req.param('action')](await c.req.json())) ?? null));
  }
}
