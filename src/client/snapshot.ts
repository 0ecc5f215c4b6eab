import { setMaxListeners } from 'node:events';
import { type Manifest, placed } from '../app/manifest.ts';
import type { Renames } from '../app/renames.ts';
import { SlotmeshError } from '../base/errors.ts';
import { restoredSender } from '../base/ids.ts';
import { randomId } from '../base/random.ts';
import { sleep } from '../base/world.ts';
import { manifestIn, manifestKey, renamesIn, renamesKey, restoredRenames } from '../topology/declared.ts';
import { decodeTopology } from '../topology/encoding.ts';
import { lineageOf, originKey, restoredOrigin } from '../topology/lineage.ts';
import { mergeTokens, type TokenRecord, tokensIn, tokensKey, voidBeforeIn, voidBeforeKey } from '../topology/tokens.ts';
import type { Member } from '../topology/topology.ts';
import type { CutOutline, PageOf, RowName, StoredRow, Undelivered } from '../wire/calls.ts';
import type { Connection } from '../wire/connection.ts';
import { Dialler } from '../wire/dialler.ts';
import { AgreedValues, type Operator } from './agreed-values.ts';
import type { WaitOptions } from './deadline.ts';
import { isPassing, type Peers, type Remote } from './peers.ts';
import { checkCodeFor } from './restored-code.ts';
import { Pool, slotPages } from './stream.ts';

export interface SnapshotHead {
  readonly kind: 'head';
  readonly id: string;
  readonly slots: number;
  readonly time: number;
  /** The tags of the cluster's ancestors, and then its own. Format 1 has neither these nor tokens. */
  readonly clusters?: readonly number[];
  readonly tokens?: readonly TokenRecord[];
  /** Unlisted tokens that were made before this are void, since the cluster itself was restored. 0 if it was not. */
  readonly tokensVoidBeforeMs?: number;
  readonly renames?: Renames;
  /** Of the code that ran. */
  readonly manifest?: Manifest | undefined;
}

export interface RestoreOptions extends WaitOptions {
  /** Lets the old cluster's tokens work, also those that were revoked after the snapshot. By default all are void. */
  readonly keepTokens?: boolean | undefined;
  /** Hears of what the snapshot's code had, and the cluster's code lacks or would misread. */
  readonly onWarning?: ((warning: string) => void) | undefined;
}

/** A snapshot is a `head`, then any number of `slot` parts. */
export type SnapshotPart =
  | SnapshotHead
  | {
      readonly kind: 'slot';
      readonly slot: number;
      readonly rows: readonly StoredRow[];
      readonly undelivered: readonly Undelivered[];
    };

const slotsAtOnce = 64;
const retryMs = 100;

type NodeCut = { readonly address: string; readonly connection: Connection<Remote> } & CutOutline;

/** One consistent cut of a live cluster: all that it holds, and the events that were between two slots. */
export async function* takeSnapshot(peers: Peers, options: WaitOptions): AsyncGenerator<SnapshotPart, void> {
  const cuts = await cutAll(peers, options);
  let members: readonly Member[] = [];
  const ask = <Result>({ address }: NodeCut, call: Promise<Result>): Promise<Result> =>
    peers
      .within(options, (deadline) => deadline.race(call))
      .catch((error) => {
        if (!isPassing(error, ['REFUSED', 'TIMEOUT'])) throw error;
        const id = members.find((member) => member.address === address)?.id ?? 'the node';
        const cause = `the snapshot lost ${id} at ${address} before its rows were read (${error.message})`;
        throw new SlotmeshError(error.code, `${cause}; nothing was saved, so run it again`, 'not-applied');
      });
  try {
    const id = randomId(peers.world.random);
    const topology = decodeTopology(await ask(cuts[0]!, cuts[0]!.connection.call('topology', null)));
    members = topology.members;
    const { clusters } = lineageOf(topology);
    const tokens = { tokens: tokensIn(topology) ?? [], tokensVoidBeforeMs: voidBeforeIn(topology) };
    const code = { renames: renamesIn(topology), manifest: manifestIn(topology) };
    yield {
      kind: 'head',
      id,
      slots: topology.settings.slots,
      time: peers.world.clock.wall(),
      clusters,
      ...tokens,
      ...code,
    };
    const isDelivered = deliveredIn(cuts);
    for (const cut of cuts) {
      const { connection, slots } = cut;
      const read = (slot: number, after: RowName | undefined): Promise<PageOf<StoredRow, RowName>> =>
        ask(cut, connection.call('cutRows', { slot, after }));
      for await (const [slot, { items }] of slotPages(slots, slotsAtOnce, read)) {
        if (items.length > 0) yield { kind: 'slot', slot, rows: items, undelivered: [] };
      }
      for (let after: number | undefined = 0; after !== undefined; ) {
        const page: PageOf<Undelivered, number> = await ask(cut, connection.call('cutOutbox', { after }));
        const bySlot = new Map<number, Undelivered[]>();
        for (const [slot, sender, number, pending] of page.items) {
          if (isDelivered(sender, number)) continue;
          if (!bySlot.has(slot)) bySlot.set(slot, []);
          // A restored cluster has no record of what was delivered, so the events that were not start under new senders.
          bySlot.get(slot)!.push([slot, restoredSender(sender, id), number, pending]);
        }
        for (const [slot, undelivered] of bySlot) yield { kind: 'slot', slot, rows: [], undelivered };
        after = page.next;
      }
    }
  } finally {
    for (const { connection } of cuts) connection.close();
  }
}

