// Joins the gateway to its node. Loaded only for a node that serves HTTP.
import { SlotmeshError } from '../base/errors.ts';
import { parseJson } from '../connectors/files/json.ts';
import { readNdjson } from '../connectors/files/line-records.ts';
import { readLines } from '../connectors/files/lines.ts';
import { Unreadable } from '../connectors/files/records.ts';
import { type Shape, shapeOf } from '../connectors/files/schema.ts';
import { Gateway } from '../gateway/gateway.ts';
import { httpLimits } from '../gateway/limits.ts';
import { History } from '../topology/history.ts';
import { formatAddress, parseAddress } from '../wire/address.ts';
import { dashboardLink } from '../wire/pass.ts';
import { newToken } from '../wire/token.ts';
import type { HttpConfig } from './config.ts';
import { Metrics } from './health/metrics.ts';
import { Readiness } from './health/readiness.ts';
import type { Node } from './node.ts';

export interface HttpService {
  /** Such as `http://127.0.0.1:8080`. */
  readonly url: string;
  /** Opens the dashboard within the next ten minutes. */
  dashboardLink(): string;
  close(): Promise<void>;
}

/** Resolves once it listens. Call it before the node joins, so that it hears of every topology. */
export async function serveHttp(node: Node, options: HttpConfig): Promise<HttpService> {
  const { address, certificate } = options;
  const { host, config, credentials } = node;
  const { keys } = node.thread;
  const readiness = new Readiness(config.id, host);
  const history = new History();
  const metrics = new Metrics({
    id: config.id,
    host,
    isReady: () => gateway.whyNotReady() === undefined,
    streams: () => gateway.streams,
    pages: () => gateway.pages,
    secrets: () => keys.secrets.length,
  });
  const gateway: Gateway = new Gateway(
    {
      id: config.id,
      log: config.log,
      keys,
      readJson,
      clock: host.clock,
      isCutOff: () => !host.incarnation?.journal.hasLease,
      connect: (signal, clock) => node.connect({ signal }, clock),
      whyNotReady: () => readiness.whyNot(),
      event: (name) => host.app.routes.get(name)?.event,
      topology: () => host.topology!,
      history: () => history.entries,
      directory: () => host.directory?.outline() ?? Promise.reject(new SlotmeshError('NOT_READY', host.whyIdle)),
      metrics: () => metrics.scrape(),
      onAnswered: (route, status, durationMs) => metrics.onAnswered(route, status, durationMs),
      readNdjson: (chunks, jsonSchema) => readNdjson(readLines(chunks), 'the body', shapeOf(jsonSchema)),
    },
    { ...options, limits: httpLimits },
  );
  host.watchers.add((topology) => history.record(topology, Date.now()));
  const port = await gateway.listen();
  for (const path of Object.values(certificate ?? {})) credentials.follow(path, () => gateway.reloadCertificate());

  const bound = parseAddress(address, { anyPort: true }).host;
  const reachable = ['0.0.0.0', '::'].includes(bound) ? parseAddress(node.address).host : bound;
  const url = `${certificate ? 'https' : 'http'}://${formatAddress({ host: reachable, port })}`;
  return { url, dashboardLink: () => dashboardLink(url, newToken(keys.secrets[0]!)), close: () => gateway.close() };
}

/** Making a shape walks the whole schema, which is too much for each call. */
const shapes = new WeakMap<object, Shape>();
const noSchema = {};

function readJson(text: string, jsonSchema: object = noSchema): unknown {
  if (!shapes.has(jsonSchema)) shapes.set(jsonSchema, shapeOf(jsonSchema));
  const value = parseJson(text, shapes.get(jsonSchema));
  if (value instanceof Unreadable) throw new SlotmeshError('BAD_INPUT', value.said('the body'));
  return value;
}
