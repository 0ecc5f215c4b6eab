// What a token's link may ask of a node. A call that is not named here is closed to a token with scopes.
import type { App } from '../app/app.ts';
import { SlotmeshError } from '../base/errors.ts';
import { claimedId } from '../base/ids.ts';
import { Reader } from '../base/reader.ts';
import type { Scopes } from '../base/world.ts';
import type { Located } from '../directory/directory.ts';
import type { ResourceRecord } from '../directory/records.ts';
import type { Engine } from '../engine/engine.ts';
import type { AppOutline, NodeCalls, StateName } from '../wire/calls.ts';
import type { ArgsOf, Connection, Methods } from '../wire/connection.ts';
import type { FeedCalls } from '../wire/event-time.ts';
import { readEventsHead } from '../wire/events-frame.ts';
import { Kind } from '../wire/kinds.ts';
import { closedToScopes, isInScope, outlineWithin, requireScope } from '../wire/scopes.ts';
import { type Progress, sourcesUnit } from '../wire/source-batch.ts';

type Method = Methods[string];
type Guard = (method: Method) => Method;

/** Serves a token's link with the calls that are open to anyone, for one client and within any scopes. */
export function serveToken(
  connection: Connection<unknown>,
  open: Methods,
  engine: Pick<Engine, 'app' | 'receive'>,
): void {
  const scopes = connection.link.bearer?.scopes;
  const methods = scopes ? withinScopes(open, scopes, () => engine.app) : open;
  let own: string | undefined;
  const requireOwn = (client: unknown): void => {
    if (own === undefined || client !== own) throw new SlotmeshError('FORBIDDEN', "that is another client's id");
  };
  const forOwnClient = checking((args: { client?: unknown } | null) => {
    if (args?.client !== undefined) requireOwn(args.client);
  });
  connection.methods = {
    ...mapped(methods, forOwnClient),
    hello(args: ArgsOf<NodeCalls['hello']>, from) {
      if (typeof args.claim === 'string') own ??= claimedId(args.claim);
      requireOwn(args.client);
      return methods.hello!(args, from);
    },
  };
  connection.onFrame = (frame) => {
    if (frame[0] !== Kind.events) throw new SlotmeshError('BAD_FRAME', `a token sent a frame of kind ${frame[0]}`);
    requireOwn(readEventsHead(new Reader(frame)).sender);
    engine.receive(connection, frame);
  };
}

function withinScopes(open: Methods, scopes: Scopes, app: () => App): Methods {
  const asItIs: Guard = (method) => method;
  const requireUnit = ({ unit }: { unit: string }): void => requireScope(scopes, app(), 'read', unit);
  const ofUnit = checking(requireUnit);
  const ofTopic = checking(({ topic }: { topic: string }) => requireScope(scopes, app(), 'subscribe', topic));
  const ofAny: Record<string, Guard> = {
    hello: asItIs,
    routes: asItIs,
    // These two look for the directory's scope themselves.
    'directory.seek': asItIs,
    'directory.renew': asItIs,
  };
  const ofDirectory: Record<string, Guard> = {
    locate: (locate) => async (args, from) => {
      const record = (await locate(args, from)) as Located;
      return { ...withoutWork(record), hops: record.hops };
    },
    find: (find) => async (filter, from) => ((await find(filter, from)) as ResourceRecord[]).map(withoutWork),
  };
  const ofApp: Record<string, Guard> = {
    acknowledge: asItIs,
    settle: asItIs,
    // These two look at the link's scopes themselves.
    keySlots: asItIs,
    grant: asItIs,
    outline: (outline) => async (args, from) => outlineWithin(scopes, (await outline(args, from)) as AppOutline),
    get: (get) => async (name: StateName, from) => {
      if (name.unit !== sourcesUnit || scopes.send.length === 0) return ofUnit(get)(name, from);
      const progress = (await get(name, from)) as Progress | undefined;
      if (!progress || (progress.event && isInScope(scopes, app(), 'send', progress.event))) return progress;
      throw closedToScopes('a source that last sent another event, or last ran under 0.1.0,');
    },
    getMany: checking(({ names }: { names: StateName[] }) => names.forEach(requireUnit)),
    peek: ofUnit,
    watch: ofUnit,
    scan: ofUnit,
    openWindows: ofUnit,
    select: ofUnit,
    count: ofUnit,
    span: ofTopic,
    read: ofTopic,
    reportFeeds: checking(({ feeds }: ArgsOf<FeedCalls['reportFeeds']>) => {
      for (const { event } of feeds) requireScope(scopes, app(), 'send', event);
    }),
  };
  const guards = { ...ofAny, ...(scopes.directory ? ofDirectory : ofApp) };
  const closed = (name: string) => (): never => {
    throw closedToScopes(`"${name}"`);
  };
  return mapped(open, (method, name) => guards[name]?.(method) ?? closed(name));
}

/** A node's work figures name keys. */
function withoutWork(record: ResourceRecord): ResourceRecord {
  const { kind, id, address, capacity, load, freeMemoryBytes, labels, services, http } = record;
  return { kind, id, address, capacity, load, freeMemoryBytes, labels, services, ...(http && { http }) };
}

function checking<Args>(check: (args: Args) => void): Guard {
  return (method) => (args, from) => {
    check(args);
    return method(args, from);
  };
}

function mapped(methods: Methods, change: (method: Method, name: string) => Method): Methods {
  return Object.fromEntries(Object.entries(methods).map(([name, method]) => [name, change(method, name)]));
}