/**
 * Writes a snapshot into an empty cluster of any size with the same number of slots. No slot takes events until all
 * are whole, and a restore that was interrupted is finished by running it again.
 */
export async function restoreSnapshot(
  peers: Peers,
  operator: Operator,
  parts: AsyncIterable<SnapshotPart>,
  { keepTokens = false, onWarning, ...wait }: RestoreOptions,
): Promise<void> {
  // Each of many calls at once listens to it.
  const signal = AbortSignal.any(wait.signal ? [wait.signal] : []);
  setMaxListeners(0, signal);
  const options = { ...wait, signal };
  let snapshot = '';
  let epoch = 0;
  const write = (slot: number, part?: SnapshotPart & { kind: 'slot' }, opensIn?: number): Promise<void> => {
    const { rows = [], undelivered = [] } = part ?? {};
    return peers.askOwner('restore', { slot, snapshot, rows, undelivered, opensIn }, options);
  };
  const topology = await operator.topology(options);
  const pool = new Pool<void>();
  const lastWrites = new Map<number, Promise<void>>();
  for await (const part of parts) {
    if (part.kind === 'head') {
      snapshot = part.id;
      const warnings = checkCodeFor(topology, part);
      await reserveAll(peers, part, options);
      for (const warning of warnings) onWarning?.(warning);
      const head = keepTokens ? part : withVoidTokens(part, peers.world.clock.wall());
      epoch = await inherit(new AgreedValues(operator, peers.world, options), peers.routes.cluster, head);
      continue;
    }
    // One slot's parts go in order, which is the order of its undelivered events.
    const written = (lastWrites.get(part.slot) ?? Promise.resolve()).then(() => write(part.slot, part));
    lastWrites.set(part.slot, written);
    pool.add(written);
    if (pool.size >= slotsAtOnce) await pool.take();
  }
  while (pool.size > 0) await pool.take();
  // An empty part fails where a slot has lost the others, and that must be known before any slot opens.
  await forAllSlots(peers, (slot) => write(slot));
  await forAllSlots(peers, (slot) => write(slot, undefined, epoch));
}

/** Closes every slot to events, unless the cluster holds anything but an unfinished restore of this snapshot. */
async function reserveAll(peers: Peers, { id: snapshot, slots }: SnapshotHead, options: WaitOptions): Promise<void> {
  const slotCount = peers.routes.owners.length;
  if (slots !== slotCount) {
    const advice = `found the cluster with --slots ${slots}`;
    throw new SlotmeshError('BAD_INPUT', `the snapshot has ${slots} slots and the cluster ${slotCount}; ${advice}`);
  }
  const refusal = (cause: string): SlotmeshError =>
    new SlotmeshError(
      'BAD_INPUT',
      `the cluster ${cause}; restore needs a new, empty one, or --unit to put states back`,
    );
  // Looking first spares a cluster that is in use, and was named by mistake, the closing of its empty slots.
  for (const step of ['restoreState', 'reserve'] as const) {
    const states = await forAllSlots(peers, (slot) => peers.askOwner(step, { slot, snapshot }, options));
    if (states.every((state) => state === 'done')) throw refusal('was restored from this snapshot already');
    if (!states.includes('occupied')) continue;
    if (states.includes('reserved') && !states.includes('begun') && !states.includes('done')) {
      await forAllSlots(peers, (slot) => peers.askOwner('unreserve', { slot, snapshot }, options));
    }
    throw refusal('already holds data');
  }
}

