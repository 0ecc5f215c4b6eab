import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import { Server as SecureServer } from 'node:https';
import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, SlotmeshError } from '../base/errors.ts';
import { systemClock, systemRandom } from '../base/system.ts';
import type { Cancel, Clock } from '../base/world.ts';
import type { Client } from '../client/client.ts';
import { closedToScopes } from '../wire/scopes.ts';
import { Access, type Caller } from './access.ts';
import type { Backing } from './backing.ts';
import { discard } from './body.ts';
import { Catalog } from './catalog.ts';
import { answerFailure, type Exchange, HttpError } from './exchange.ts';
import { FanOut } from './fan-out/fan-out.ts';
import { serveGrantCall } from './grant-calls.ts';
import { originRefusalOf, shareWithOrigin } from './origins.ts';
import { Pages } from './pages/pages.ts';
import { PageSockets } from './pages/sockets.ts';
import type { Route } from './route.ts';
import { Router } from './router.ts';
import { guardedRoutes, openRoutes } from './routes.ts';
import { openServer, type ServerOptions, withCertificate } from './server.ts';
import { Subjects, subjectLimits } from './subjects.ts';
import { askBack, TopicStreams, topicsPath } from './topics.ts';

/** A stopping node goes on taking calls until none has come for this long, which gives callers time to see `/readyz`. */
const lullMs = 500;
const lingerMaxMs = 2000;
/** For lingering and the calls in flight together. Leaves time for the hand-over before a runtime's SIGKILL at 10 s. */
const drainMaxMs = 5000;
const pollMs = 10;

/** A name or an address, and perhaps a port. It may be empty, or in HTTP/1.0 absent, as in a load balancer's check. */
const hostShape = /^[\w.~%:[\]-]*$/;
/** A proxy may send a whole URL in place of a path. */
const origin = /^https?:\/\/[^/?]*\/?/i;

type Guarded = Omit<Route, 'method' | 'path'>;

export interface GatewayOptions extends ServerOptions {
  /** Those whose pages may connect. */
  readonly origins: readonly string[];
  readonly subjectRate?: number | undefined;
}

/** A node's HTTP server. It calls the cluster through the node's own client, so any node answers for any key. */
export class Gateway {
  readonly #backing: Backing;
  readonly #options: GatewayOptions;
  readonly #subjects: Subjects;
  readonly #access: Access;
  readonly #catalog: Catalog;
  readonly #streams: TopicStreams;
  readonly #unwatchKeys: Cancel;
  readonly #closing = new AbortController();
  #server: Server | undefined;
  #connecting: Promise<void> | undefined;
  #client: Client | undefined;
  /** There once `#client` is. */
  #fanOut: FanOut | undefined;
  #pages: Pages | undefined;
  /** Pages have clients of their own, or they would wait behind bulk bodies. */
  #clients: readonly Client[] = [];
  #lastCallMs = Number.NEGATIVE_INFINITY;
  #inFlight = 0;
  #isStopping = false;
  readonly #tellIfStopping = (): boolean => this.#isStopping;

