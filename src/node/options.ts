import { availableParallelism, hostname, totalmem } from 'node:os';
import { join as joinPath } from 'node:path';
import { type App, defineApp, isApp } from '../app/app.ts';
import { shown } from '../app/name.ts';
import { SlotmeshError } from '../base/errors.ts';
import { systemClock } from '../base/system.ts';
import type { Log } from '../base/world.ts';
import type { ServerOptions } from '../gateway/server.ts';
import { parseCapacity, resolveCapacity } from '../placement/capacity.ts';
import type { Settings } from '../topology/topology.ts';
import { formatAddress, parseAddress, parseAddressList } from '../wire/address.ts';
import { loadSecrets, secretFileOf } from '../wire/secret.ts';
import { type EtcdConfig, type EtcdOptions, etcdConfigOf } from './etcd-options.ts';
import { type LogLevel, logLevels, nodeLog } from './log.ts';

/** The flags of `slotmesh node`. The founding settings count only when the node founds a cluster, and must match if it joins one. */
export interface NodeOptions extends Partial<Settings>, EtcdOptions {
  readonly app?: App | undefined;
  /** By default the machine's name and the port. */
  readonly id?: string | undefined;
  /** `127.0.0.1:7400` by default. Port 0 takes any free one. */
  readonly listen?: string | undefined;
  /** The address at which others reach this node, where that is not `listen`. */
  readonly advertise?: string | undefined;
  /** The data folder. By default `.slotmesh/ID` in the working folder, or none with `durability: 'memory'`. */
  readonly data?: string | undefined;
  readonly join?: string | readonly string[] | undefined;
  /** Found a cluster once this many of the `join` nodes have met. */
  readonly expect?: number | undefined;
  /** `'auto'` by default. A node of capacity 0 holds no slots. */
  readonly capacity?: number | 'auto' | 'measure' | undefined;
  /** The node processes on this machine, which share its cores when the capacity is worked out. */
  readonly processes?: number | undefined;
  /**
   * How long a handler may keep the main thread, 20 s by default. Then the node ends its process or, if it is
   * embedded, falls silent, so that others take its slots over.
   */
  readonly stuckMs?: number | undefined;
  readonly zone?: string | undefined;
  /** Whether the keeper may swap hot slots for cold ones. True by default; one node with false turns it off for all. */
  readonly balance?: boolean | undefined;
  /** What `find` can look for. */
  readonly labels?: Readonly<Record<string, string>> | undefined;
  readonly services?: readonly string[] | undefined;
  /** By default from `SLOTMESH_SECRET`, `SLOTMESH_SECRET_FILE` or the user's config folder. All of a list are accepted. */
  readonly secret?: string | readonly string[] | undefined;
  /** One secret a line, the current one first. It is read again when it changes. */
  readonly secretFile?: string | undefined;
  /** Keeps windows open until `closeWindows`, as `slotmesh run` does. Give it to every node of the cluster, or none. */
  readonly holdWindows?: boolean | undefined;
  /** `HOST:PORT` for the HTTP gateway, metrics and the dashboard. None by default. */
  readonly http?: string | undefined;
  /** PEM files, which make that port speak HTTPS. They are read again when they change. */
  readonly httpCert?: string | undefined;
  readonly httpKey?: string | undefined;
  /** Takes the log lines instead of stderr. A pino logger fits. */
  readonly log?: Log | undefined;
  readonly logLevel?: LogLevel | undefined;
  /** Runs each event in an OpenTelemetry span, made by the SDK that this process has registered. */
  readonly tracing?: boolean | undefined;
}

export interface NodeConfig {
  readonly app: App;
  readonly holdWindows: boolean;
  readonly id: string;
  readonly listen: string;
  readonly advertise: string | undefined;
  readonly data: string | undefined;
  readonly join: readonly string[];
  readonly expect: number | undefined;
  readonly capacity: number;
  readonly stuckMs: number | undefined;
  readonly host: string;
  readonly zone: string;
  readonly balance: boolean;
  readonly labels: Readonly<Record<string, string>>;
  readonly services: readonly string[];
  readonly settings: Partial<Settings>;
  readonly secrets: readonly string[];
  readonly secretFile: string | undefined;
  readonly http: HttpConfig | undefined;
  readonly log: Log;
  readonly tracing: boolean;
  readonly etcd: EtcdConfig | undefined;
}

