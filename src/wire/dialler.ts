import { SlotmeshError } from '../base/errors.ts';
import type { Link, World } from '../base/world.ts';
import { Connection } from './connection.ts';
import { Kind } from './kinds.ts';

/** Past this backlog a relay gives up on its link, rather than hold what the far end does not take. */
const relayBacklogBytes = 128 * 1024 * 1024;

/**
 * Opens data connections. When a node could not be reached directly, the next try goes through another one, so two
 * live nodes that cannot reach each other do not stall their slots.
 */
export class Dialler {
  readonly #world: World;
  readonly #relays: () => readonly string[];
  readonly #unreached = new Set<string>();

  /** `relays` gives the addresses of the nodes that may pass a link on. */
  constructor(world: World, relays: () => readonly string[] = () => []) {
    this.#world = world;
    this.#relays = relays;
  }

  dial<Remote>(address: string): Connection<Remote> {
    const { network, clock, random } = this.#world;
    const relays = this.#unreached.delete(address) ? this.#relays().filter((other) => other !== address) : [];
    const via = relays[Math.floor(random() * relays.length)];
    const connection = new Connection<Remote>(network.dial(via ?? address, 'data'));
    connection.watch(clock, address);
    if (via !== undefined) connection.link.send(Buffer.of(Kind.relay), Buffer.from(address));
    else connection.onClose(() => connection.heard || this.#unreached.add(address));
    return connection;
  }
}

/** Serves a `relay` frame: joins the link to a new one. Only a member's address is dialled, and only for a member. */
export function relay(near: Link, frame: Buffer, world: World, members: readonly string[]): void {
  const address = frame.toString('utf8', 1);
  if (near.role !== 'secret' || !members.includes(address)) {
    throw new SlotmeshError('FORBIDDEN', 'links are relayed between members only');
  }
  const far = world.network.dial(address, 'data');
  const passTo = (to: Link) => (bytes: Buffer) => (to.backlogBytes > relayBacklogBytes ? to.close() : to.send(bytes));
  const closeNear = near.onClose;
  near.onFrame = passTo(far);
  far.onFrame = passTo(near);
  far.onClose = () => near.close();
  near.onClose = (cause) => {
    far.close();
    closeNear(cause);
  };
}
