import type { Server } from 'node:http';
import { Server as SecureServer } from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import { getRequestListener, type HttpBindings } from '@hono/node-server';
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import { Hono } from 'hono';
import { messageOf, SlotmeshError } from '../base/errors.ts';
import type { Cancel } from '../base/world.ts';
import type { Client } from '../client/client.ts';
import { Access } from './access.ts';
import type { Backing } from './backing.ts';
import { discard } from './body.ts';
import { answerFailure, type Bindings, bodyOf, type Exchange, HttpError, type Visit } from './exchange.ts';
import { guardedRoutes, openRoutes } from './routes.ts';
import { openServer, type ServerOptions, withCertificate } from './server.ts';
import { TopicStreams } from './topics.ts';

/** A stopping node goes on taking calls until none has come for this long, which gives callers time to see `/readyz`. */
const lullMs = 500;
const lingerMaxMs = 2000;
/** For lingering and the calls in flight together. Leaves time for the hand-over before a runtime's SIGKILL at 10 s. */
const drainMaxMs = 5000;
const pollMs = 10;

type App = Hono<{ Bindings: Bindings }>;

/** A node's HTTP server. It calls the cluster through the node's own client, so any node answers for any key. */
export class Gateway {
  readonly #backing: Backing;
  readonly #options: ServerOptions;
  readonly #access: Access;
  readonly #streams: TopicStreams;
  readonly #unwatchKeys: Cancel;
  readonly #closing = new AbortController();
  #server: Server | undefined;
  #connecting: Promise<void> | undefined;
  #client: Client | undefined;
  #lastCallMs = Number.NEGATIVE_INFINITY;
  #inFlight = 0;
  #isStopping = false;

  constructor(backing: Backing, options: ServerOptions) {
    this.#backing = backing;
    this.#options = options;
    this.#access = new Access(backing.keys);
    this.#streams = new TopicStreams(options.limits);
    this.#unwatchKeys = backing.keys.watch(() => this.#streams.review());
  }

  get streams(): number {
    return this.#streams.count;
  }

  whyNotReady(): string | undefined {
    const own = this.#client ? undefined : 'it is connecting to the cluster';
    const reason = this.#isStopping ? 'it is stopping' : (this.#backing.whyNotReady() ?? own);
    return reason && `node ${this.#backing.id} is not ready: ${reason}`;
  }

