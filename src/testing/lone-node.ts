import { randomUUID } from 'node:crypto';
import type { App } from '../app/app.ts';
import { SlotmeshError } from '../base/errors.ts';
import { seededRandom } from '../base/random.ts';
import type { Clock, Log, World } from '../base/world.ts';
import type { Supervision } from '../engine/engine.ts';
import { freeMemoryBytes } from '../node/health/memory.ts';
import { Host } from '../node/host.ts';
import { memoryStorage } from '../storage/open.ts';
import { apply } from '../topology/apply.ts';
import { foundTopology } from '../topology/members.ts';
import { foundingSettings } from '../topology/settings.ts';
import { Keyring } from '../wire/keyring.ts';
import { localLink } from '../wire/local-link.ts';

export const loneAddress = 'test:0';

/** Enough that events cross slots, and few enough that a scan is quick. */
const slots = 16;

/** The node that ships, as the only member of a cluster that never changes: no socket, disk or thread. */
export async function startLoneNode(
  app: App,
  clock: Clock,
  log: Log,
  hooks: Pick<Supervision, 'onPublish' | 'rehearsal'>,
): Promise<{ host: Host; world: World }> {
  const network = { dial: () => localLink(clock, (link) => host.accept(link)) };
  const world: World = { clock, log, network, random: seededRandom(1) };
  const host: Host = new Host({
    world,
    keys: new Keyring([randomUUID()]),
    app,
    supervision: { guard: (task) => task(), ...hooks, keepsTime: true },
    node: { id: 'test', host: 'test', zone: '', capacity: 1, address: loneAddress, folder: 'test' },
    membership: {
      async request(command) {
        if (command.kind !== 'set') throw new SlotmeshError('REFUSED', "a test app's cluster cannot be changed");
        await new Promise<void>((resolve) => clock.soon(resolve));
        host.onTopology(apply(host.topology!, { kind: 'command', id: String(host.topology!.epoch), command }));
      },
      rejoin() {},
      witness() {},
      served() {},
      async stop() {},
    },
    data: { open: async () => memoryStorage(world), async setAside() {} },
    resources: () => ({ load: 0, freeMemoryBytes: freeMemoryBytes(), labels: {}, services: [] }),
    onEnd() {},
  });
  const { identity: self } = await host.open();
  host.onStatus({ keeper: self.id, voters: [], votersInPlace: true, waitingFor: undefined });
  host.onTopology(foundTopology('test', foundingSettings({ slots, copies: 1, durability: 'memory' }), [self]));
  host.onLease({ incarnation: self.incarnation, epoch: 1, untilMs: Number.POSITIVE_INFINITY });
  return { host, world };
}
