import { type App, unknownEvent, unknownName } from '../app/app.ts';
import { aliasesOf, type Kind, shownNameIn } from '../app/renames.ts';
import { SlotmeshError } from '../base/errors.ts';
import type { Clock, Link } from '../base/world.ts';
import type { Engine } from '../engine/engine.ts';
import type { Topology } from '../topology/topology.ts';
import type { Rule } from '../wire/grant.ts';
import { checkGrantRequest } from '../wire/grant-request.ts';
import type { Keyring } from '../wire/keyring.ts';

export interface GrantingParts {
  readonly clock: Clock;
  readonly keys: Keyring;
  readonly engine: Pick<Engine, 'withApp'>;
  /** Nothing while the node has no lease, and so may have missed changes. */
  topology(): Topology | undefined;
}

/** Answers `client.grant`. */
export async function makeGrant(parts: GrantingParts, request: unknown, maker: Link): Promise<string> {
  const { subject, expiresInMs, send, read, subscribe } = checkGrantRequest(request);
  const rules = await parts.engine.withApp((app) => {
    const rulesOf = (kind: Kind, given: string, keys: Omit<Rule, 'name'>): Rule[] =>
      namesOf(app, kind, given).map((name) => ({ name, ...keys }));
    return {
      send: send.flatMap(({ event, ...keys }) => rulesOf('event', event, keys)),
      read: read.flatMap(({ unit, ...keys }) => rulesOf('unit', unit, keys)),
      subscribe: subscribe.flatMap(({ topic, ...keys }) => rulesOf('topic', topic, keys)),
    };
  });
  const topology = parts.topology();
  // With an old epoch, the grant could be older than a revocation that has already returned.
  if (!topology) throw new SlotmeshError('NOT_READY', 'the node has no lease', 'not-applied');
  const { cluster, epoch } = topology;
  const untilMs = Math.floor(parts.clock.wall() + expiresInMs);
  return parts.keys.signGrant({ subject, untilMs, ...rules, cluster, epoch, tokenId: maker.tokenId }, maker.secret);
}

/** All the names under which the app takes it, since a page may be older or newer than its server. */
function namesOf(app: App, kind: Kind, name: string): string[] {
  const parts = { event: app.routes, unit: app.units, topic: app.topics }[kind];
  if (kind === 'event' && (!parts.has(name) || app.routes.get(name)!.event.isPrivate)) throw unknownEvent(app, name);
  if (!parts.has(name)) throw unknownName(kind, name, parts.keys());
  const declared = shownNameIn(parts, name);
  return [declared, ...aliasesOf(parts, declared)];
}