  /** Resolves with the port that was bound. The node need not have joined. */
  async listen(): Promise<number> {
    const app = this.#app();
    const isStopping = (): boolean => this.#isStopping;
    const serve = (request: Request, env: unknown): Response | Promise<Response> => {
      const { incoming, outgoing } = env as HttpBindings;
      return app.fetch(request, { incoming, outgoing, isStopping });
    };
    const listener = getRequestListener(serve, {
      overrideGlobalObjects: false,
      autoCleanupIncoming: false,
      errorHandler: () =>
        Response.json(bodyOf(new SlotmeshError('BAD_INPUT', 'the URL or Host is malformed')), { status: 400 }),
    });
    const { server, port } = await openServer(this.#options, listener);
    this.#server = server;
    this.#connecting = this.#connect();
    return port;
  }

  /** New connections get the certificate that is in the files now. */
  reloadCertificate(): void {
    const [server, { certificate }] = [this.#server, this.#options];
    if (certificate && server instanceof SecureServer)
      withCertificate(certificate, (pem) => server.setSecureContext(pem));
  }

  /** Reports not ready, lets callers move away, and finishes the calls in flight. */
  async close(): Promise<void> {
    const startMs = performance.now();
    const waitWhile = async (holds: () => boolean, untilMs: number): Promise<void> => {
      while (holds() && performance.now() < untilMs) await sleep(pollMs);
    };
    this.#isStopping = true;
    this.#streams.close();
    await waitWhile(() => performance.now() - this.#lastCallMs < lullMs, startMs + lingerMaxMs);
    this.#server?.close();
    await waitWhile(() => this.#inFlight > 0, startMs + drainMaxMs);
    this.#closing.abort();
    await this.#connecting;
    await this.#client?.close({ timeoutMs: 0 });
    // The calls that have just failed, and answers that are still being written.
    let connections = this.#server ? 1 : 0;
    await waitWhile(() => {
      this.#server?.closeIdleConnections();
      this.#server?.getConnections((_, count) => {
        connections = count;
      });
      return connections > 0;
    }, performance.now() + lullMs);
    this.#server?.closeAllConnections();
    this.#unwatchKeys();
    this.#access.close();
  }

  async #connect(): Promise<void> {
    const { signal } = this.#closing;
    while (!this.#client && !signal.aborted) {
      // A node can lose its place again before its client is through.
      this.#client = await this.#backing.connect(signal).catch(() => sleep(pollMs, undefined));
    }
  }

  #app(): App {
    // The path as it was sent: a URL parser would take a key such as `a/../b` apart.
    const app: App = new Hono({ getPath: (_, options) => options!.env!.incoming.url!.split('?', 1)[0]! });
    const parts = {
      backing: this.#backing,
      limits: this.#options.limits,
      access: this.#access,
      streams: this.#streams,
      whyNotReady: () => this.whyNotReady(),
    };
    // Each route is wrapped by itself, so that none can be reached around a middleware's pattern.
    for (const [path, serve] of Object.entries(openRoutes(parts))) {
      app.get(path, (exchange) => this.#answer(exchange, path, () => serve(exchange)));
    }
    for (const { method, path, serve } of guardedRoutes(parts)) {
      const label = path.replace('{.+}', '');
      app.on(method, path, (exchange) => this.#answer(exchange, label, () => this.#serveGuarded(exchange, serve)));
    }
    app.notFound((exchange) =>
      this.#answer(exchange, 'unknown', () => this.#serveGuarded(exchange, () => lost(app, exchange))),
    );
    return app;
  }

  async #answer(exchange: Exchange, route: string, serve: () => unknown): Promise<Response> {
    const { incoming, outgoing } = exchange.env;
    const startMs = performance.now();
    this.#inFlight++;
    try {
      await serve();
    } catch (error) {
      if (outgoing.headersSent) outgoing.destroy();
      else answerFailure(exchange, error instanceof SlotmeshError ? error : this.#internal(route, error));
    }
    this.#inFlight--;
    if (!incoming.readableEnded) discard(incoming, this.#options.limits);
    this.#backing.onAnswered(route, outgoing.statusCode, performance.now() - startMs);
    return RESPONSE_ALREADY_SENT;
  }

  async #serveGuarded(exchange: Exchange, serve: (exchange: Exchange, visit: Visit) => unknown): Promise<unknown> {
    const refusal = this.#access.refusal(exchange);
    if (refusal) throw refusal;
    const client = this.#client;
    if (client) {
      this.#lastCallMs = performance.now();
      return serve(exchange, { client, isAllowed: () => !this.#access.refusal(exchange) });
    }
    // Until the node has joined it cannot know whether the token is revoked, so the check is made again.
    await Promise.race([this.#connecting, sleep(this.#options.limits.joinMs, undefined, { ref: false })]);
    if (!this.#client) throw new SlotmeshError('NOT_READY', this.whyNotReady()!);
    return this.#serveGuarded(exchange, serve);
  }

  #internal(route: string, error: unknown): SlotmeshError {
    this.#backing.log.error(
      { route, stack: (error as Error | undefined)?.stack },
      `a call failed: ${messageOf(error)}`,
    );
    return new HttpError(500, 'REFUSED', "the gateway failed; the node's log has the cause", 'unknown');
  }
}

/** Tells a wrong method from a wrong path. */
function lost(app: App, { req, env }: Exchange): never {
  const allowed = ['GET', 'POST'].find((method) => app.router.match(method, req.path)[0].length > 0);
  if (!allowed) throw new SlotmeshError('NOT_FOUND', 'there is no such path; /openapi.json lists them');
  env.outgoing.setHeader('allow', allowed);
  throw new HttpError(405, 'BAD_INPUT', `this path takes ${allowed}, not ${req.method}`);
}
