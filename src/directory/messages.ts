import { SlotmeshError } from '../base/errors.ts';
import { checkFilter, type Filter, type ResourceRecord, type Resources } from './records.ts';

export type Question =
  { readonly kind: 'locate'; readonly id: string } | { readonly kind: 'find'; readonly filter: Filter };

/** Asks a node on behalf of its group and all below it. */
export type GroupMessage = Question & {
  /** The checksum of the asker's member list. */
  readonly view: number;
  /** How long to wait for one node's own answer. */
  readonly waitMs: number;
};

export type DirectoryMessage = GroupMessage | { readonly kind: 'read'; readonly id: string; readonly filter: Filter };

export type DirectoryAnswer<R extends Resources = Resources> =
  | {
      readonly kind: 'records';
      readonly records: readonly ResourceRecord<R>[];
      /** The members that a `find` should have heard from, and did not. */
      readonly silent: readonly string[];
      /** The longest chain of messages that the answering node caused. */
      readonly hops: number;
    }
  /** No answer can be given now. The asker starts again from the top, once the members may have changed. */
  | { readonly kind: 'retry'; readonly reason: string };

export function checkMessage(message: unknown): asserts message is DirectoryMessage {
  const { kind, view, waitMs, id, filter } = Object(message) as Record<string, unknown>;
  const isWhole =
    (kind === 'locate' || kind === 'find' || kind === 'read') &&
    (kind === 'read' || (typeof view === 'number' && typeof waitMs === 'number')) &&
    (kind === 'find' || typeof id === 'string');
  if (!isWhole) throw new SlotmeshError('BAD_FRAME', 'a directory message could not be read');
  if (kind !== 'locate') checkFilter(filter);
}