  constructor(backing: Backing, options: GatewayOptions) {
    this.#backing = backing;
    this.#options = options;
    this.#access = new Access(backing.keys);
    this.#streams = new TopicStreams(options.limits, backing.keys);
    this.#catalog = new Catalog(backing);
    this.#subjects = new Subjects(backing.clock, { ...subjectLimits, rate: options.subjectRate ?? subjectLimits.rate });
    this.#unwatchKeys = backing.keys.watch(() => {
      this.#streams.review();
      this.#pages?.review();
    });
  }

  get pages(): number {
    return this.#pages?.count ?? 0;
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
    const router = this.#router();
    const listener = (incoming: IncomingMessage, outgoing: ServerResponse): void =>
      void this.#answer(router, incoming, outgoing);
    const { server, port } = await openServer(this.#options, listener);
    const sockets = new PageSockets(this.#options.origins);
    server.on('upgrade', (incoming, socket, head) => sockets.upgrade(incoming, socket as Socket, head, this.#pages));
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
    this.#pages?.close();
    await waitWhile(() => performance.now() - this.#lastCallMs < lullMs, startMs + lingerMaxMs);
    this.#server?.close();
    await waitWhile(() => this.#inFlight > 0, startMs + drainMaxMs);
    this.#closing.abort();
    await this.#connecting;
    this.#fanOut?.close();
    await Promise.all(this.#clients.map((client) => client.close({ timeoutMs: 0 })));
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
    const { clock, log, keys: grants, isCutOff } = this.#backing;
    // A client fails its calls when its wall clock jumps, lest they be applied twice. Pages' sessions see to that.
    const clients = await Promise.all([this.#newClient(), this.#newClient(clock), this.#newClient(clock)]);
    const [client, callClient, leaseClient] = clients;
    this.#clients = clients.filter((it) => it !== undefined);
    if (!client || !callClient || !leaseClient || this.#isStopping) return;
    const [fanOut, subjects, countMax] = [new FanOut(client, systemClock), this.#subjects, this.#options.limits.pages];
    const parts = { clock, log, grants, isCutOff, fanOut, subjects, countMax, random: systemRandom };
    this.#pages = new Pages({ ...parts, client: callClient, leaseClient });
    [this.#client, this.#fanOut] = [client, fanOut];
  }

  async #newClient(clock?: Clock): Promise<Client | undefined> {
    const { signal } = this.#closing;
    let client: Client | undefined;
    // A node can lose its place again before its client is through.
    while (!client && !signal.aborted)
      client = await this.#backing.connect(signal, clock).catch(() => sleep(pollMs, undefined));
    return client;
  }

  #router(): Router {
    const router = new Router();
    const parts = {
      backing: this.#backing,
      limits: this.#options.limits,
      access: this.#access,
      catalog: this.#catalog,
      streams: this.#streams,
      whyNotReady: () => this.whyNotReady(),
    };
    for (const { method, path, serve } of openRoutes(parts)) router.add(method, path, serve);
    for (const route of guardedRoutes(parts)) {
      router.add(route.method, route.path, (exchange) => this.#serveGuarded(exchange, route));
    }
    return router;
  }

  async #answer(router: Router, incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
    const startMs = performance.now();
    if (!incoming.url!.startsWith('/')) incoming.url = incoming.url!.replace(origin, '/');
    const url = incoming.url!;
    const path = url.includes('?') ? url.slice(0, url.indexOf('?')) : url;
    const match = router.match(incoming.method!, path);
    const route = match?.target.label ?? 'unknown';
    const exchange = { incoming, outgoing, path, params: match?.params ?? {}, isStopping: this.#tellIfStopping };
    this.#inFlight++;
    try {
      if (!hostShape.test(incoming.headers.host ?? '')) throw new SlotmeshError('BAD_INPUT', 'the Host is malformed');
      if (!shareWithOrigin(exchange, this.#options.origins)) {
        await (match
          ? match.target.serve(exchange)
          : this.#serveGuarded(exchange, { serve: () => lost(router, exchange) }));
      }
    } catch (error) {
      if (outgoing.headersSent) outgoing.destroy();
      else {
        const failure = error instanceof SlotmeshError ? error : this.#internal(route, error);
        if (route !== topicsPath || !askBack(exchange, failure)) answerFailure(exchange, failure);
      }
    }
    this.#inFlight--;
    if (!incoming.readableEnded) discard(incoming, this.#options.limits);
    this.#backing.onAnswered(route, outgoing.statusCode, performance.now() - startMs);
  }

  #serveGuarded(exchange: Exchange, route: Guarded): unknown {
    if (!this.#client) return this.#serveOnceJoined(exchange, route);
    const caller = this.#access.admit(exchange);
    if (caller instanceof Promise) return caller.then((admitted) => this.#serve(exchange, route, admitted));
    return this.#serve(exchange, route, caller);
  }

  async #serveOnceJoined(exchange: Exchange, route: Guarded): Promise<unknown> {
    // A stranger is not kept waiting. Until the node has joined it cannot know what is revoked, so it checks again.
    await Promise.resolve(this.#access.admit(exchange)).catch((error: SlotmeshError) => {
      if (error.code !== 'NOT_READY') throw error;
    });
    await Promise.race([this.#connecting, sleep(this.#options.limits.joinMs, undefined, { ref: false })]);
    if (!this.#client) throw new SlotmeshError('NOT_READY', this.whyNotReady()!);
    return this.#serveGuarded(exchange, route);
  }

  #serve(exchange: Exchange, route: Guarded, caller: Caller): unknown {
    const { grant, scopes } = caller;
    const refusal = (): SlotmeshError | undefined => this.#access.refusalOf(exchange, caller);
    const visit = { client: this.#client!, fanOut: this.#fanOut!, caller, refusal };
    this.#lastCallMs = performance.now();
    if (grant) {
      const foreign = originRefusalOf(exchange.incoming, this.#options.origins);
      if (foreign) throw foreign;
      const own = { client: this.#pages!.client, grant, allowance: this.#subjects.of(grant.subject) };
      return serveGrantCall(exchange, { ...visit, ...own }, route.serveGrant);
    }
    if (!scopes) return route.serve(exchange, visit);
    if (!route.scope) throw closedToScopes('this call');
    const needed = route.scope(exchange);
    if (!needed) return route.serve(exchange, visit);
    return this.#catalog.requireScope(visit.client, scopes, ...needed).then(() => route.serve(exchange, visit));
  }

  #internal(route: string, error: unknown): SlotmeshError {
    this.#backing.log.error(
      { route, stack: (error as Error | undefined)?.stack },
      `a call failed: ${messageOf(error)}`,
    );
    return new SlotmeshError('INTERNAL', "the gateway failed; the node's log has the cause");
  }
}

/** Tells a wrong method from a wrong path. */
function lost(router: Router, { incoming, outgoing, path }: Exchange): never {
  const allowed = ['GET', 'POST'].find((method) => router.match(method, path));
  if (!allowed) throw new SlotmeshError('NOT_FOUND', 'there is no such path; /openapi.json lists them');
  outgoing.setHeader('allow', allowed);
  throw new HttpError(405, 'BAD_INPUT', `this path takes ${allowed}, not ${incoming.method}`);
}
