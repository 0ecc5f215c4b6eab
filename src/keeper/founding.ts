import type { Register } from '../agreement/register.ts';
import { SlotmeshError } from '../base/errors.ts';
import { randomId } from '../base/random.ts';
import type { World } from '../base/world.ts';
import { encodeTopology } from '../topology/encoding.ts';
import { foundTopology, voterOf } from '../topology/members.ts';
import { foundingSettings, settingsConflict } from '../topology/settings.ts';
import type { MemberLines } from './member-lines.ts';
import type { Card } from './messages.ts';

/** Far longer than founding takes. A founder that dies midway holds the others up for this long. */
const pledgeMs = 3000;

/** Two founders may each hold some of the pledges. After this many tries, a founder lets its own run out. */
const triesPerRest = 10;

/**
 * How new nodes become a cluster. Of those that have met, the one with the lowest id founds it, once each of the
 * others has pledged itself: so two founders whose lists overlap cannot both succeed.
 */
export class Founding {
  readonly #world: World;
  readonly #peers: MemberLines;
  readonly #register: Register;
  readonly #save: () => Promise<boolean>;
  #pledge = { folder: '', untilMs: Number.NEGATIVE_INFINITY };
  #tries = 0;
  #restsUntilMs = Number.NEGATIVE_INFINITY;

  constructor(world: World, peers: MemberLines, register: Register, save: () => Promise<boolean>) {
    this.#save = save;
    this.#world = world;
    this.#peers = peers;
    this.#register = register;
  }

  /** Whether this new node may be counted among that founder's members. Throws if their settings differ. */
  pledge(own: Card, founder: Card): boolean {
    const conflict = settingsConflict(own.settings, founder.settings);
    if (conflict) throw new SlotmeshError('REFUSED', conflict);
    const { folder } = founder.identity;
    const nowMs = this.#world.clock.now();
    if (folder !== this.#pledge.folder && nowMs < this.#pledge.untilMs) return false;
    this.#pledge = { folder, untilMs: nowMs + pledgeMs };
    return true;
  }

  /** Founds if it is this node's turn. `met` are new nodes too. Returns what is missing, if it is more nodes. */
  async attempt(
    own: Card,
    met: readonly Card[],
    expect: number,
    heard: readonly string[],
  ): Promise<string | undefined> {
    const others = [...new Map(met.map((card) => [card.identity.id, card])).values()].filter(
      ({ identity }) => identity.id !== own.identity.id,
    );
    if (others.length + 1 < expect) {
      const names = [own, ...others].map(({ identity }) => identity.id).sort();
      return `${expect - names.length} more of the ${expect} nodes that found the cluster (here: ${names.join(', ')})`;
    }
    const { clock, random } = this.#world;
    const isLowest = others.every(({ identity }) => identity.id > own.identity.id);
    if (!isLowest || clock.now() < this.#restsUntilMs || !this.pledge(own, own)) return undefined;
    if (++this.#tries % triesPerRest === 0) this.#restsUntilMs = clock.now() + pledgeMs * (1 + random());

    const settings = foundingSettings(own.settings, ...others.map((card) => card.settings));
    const { untilMs } = this.#pledge;
    this.#pledge.untilMs = Number.POSITIVE_INFINITY;
    const pledge = { kind: 'pledge', ...own, settings, heard } as const;
    const replies = await Promise.all(others.map(({ identity }) => this.#peers.line(identity.address).call(pledge)));
    const founders = [own, ...replies].flatMap((card) => (card ? [card.identity] : []));
    const isUnanimous = new Set(founders.map(({ id }) => id)).size === others.length + 1;
    // The first topology lists this incarnation, so the folder must have it too. A voter saves it with its vote.
    const isSaved = isUnanimous && (this.#register.hasVoters || (await this.#save()));
    const isAgreed = isSaved && clock.now() < untilMs;
    if (isAgreed) {
      // The other voters are added one by one, like any later ones.
      const voters = this.#register.hasVoters ? [voterOf(own.identity)] : [];
      const topology = foundTopology(randomId(random), settings, founders, voters);
      await this.#register.create({ bytes: encodeTopology(topology), voters });
    }
    this.#pledge.untilMs = isAgreed ? clock.now() + pledgeMs : clock.now();
    return undefined;
  }
}