export type HttpConfig = Omit<ServerOptions, 'limits'>;

export const defaultAddress = '127.0.0.1:7400';

/** Any less, and a long garbage collection could end a healthy node. */
const stuckMinMs = 1000;

/** Checks the options and fills in the defaults, before anything is opened. */
export function configOf(options: NodeOptions, levelByDefault: LogLevel): NodeConfig {
  const {
    app = defineApp({ units: [] }),
    expect,
    stuckMs,
    zone = '',
    balance = true,
    labels = {},
    services = [],
    logLevel = levelByDefault,
  } = options;
  if (!isApp(app)) throw new SlotmeshError('BAD_APP', 'app must be what defineApp returns');
  const listen = parseAddress(options.listen ?? defaultAddress, { anyPort: true });
  const id = options.id ?? `${hostname()}-${listen.port || process.pid}`;
  demand(
    /^[\p{L}\p{N}][\p{L}\p{N}_.:@-]{0,63}$/u.test(id),
    `a node's id is 1 to 64 letters, digits and _.:@- signs, found ${shown(id)}`,
  );
  const advertise = options.advertise === undefined ? undefined : formatAddress(parseAddress(options.advertise));
  const isWildcard = ['0.0.0.0', '::'].includes(listen.host);
  const join = options.join?.length ? parseAddressList(options.join) : [];
  demand(
    expect === undefined || (Number.isInteger(expect) && expect >= 1),
    `expect must be a whole number of 1 or more, found ${shown(expect)}`,
  );
  demand(
    stuckMs === undefined || (Number.isFinite(stuckMs) && stuckMs >= stuckMinMs),
    `the limit for a stuck thread must be ${stuckMinMs} ms or more, found ${shown(stuckMs)}`,
  );
  demand(!expect || expect === 1 || join.length > 0, `expect ${expect} needs the nodes' addresses in join`);
  demand(
    logLevels.includes(logLevel),
    `the log level must be one of ${logLevels.join(', ')}, found ${shown(logLevel)}`,
  );
  demand(
    [zone, ...Object.values(labels), ...services].every((text) => typeof text === 'string'),
    'a zone, a label and a service are texts',
  );
  demand(typeof balance === 'boolean', `balance must be true or false, found ${shown(balance)}`);
  demand(
    isWildcard ? advertise !== undefined || listen.port > 0 : true,
    'listening on every address and any port needs advertise',
  );

  const { slots, copies, minCopies, lookupHops, durability } = options;
  const given = Object.entries({ slots, copies, minCopies, lookupHops, durability }).filter(
    ([, value]) => value !== undefined,
  );
  const machine = { cores: availableParallelism(), memoryBytes: totalmem(), processes: options.processes ?? 1 };
  return {
    holdWindows: options.holdWindows === true,
    ...{ app, id, join, expect, stuckMs, zone, balance, labels, services },
    listen: formatAddress(listen),
    advertise: advertise ?? (isWildcard ? formatAddress({ host: hostname(), port: listen.port }) : undefined),
    data: options.data ?? (durability === 'memory' ? undefined : joinPath('.slotmesh', id)),
    capacity: resolveCapacity(parseCapacity(options.capacity ?? 'auto'), machine, systemClock),
    host: hostname(),
    settings: Object.fromEntries(given),
    secrets: loadSecrets(options),
    secretFile: secretFileOf(options),
    http: httpOf(options),
    log: options.log ?? nodeLog(id, logLevel),
    etcd: etcdConfigOf(options),
    tracing: options.tracing === true,
  };
}

function httpOf({ http, httpCert: certFile, httpKey: keyFile }: NodeOptions): HttpConfig | undefined {
  demand(!certFile === !keyFile, 'HTTPS needs both --http-cert and --http-key');
  demand(!certFile || http !== undefined, 'a certificate is for the HTTP port; give --http HOST:PORT too');
  if (http === undefined) return undefined;
  const address = formatAddress(parseAddress(http, { anyPort: true }));
  return { address, certificate: certFile && keyFile ? { certFile, keyFile } : undefined };
}

function demand(holds: boolean, cause: string): void {
  if (!holds) throw new SlotmeshError('BAD_SETTING', cause);
}