/** Nodes check a token by the secret alone, and only the old cluster knew which were revoked after the snapshot. */
function withVoidTokens(head: SnapshotHead, nowMs: number): SnapshotHead {
  const { tokens = [], tokensVoidBeforeMs = 0 } = head;
  // A token's maker may have had a clock that was ahead.
  const afterListedMs = tokens.map(({ createdMs, isRevoked }) => (isRevoked ? 0 : (createdMs ?? 0) + 1));
  return {
    ...head,
    tokens: tokens.filter(({ isRevoked }) => isRevoked),
    tokensVoidBeforeMs: Math.max(nowMs, tokensVoidBeforeMs, ...afterListedMs),
  };
}

/** Puts the snapshot's tokens, renames and lineage into the topology. Returns the epoch from which slots may open. */
async function inherit(
  values: AgreedValues,
  cluster: string,
  { clusters, tokens = [], tokensVoidBeforeMs = 0, renames = [], manifest }: SnapshotHead,
): Promise<number> {
  const merge = (records: readonly TokenRecord[]) =>
    records.length > 0 && values.change<TokenRecord[]>(tokensKey, (own = []) => mergeTokens(own, records));
  await merge(tokens.filter(({ isRevoked }) => isRevoked));
  if (tokensVoidBeforeMs > 0)
    await values.change<number>(voidBeforeKey, (own = 0) => Math.max(own, tokensVoidBeforeMs));
  const renamed =
    renames.length > 0 && (await values.change<Renames>(renamesKey, (own = []) => restoredRenames(own, renames)));
  // A cluster that has no code yet checks its first against the snapshot's. One that has now keeps its data elsewhere.
  if (manifest) {
    await values.change<Manifest>(manifestKey, (own = manifest) => (renamed ? placed(own, renamesIn(renamed)) : own));
  }
  const { epoch } = await values.change(originKey, () => restoredOrigin(cluster, clusters));
  try {
    await merge(tokens);
  } catch (error) {
    // These work without being listed.
    if (!(error instanceof SlotmeshError && error.code === 'TOO_LARGE')) throw error;
  }
  return epoch;
}

async function forAllSlots<Result>(peers: Peers, ask: (slot: number) => Promise<Result>): Promise<Result[]> {
  const results: Result[] = [];
  const read = async (slot: number) => ({ result: await ask(slot), next: undefined });
  for await (const [, { result }] of slotPages([...peers.routes.owners.keys()], 16 * slotsAtOnce, read)) {
    results.push(result);
  }
  return results;
}

/** Tries until every owner pauses in one epoch. The connections are its own: a node keeps its cut while one is open. */
function cutAll(peers: Peers, options: WaitOptions): Promise<NodeCut[]> {
  const dialler = new Dialler(peers.world);
  return peers.within(options, async (deadline) => {
    for (;;) {
      const { cluster, epoch } = peers.routes;
      const owners = [...new Set(peers.addressBySlot)];
      const connections = owners.filter(Boolean).map((address) => dialler.dial<Remote>(address));
      // A new epoch ends the attempt, so that the others do not stay paused for a node that was declared down.
      const all = <Result>(ask: (to: Connection<Remote>) => Promise<Result>): Promise<Result[]> =>
        deadline.race(peers.until(() => peers.routes.epoch !== epoch, Promise.all(connections.map(ask))));
      try {
        if (owners.includes('')) throw new SlotmeshError('REFUSED', 'some slots have no live owner');
        // The first round completes the handshakes, which would otherwise lengthen the pause.
        const routes = await all((to) => to.call('routes', null));
        if (routes.some((theirs) => theirs.cluster !== cluster || theirs.epoch !== epoch)) {
          throw new SlotmeshError('REFUSED', 'the nodes do not agree on the slot table');
        }
        await all((to) => to.call('pause', { epoch }));
        const outlines = await all((to) => to.call('resume', null));
        return outlines.map((outline, at) => ({ address: owners[at]!, connection: connections[at]!, ...outline }));
      } catch (error) {
        for (const connection of connections) connection.close();
        if (deadline.reason || !isPassing(error, ['REFUSED'])) throw error;
        deadline.trouble = (error as SlotmeshError).message;
      }
      await deadline.race(sleep(peers.world.clock, retryMs));
    }
  });
}

function deliveredIn(cuts: readonly NodeCut[]): (sender: string, number: number) => boolean {
  const lowWatermarks = new Map<string, number>();
  const taken = new Map<string, Set<number>>();
  for (const cut of cuts) {
    for (const [sender, lowWatermark] of cut.lowWatermarks)
      lowWatermarks.set(sender, Math.max(lowWatermark, lowWatermarks.get(sender) ?? 0));
    for (const [sender, numbers] of cut.taken) taken.set(sender, new Set([...(taken.get(sender) ?? []), ...numbers]));
  }
  return (sender, number) => number < (lowWatermarks.get(sender) ?? 0) || (taken.get(sender)?.has(number) ?? false);
}
