import { encode } from '../base/codec.ts';
import { SlotmeshError } from '../base/errors.ts';
import { Reader } from '../base/reader.ts';
import { Writer } from '../base/writer.ts';
import { planFromRows } from '../placement/plan.ts';
import { originKey, upgradedOrigin } from './lineage.ts';
import type { NodeId, Topology } from './topology.ts';

const format = 2;

/** What a topology of format 1 lacks. */
const sinceFormat1 = { rewoundAt: 0, tenures: [] };

/** With 65,536 slots this makes 66 parts. etcd takes 128 writes in one transaction. */
const slotsPerPart = 4096;

type Head = Omit<Topology, 'plan' | 'backups' | 'owners' | 'inSync' | 'births'>;

/** About nine bytes a slot. Equal topologies give equal bytes, so their hash serves as a checksum. */
export function encodeTopology(topology: Topology): Buffer {
  const { plan, backups, owners, inSync, births, ...head } = topology;
  const numbers = new Map<NodeId, number>([['', 0]]);
  for (const { id } of topology.members) numbers.set(id, numbers.size);
  const writer = new Writer(12 * owners.length);
  const node = (id: NodeId): void => writer.uint(numbers.get(id)!);
  const list = <Item>(items: readonly Item[], write: (item: Item) => void): void => {
    writer.uint(items.length);
    for (const item of items) write(item);
  };

  writer.u8(format);
  writer.bytes(encode(head));
  list(plan.rows, (row) => {
    node(row.id);
    writer.f64(row.capacity);
    list(row.slots, (slot) => writer.u16(slot));
  });
  list(backups, (nodes) => list(nodes, node));
  list(owners, node);
  list(inSync, (nodes) => list(nodes, node));
  list(births, (epoch) => writer.uint(epoch));
  return writer.take();
}

export function decodeTopology(bytes: Uint8Array): Topology {
  const reader = new Reader(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length));
  const found = reader.u8();
  if (found > format) {
    throw new SlotmeshError(
      'DATA_TOO_NEW',
      'the topology was written by another version of Slotmesh; upgrade this one',
    );
  }
  const head = { ...reader.value<Head>(), ...(found === 1 && sinceFormat1) };
  if (found === 1) head.values = new Map(head.values).set(originKey, upgradedOrigin);
  const ids = ['', ...head.members.map(({ id }) => id)];
  const node = (): NodeId => ids[reader.uint()]!;
  const list = <Item>(read: () => Item): Item[] => {
    const items: Item[] = [];
    for (let left = reader.uint(); left > 0; left--) items.push(read());
    return items;
  };

  const rows = list(() => ({ id: node(), capacity: reader.f64(), slots: list(() => reader.u16()) }));
  return {
    ...head,
    plan: planFromRows(head.settings.slots, rows),
    backups: list(() => list(node)),
    owners: list(node),
    inSync: list(() => list(node)),
    births: list(() => reader.uint()),
  };
}

/** Cuts an encoded topology into its head, its plan and ranges of each list. Moving some slots changes few of them. */
export function splitTopology(bytes: Buffer): Buffer[] {
  const reader = new Reader(bytes);
  const ends: number[] = [];
  const skipNumber = (): unknown => reader.uint();
  const skipNodes = (): void => {
    for (let left = reader.uint(); left > 0; left--) reader.uint();
  };

  reader.u8();
  reader.bytes();
  ends.push(reader.at);
  for (let rows = reader.uint(); rows > 0; rows--) {
    reader.uint();
    reader.f64();
    reader.skip(2 * reader.uint());
  }
  ends.push(reader.at);
  for (const skipSlot of [skipNodes, skipNumber, skipNodes, skipNumber]) {
    for (let left = reader.uint(); left > 0; left--) {
      skipSlot();
      if (left % slotsPerPart === 1) ends.push(reader.at);
    }
  }
  return ends.map((end, at) => bytes.subarray(ends[at - 1] ?? 0, at === ends.length - 1 ? undefined : end));
}
