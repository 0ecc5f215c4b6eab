import { type App, unknownEvent, unknownName } from '../app/app.ts';
import { SlotmeshError } from '../base/errors.ts';
import type { Bearer, Clock } from '../base/world.ts';
import type { Engine } from '../engine/engine.ts';
import type { Topology } from '../topology/topology.ts';
import type { Rule } from '../wire/grant.ts';
import { checkGrantRequest } from '../wire/grant-request.ts';
import type { Keyring } from '../wire/keyring.ts';
import { kindByVerb, namesInApp, partsOf, requireScope, type Verb } from '../wire/scopes.ts';

export interface GrantingParts {
  readonly clock: Clock;
  readonly keys: Keyring;
  readonly engine: Pick<Engine, 'withApp'>;
  /** Nothing while the node has no lease, and so may have missed changes. */
  topology(): Topology | undefined;
}

/** Answers `client.grant`. */
export async function makeGrant(parts: GrantingParts, request: unknown, maker: Bearer | undefined): Promise<string> {
  const { subject, expiresInMs, send, read, subscribe } = checkGrantRequest(request);
  const { secret, tokenId, scopes, untilMs: makerUntilMs = Infinity } = maker ?? {};
  const rules = await parts.engine.withApp((app) => {
    const rulesOf = (verb: Verb, given: string, keys: Omit<Rule, 'name'>): Rule[] => {
      if (scopes) requireScope(scopes, app, verb, given);
      requireKnown(app, verb, given);
      // Under all its names, since a page may be older or newer than its server.
      return namesInApp(app, verb, given).map((name) => ({ name, ...keys }));
    };
    return {
      send: send.flatMap(({ event, ...keys }) => rulesOf('send', event, keys)),
      read: read.flatMap(({ unit, ...keys }) => rulesOf('read', unit, keys)),
      subscribe: subscribe.flatMap(({ topic, ...keys }) => rulesOf('subscribe', topic, keys)),
    };
  });
  const topology = parts.topology();
  // With an old epoch, the grant could be older than a revocation that has already returned.
  if (!topology) throw new SlotmeshError('NOT_READY', 'the node has no lease', 'not-applied');
  const { cluster, epoch } = topology;
  const untilMs = Math.min(Math.floor(parts.clock.wall() + expiresInMs), makerUntilMs);
  return parts.keys.signGrant({ subject, untilMs, ...rules, cluster, epoch, tokenId }, secret);
}

function requireKnown(app: App, verb: Verb, name: string): void {
  const parts = partsOf(app, verb);
  if (verb === 'send' && (!parts.has(name) || app.routes.get(name)!.event.isPrivate)) throw unknownEvent(app, name);
  if (!parts.has(name)) throw unknownName(kindByVerb[verb], name, parts.keys());
}
