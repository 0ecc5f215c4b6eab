import { hashText } from '../base/hash.ts';
import { randomId } from '../base/random.ts';
import { type Cancel, every } from '../base/world.ts';
import type { Group } from './group.ts';
import type { Member } from './member.ts';
import { type Bulletin, noRebuild, type Peer, type TopNews } from './messages.ts';
import { nextOrder, orderFor } from './order.ts';
import { noticeMs, rebuildMs, tickMs } from './periods.ts';
import { everything } from './range.ts';
import { UpperGroup } from './upper-group.ts';

/** A node that is up, as the topology has it. */
export interface LiveNode extends Peer {
  readonly capacity: number;
  readonly incarnation: string;
}

export interface TopParts {
  readonly member: Member;
  readonly level: number;
  /** The top's own first. */
  nodes(): readonly LiveNode[];
  /** Plain data. */
  revocations(): unknown;
}

/** Nodes that every member knows. The directory outlives the loss of all but one, and any that return at their addresses. */
const entrancesMax = 4;

/** The top group, and what its super node does besides: it sets the order, and keeps the other nodes informed. */
export class Top {
  readonly group: Group;
  readonly #parts: TopParts;
  readonly #stop: Cancel;
  /** By incarnation: the checksum of the news that the node was sent last, and whether it has taken in that there are members. */
  #told = new Map<string, { checksum: number | undefined; expectsMembers: boolean }>();
  #hasOnlyNodes: boolean | undefined;

  /** `hasOnlyNodes` is nothing if this node cannot tell. */
  constructor(parts: TopParts, hasOnlyNodes: boolean | undefined) {
    const { member, level } = parts;
    const { clock, random } = member.world;
    this.#parts = parts;
    this.#hasOnlyNodes = hasOnlyNodes;
    // Nodes are known from the topology, so only other members are worth waiting for.
    const rebuild = hasOnlyNodes ? noRebuild : { forMs: rebuildMs, childrenMs: noticeMs, lostMs: noticeMs };
    const bulletin = this.#bulletin(member.bulletin?.order ?? orderFor(parts.nodes().length, level + 2));
    const charter = { ...everything, group: randomId(random), level, parent: undefined, entries: [] };
    this.group = member.install({ ...charter, bulletin, rebuild });
    this.#stop = every(clock, tickMs, () => this.#tick());
  }

  /** Resolves with whether every node knows that there may be members, and so no longer answers from the topology alone. */
  async expectMembers(): Promise<boolean> {
    const isKnown = (): boolean =>
      this.#parts.nodes().every(({ incarnation }) => this.#told.get(incarnation)?.expectsMembers);
    this.#hasOnlyNodes = false;
    if (!isKnown()) await this.#tellNodes();
    return isKnown();
  }

  close(): void {
    this.#stop();
    this.group.end();
  }

  #tick(): void {
    const { group } = this;
    const { size, checksum, hasOnlyNodes } = group.report();
    const { order } = group.bulletin;
    group.bulletin = this.#bulletin(checksum === undefined ? order : nextOrder(order, size, group.level));
    if (hasOnlyNodes) this.#hasOnlyNodes ??= true;
    void this.#tellNodes();
  }

  #bulletin(order: number): Bulletin {
    const { nodes, revocations } = this.#parts;
    const entrances = nodes()
      .slice(0, entrancesMax)
      .map(({ id, address }) => ({ id, address }));
    const content = { order, entrances, revocations: revocations() };
    return { ...content, version: hashText(JSON.stringify(content)) };
  }

  async #tellNodes(): Promise<void> {
    const { member, level, nodes } = this.#parts;
    const children = this.group instanceof UpperGroup ? this.group.routes : [];
    const news: TopNews = { level, children, hasOnlyNodes: this.#hasOnlyNodes };
    const checksum = hashText(`${news.hasOnlyNodes} ${children.map(({ group }) => group)}`);
    const untold = { checksum: undefined, expectsMembers: false };
    this.#told = new Map(nodes().map(({ incarnation }) => [incarnation, this.#told.get(incarnation) ?? { ...untold }]));
    const tell = async ({ address, incarnation }: LiveNode): Promise<void> => {
      const told = this.#told.get(incarnation)!;
      if (told.checksum === checksum) return;
      told.checksum = checksum;
      try {
        await member.connections.call(address, 'directory.top', news);
        told.expectsMembers ||= news.hasOnlyNodes === false;
      } catch {
        told.checksum = undefined;
      }
    };
    await Promise.all(nodes().map(tell));
  }
}
