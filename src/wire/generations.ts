// A restore, or a slot that loses data, takes a partition back, and it then uses chunk numbers a second time. So its
// chunks are grouped into generations, and a place names the generation of what was read last.
import { SlotmeshError } from '../base/errors.ts';

/** A cluster's tag, and its `rewoundAt` at the time. No partition goes back while both stay the same. */
export type Generation = readonly [cluster: number, rewoundAt: number];

/** The past that a cluster's topics continue. */
export interface Lineage {
  /** The tags of the clusters that have held its data, oldest first. The last is its own. */
  readonly clusters: readonly number[];
  readonly rewoundAt: number;
  /** Whether a reader can have seen publications that it lacks. */
  readonly hasForked: boolean;
}

/** A partition's chunks are numbered from `first` up to `end`. Part of the stored format. */
export interface Span {
  readonly first: number;
  readonly end: number;
  /** Oldest first. Each lasts until the next one starts. */
  readonly generations: readonly { readonly name: Generation; readonly start: number }[];
}

/** The next publication to read: the number of its chunk, and its place within the chunk. */
export interface Place {
  readonly generation: Generation;
  readonly chunk: number;
  readonly index: number;
}

/** They are written with every chunk. A cursor of one that has been dropped counts as expired. */
const generationsMax = 16;

export const isSameGeneration = (a: Generation, b: Generation): boolean => a[0] === b[0] && a[1] === b[1];

export function foreignCursor(): SlotmeshError {
  return new SlotmeshError('BAD_INPUT', 'the cursor comes from another cluster, which this one was not restored from');
}

/** The span, ending in the generation that the cluster writes now. */
export function continued(span: Span, { clusters, rewoundAt }: Lineage): Span {
  const name: Generation = [clusters.at(-1)!, rewoundAt];
  const last = span.generations.at(-1);
  if (last && isSameGeneration(last.name, name)) return span;
  return { ...span, generations: [...span.generations, { name, start: span.end }].slice(-generationsMax) };
}

/** The generation that a chunk belongs to, and where that ends. */
export function generationAt({ generations, end }: Span, chunk: number): { name: Generation; end: number } {
  const at = Math.max(
    0,
    generations.findLastIndex(({ start }) => start <= chunk),
  );
  return { name: generations[at]!.name, end: generations[at + 1]?.start ?? end };
}

/** The place of a reader who has read all before this chunk. */
export function placeBefore(span: Span, chunk: number): Place {
  return { generation: generationAt(span, chunk - 1).name, chunk, index: 0 };
}

/**
 * Where a reader goes on in a `continued` span. One who has read what the partition has since lost goes on with the
 * first chunk that was written after that loss. Gives nothing if some of what the reader is due has expired.
 */
export function resumption(span: Span, lineage: Lineage, place: Place): Pick<Place, 'chunk' | 'index'> | undefined {
  const { generations } = span;
  const { generation, chunk, index } = place;
  const own = generations.findIndex(({ name }) => isSameGeneration(name, generation));
  const next = own >= 0 ? generations[own + 1] : generations.find(({ name }) => isLater(name, generation, lineage));
  // Of a generation that the partition never had, only the very start is shared.
  const sharedEnd = own < 0 ? 0 : (next?.start ?? span.end);
  if (chunk < sharedEnd || (chunk === sharedEnd && index === 0)) return chunk < span.first ? undefined : place;
  if (!next || !lineage.hasForked) throw foreignCursor();
  const isDropped = next === generations[0] && next.start > 0;
  return isDropped || next.start < span.first ? undefined : { chunk: next.start, index: 0 };
}

export function expiredCursor(): SlotmeshError {
  return new SlotmeshError('CURSOR_EXPIRED', "the cursor is older than the topic's retention");
}

function isLater(a: Generation, b: Generation, { clusters }: Lineage): boolean {
  return a[0] === b[0] ? a[1] > b[1] : clusters.indexOf(a[0]) > clusters.indexOf(b[0]);
}
