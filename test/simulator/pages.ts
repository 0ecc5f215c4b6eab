// Gateways on the simulated machines, and WebSockets to them over the simulated network.
import { SlotmeshError } from '../../src/base/errors.ts';
import { type Channel, type Link, type Network, silentLog } from '../../src/base/world.ts';
import { Client } from '../../src/client/client.ts';
import { FanOut } from '../../src/gateway/fan-out/fan-out.ts';
import type { PageSocket } from '../../src/gateway/pages/outlet.ts';
import { Pages } from '../../src/gateway/pages/pages.ts';
import type { Grants } from '../../src/gateway/pages/parts.ts';
import { type SubjectLimits, Subjects, subjectLimits } from '../../src/gateway/subjects.ts';
import { WebClient } from '../../src/web/client.ts';
import type { WebConnectOptions } from '../../src/web/index.ts';
import type { WebSocketLike } from '../../src/web/world.ts';
import type { Grant } from '../../src/wire/grant.ts';
import { localLink } from '../../src/wire/local-link.ts';
import { SimulatedClock } from './clock.ts';
import type { SimulatedCluster } from './cluster.ts';
import type { Machine } from './machine.ts';
import type { Endpoint } from './network.ts';

const httpPort = 'http' as Channel;
const [ping, pong] = ['ping', 'pong'];
/** Tiny, so that streams have to wait. */
const drainBytes = 600;

/** A token is its grant as JSON, since checking a signature would wait for a real thread. */
const plainGrants: Grants = {
  verifyGrant(token, wallMs) {
    const grant: Grant = JSON.parse(decodeURIComponent(token));
    const refusal = this.refusalOf(grant, wallMs);
    if (refusal) throw refusal;
    return grant;
  },
  refusalOf: ({ untilMs }, wallMs) =>
    untilMs <= wallMs ? new SlotmeshError('UNAUTHORIZED', 'the grant has expired') : undefined,
};

export interface SimulatedPage {
  readonly web: WebClient;
  readonly clock: SimulatedClock;
  readonly endpoint: Endpoint;
}

export class SimulatedGateways {
  readonly #cluster: SimulatedCluster;
  readonly #limits: SubjectLimits;
  #pages = 0;

  constructor(cluster: SimulatedCluster, limits: Partial<SubjectLimits> = {}) {
    this.#cluster = cluster;
    this.#limits = { ...subjectLimits, ...limits };
    cluster.onStart = (machine) => this.#serve(machine);
    for (const machine of cluster.running) this.#serve(machine);
  }

  token(subject: string, rules: Partial<Grant>, lifeMs = 3_600_000): string {
    const untilMs = new SimulatedClock(this.#cluster.scheduler).wall() + lifeMs;
    return encodeURIComponent(JSON.stringify({ subject, untilMs, send: [], read: [], subscribe: [], ...rules }));
  }

  async open(
    options: WebConnectOptions,
    machines: readonly Machine[] = this.#cluster.machines,
  ): Promise<SimulatedPage> {
    const { scheduler, network, random, clientAddresses } = this.#cluster;
    const [address, clock] = [`page${++this.#pages}`, new SimulatedClock(scheduler)];
    const endpoint = network.attach(address, clock);
    clientAddresses.push(address);
    const world = { clock, random, dial: (url: string) => browserSocket(endpoint.dial(url, httpPort), clock) };
    const urls = machines.map((machine) => machine.address);
    return { web: await WebClient.open(world, urls, options), clock, endpoint };
  }

  #serve({ address, host, clock, endpoint }: Machine): void {
    const { random } = this.#cluster;
    const network: Network = {
      dial: (to, channel) => (to === address ? localLink(clock, (it) => host.accept(it)) : endpoint.dial(to, channel)),
    };
    const connect = (): Promise<Client> =>
      Client.open({ clock: host.clock, random, network, log: silentLog }, [address]).catch(connect);
    void Promise.all([connect(), connect()]).then(([client, leaseClient]) => {
      const pages = new Pages({
        clock: host.clock,
        random,
        client,
        leaseClient,
        log: { ...silentLog, error: (fields, message) => clock.soon(() => fail(message, fields)) },
        countMax: 1000,
        grants: plainGrants,
        subjects: new Subjects(clock, this.#limits),
        fanOut: new FanOut(client, clock),
        isCutOff: () => !host.incarnation?.journal.hasLease,
      });
      endpoint.listen(httpPort, (link) => accept(pages, link, clock));
    });
  }
}

function fail(message: string, fields: object): never {
  throw new Error(`${message} ${JSON.stringify(fields)}`);
}

function accept(pages: Pages, link: Link, clock: SimulatedClock): void {
  let isWatched = false;
  const watchDrain = (): void => {
    isWatched = socket.needsDrain;
    if (isWatched) clock.after(5, watchDrain);
    else page?.onDrain();
  };
  let isClosed = false;
  const socket: PageSocket = {
    get backlogBytes() {
      return link.backlogBytes;
    },
    get needsDrain() {
      return !isClosed && link.backlogBytes > drainBytes;
    },
    send(message) {
      link.send(Buffer.from(message));
      if (!isWatched && socket.needsDrain) watchDrain();
    },
    ping: () => link.send(Buffer.from(ping)),
    pause: () => link.pause(),
    resume: () => link.resume(),
    close: () => link.close(),
    destroy: () => link.close(),
  };
  const page = pages.accept(socket);
  link.onFrame = (frame) => (String(frame) === pong ? page?.onHeard() : page?.onMessage(String(frame)));
  link.onClose = () => {
    isClosed = true;
    page?.onClose();
  };
}

function browserSocket(link: Link, clock: SimulatedClock): WebSocketLike {
  const listeners = new Map<string, (event: unknown) => void>();
  clock.soon(() => listeners.get('open')!({}));
  link.onFrame = (frame) =>
    String(frame) === ping ? link.send(Buffer.from(pong)) : listeners.get('message')!({ data: String(frame) });
  link.onClose = () => listeners.get('close')!({});
  return {
    addEventListener: (type, listener) => void listeners.set(type, listener),
    send: (message) => link.send(Buffer.from(message)),
    close: () => link.close(),
  };
}
