import type { AnyEvent, Key } from '../app/event.ts';
import type { Topic } from '../app/topic.ts';
import type { UnitDefinition } from '../app/unit.ts';
import { subjectIdOf } from '../base/ids.ts';
import { randomId } from '../base/random.ts';
import { sleep } from '../base/world.ts';
import { checkSubject } from '../wire/grant-request.ts';
import type { WaitOptions } from './deadline.ts';
import type { Peers } from './peers.ts';
import type { Named } from './reading.ts';

/** One key, those with a prefix, or with neither field, all keys. */
export type GrantedKeys =
  | { readonly key: Key; readonly keyPrefix?: never }
  | { readonly keyPrefix: Key; readonly key?: never }
  | { readonly key?: never; readonly keyPrefix?: never };

export interface GrantOptions {
  /** Whom it is for. Handlers get it as `ctx.subject`. */
  readonly subject: string | number;
  /** 24 hours at most. */
  readonly expiresInMs: number;
  readonly send?: readonly ({ readonly event: Named<AnyEvent> } & GrantedKeys)[] | undefined;
  /** For `get` and `watch`. */
  readonly read?: readonly ({ readonly unit: Named<UnitDefinition> } & GrantedKeys)[] | undefined;
  readonly subscribe?: readonly ({ readonly topic: Named<Topic> } & GrantedKeys)[] | undefined;
}

const pollMs = 10;

/** Resolves once every node that owns slots knows of it. One that did not would make grants that are revoked already. */
export async function revokeSubject(
  peers: Peers,
  subject: string | number,
  options: WaitOptions | undefined,
): Promise<void> {
  const { clock, random } = peers.world;
  const subjectId = subjectIdOf(checkSubject(subject));
  const epoch = await peers.askAny('revokeSubject', { id: randomId(random), subjectId }, options);
  await peers.within(options, async (deadline) => {
    const hasHeard = async (address: string): Promise<boolean> => {
      const isGone = (): boolean => !peers.routes.addresses.includes(address);
      const routes = await peers.until(isGone, peers.to(address).call('routes', null)).catch(() => undefined);
      return routes !== undefined && routes.epoch >= epoch;
    };
    deadline.trouble = 'the subject is revoked, but not every node has confirmed that';
    while (!(await deadline.race(Promise.all(peers.routes.addresses.map(hasHeard)))).every(Boolean)) {
      await deadline.race(sleep(clock, pollMs));
    }
  });
}
