import { isDeepStrictEqual } from 'node:util';
import type { App } from '../../app/app.ts';
import { checkApart, compare, lossRefusal, type Manifest, manifestOf } from '../../app/manifest.ts';
import { SlotmeshError } from '../../base/errors.ts';
import { sleep, type World } from '../../base/world.ts';
import type { DeployCalls } from '../../client/deploying.ts';
import { LossSearch } from '../../client/loss-search.ts';
import { manifestIn, renamesIn } from '../../topology/declared.ts';
import { isAlive } from '../../topology/topology.ts';
import type { CensusCalls } from '../../wire/census.ts';
import type { Connection } from '../../wire/connection.ts';
import type { Host } from '../host.ts';

const askAgainMs = 100;
/** A node that has not answered by then is asked again in the next round. */
const answerMaxMs = 10_000;
const tellEveryMs = 5000;

export interface OwnAppParts {
  readonly host: Host;
  readonly world: Pick<World, 'clock' | 'log'>;
  readonly acceptLoss: boolean;
  readonly signal?: AbortSignal;
}

/**
 * Runs an app that a node was given itself, unless it would strand what the code before it has stored. Where the cluster
 * knows of no such code, as after an upgrade from 0.1.0, or nothing is at risk, the app runs before this returns.
 */
export async function runOwnApp(app: App, parts: OwnAppParts): Promise<void> {
  const { host, world } = parts;
  const topology = host.topology!;
  const renames = renamesIn(topology);
  const next = manifestOf(app, renames);
  const before = host.manifest ?? manifestIn(topology) ?? [];
  const { risks, warnings } = compare(before, next);
  checkApart(next, renames);
  if (risks.length > 0) {
    // Amid a rolling restart, a node that crashes must be able to return with what others still run.
    const others = host.manifest ? [] : await askAll(parts, (node) => node.call('manifest', null));
    const isAccepted = parts.acceptLoss || others.some((theirs?: Manifest) => isDeepStrictEqual(theirs, next));
    const search = new LossSearch(risks, topology.settings.slots);
    for (let tellMs = world.clock.now() + tellEveryMs; ; await sleep(world.clock, askAgainMs)) {
      if (parts.signal?.aborted) throw new SlotmeshError('CLOSED', 'the node closed while its app was being checked');
      await askAll(parts, (node) => search.ask((args) => node.call('census', args)));
      // The first loss is enough: other nodes that have found it too are leaving, and their slots with them.
      if (search.isDone || isAccepted || search.losses.length > 0) break;
      if (world.clock.now() < tellMs) continue;
      tellMs += tellEveryMs;
      world.log.warn({}, `the app does not run yet: ${search.progress}; --accept-loss starts without that`);
    }
    if (search.losses.length > 0 && !isAccepted) throw lossRefusal(search.losses);
    for (const loss of search.losses) world.log.warn({}, loss);
  }
  for (const warning of warnings) world.log.warn({}, warning);
  host.run(app, 0);
}

/** The answers of those live nodes that give one. */
async function askAll<Answer>(
  { host, world }: OwnAppParts,
  ask: (node: Connection<DeployCalls & CensusCalls>) => Promise<Answer>,
): Promise<Answer[]> {
  const answers = host.topology!.members.filter(isAlive).map(async ({ address }) => {
    const node = host.incarnation?.connect<DeployCalls & CensusCalls>(address);
    if (!node) return [];
    const stopTimer = world.clock.after(answerMaxMs, () => node.close());
    try {
      return [await ask(node)];
    } catch (error) {
      if (!(error instanceof SlotmeshError)) throw error;
      return [];
    } finally {
      stopTimer();
      node.close();
    }
  });
  return (await Promise.all(answers)).flat(1) as Answer[];
}
