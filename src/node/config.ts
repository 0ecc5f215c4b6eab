import { availableParallelism, cpus, hostname } from 'node:os';
import { join as joinPath } from 'node:path';
import { type App, defineApp, isApp } from '../app/app.ts';
import { checkNumber, shown } from '../app/name.ts';
import { SlotmeshError } from '../base/errors.ts';
import { systemClock } from '../base/system.ts';
import type { Log } from '../base/world.ts';
import { isMemberId, memberIdRule } from '../directory/records.ts';
import type { GatewayOptions } from '../gateway/gateway.ts';
import { originOf } from '../gateway/origins.ts';
import { parseCapacity, resolveCapacity } from '../placement/capacity.ts';
import { givenSettings } from '../topology/settings.ts';
import type { Settings } from '../topology/topology.ts';
import { defaultAddress, formatAddress, parseAddress, parseAddressList } from '../wire/address.ts';
import { loadSecrets, secretFileOf } from '../wire/secret.ts';
import { defaultFolders, defaultId } from './default-id.ts';
import { type EtcdConfig, etcdConfigOf } from './etcd-options.ts';
import { hasMemoryLimit, memoryLimitBytes } from './health/memory.ts';
import { offersOf } from './labels.ts';
import { type LogLevel, logLevels, nodeLog } from './log.ts';
import type { NodeOptions } from './options.ts';
import { defaultStateMemoryMb } from './state-memory.ts';

/** A node's options, checked and with their defaults. */
export interface NodeConfig {
  readonly app: App;
  readonly acceptLoss: boolean;
  readonly holdWindows: boolean;
  readonly id: string;
  readonly listen: string;
  readonly advertise: string | undefined;
  readonly data: string | undefined;
  readonly join: readonly string[];
  readonly expect: number | undefined;
  readonly capacity: number;
  readonly stuckMs: number | undefined;
  readonly stateMemoryMb: number;
  readonly host: string;
  /** Of the whole machine, even if this process is kept to some of them. 0 where that cannot be told. */
  readonly cores: number;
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

export type HttpConfig = Omit<GatewayOptions, 'limits'>;

/** Any less, and a long garbage collection could end a healthy node. */
const stuckMinMs = 1000;
/** Any less, and every batch would wait for a spill. */
const stateMemoryMinMb = 16;

/** Checks the options and fills in the defaults, before anything is opened. */
export async function configOf(options: NodeOptions, levelByDefault: LogLevel): Promise<NodeConfig> {
  const {
    app = defineApp({ units: [] }),
    expect,
    stuckMs,
    stateMemoryMb,
    processes = 1,
    zone = '',
    balance = true,
    logLevel = levelByDefault,
  } = options;
  if (!isApp(app)) throw new SlotmeshError('BAD_APP', 'app must be what defineApp returns');
  const { labels, services } = offersOf(options);
  const listen = parseAddress(options.listen ?? defaultAddress, { anyPort: true });
  const id = options.id ?? (await defaultId(listen.port, options.data, options.durability !== 'memory'));
  demand(isMemberId(id), `a node's id is ${memberIdRule}, found ${shown(id)}`);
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
  demand(
    stateMemoryMb === undefined || (Number.isFinite(stateMemoryMb) && stateMemoryMb >= stateMemoryMinMb),
    `the memory for state must be ${stateMemoryMinMb} MB or more, found ${shown(stateMemoryMb)}`,
  );
  demand(
    Number.isInteger(processes) && processes >= 1,
    `processes must be a whole number of 1 or more, found ${shown(processes)}`,
  );
  demand(!expect || expect === 1 || join.length > 0, `expect ${expect} needs the nodes' addresses in join`);
  demand(
    logLevels.includes(logLevel),
    `the log level must be one of ${logLevels.join(', ')}, found ${shown(logLevel)}`,
  );
  demand(
    [zone, ...services].every((text) => typeof text === 'string'),
    'a zone and a service are texts',
  );
  demand(typeof balance === 'boolean', `balance must be true or false, found ${shown(balance)}`);
  demand(
    !isWildcard || advertise !== undefined || listen.port > 0,
    'listening on every address and any port needs advertise',
  );

  const machine = { cores: availableParallelism(), memoryBytes: memoryLimitBytes(), processes };
  return {
    acceptLoss: options.acceptLoss === true,
    holdWindows: options.holdWindows === true,
    app,
    id,
    join,
    expect,
    stuckMs,
    stateMemoryMb: stateMemoryMb ?? defaultStateMemoryMb(machine, hasMemoryLimit()),
    zone,
    balance,
    labels,
    services,
    listen: formatAddress(listen),
    advertise: advertise ?? (isWildcard ? formatAddress({ host: hostname(), port: listen.port }) : undefined),
    data: options.data ?? (options.durability === 'memory' ? undefined : joinPath(defaultFolders, id)),
    capacity: resolveCapacity(parseCapacity(options.capacity ?? 'auto'), machine, systemClock),
    host: hostname(),
    cores: cpus().length,
    settings: givenSettings(options),
    secrets: loadSecrets(options),
    secretFile: secretFileOf(options),
    http: httpOf(options),
    log: options.log ?? nodeLog(id, logLevel),
    etcd: etcdConfigOf(options),
    tracing: options.tracing === true,
  };
}

function httpOf(options: NodeOptions): HttpConfig | undefined {
  const { http, httpCert: certFile, httpKey: keyFile, httpOrigin = [], subjectRate } = options;
  const origins = [httpOrigin].flat().map(originOf);
  demand(!certFile === !keyFile, 'HTTPS needs both --http-cert and --http-key');
  demand(!certFile || http !== undefined, 'a certificate is for the HTTP port; give --http HOST:PORT too');
  demand(origins.length === 0 || http !== undefined, 'pages connect to the HTTP port; give --http HOST:PORT too');
  checkNumber("a subject's rate", subjectRate, 1, 'BAD_SETTING');
  if (http === undefined) return undefined;
  const address = formatAddress(parseAddress(http, { anyPort: true }));
  return { address, certificate: certFile && keyFile ? { certFile, keyFile } : undefined, origins, subjectRate };
}

function demand(holds: boolean, cause: string): void {
  if (!holds) throw new SlotmeshError('BAD_SETTING', cause);
}
