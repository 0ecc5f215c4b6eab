import { SlotmeshError } from '../base/errors.ts';
import { checkFilter, type Filter, type ResourceRecord, type Resources } from './records.ts';

/** Asks a node on behalf of its group and all below it. `view` is the checksum of the asker's member list. */
export type GroupMessage =
  | { readonly kind: 'locate'; readonly view: number; readonly id: string }
  | { readonly kind: 'find'; readonly view: number; readonly filter: Filter };

export type DirectoryMessage = GroupMessage | { readonly kind: 'read'; readonly id: string; readonly filter: Filter };

export type DirectoryAnswer<R extends Resources = Resources> =
  /** `hops` is the longest chain of messages that the answering node caused. */
  | { readonly kind: 'records'; readonly records: readonly ResourceRecord<R>[]; readonly hops: number }
  /** No answer can be given now. The asker starts again from the top, once the members may have changed. */
  | { readonly kind: 'retry'; readonly reason: string };

export function checkMessage(message: unknown): asserts message is DirectoryMessage {
  const { kind, view, id, filter } = Object(message) as Record<string, unknown>;
  const isWhole =
    (kind === 'locate' || kind === 'find' || kind === 'read') &&
    (kind === 'read' || typeof view === 'number') &&
    (kind === 'find' || typeof id === 'string');
  if (!isWhole) throw new SlotmeshError('BAD_FRAME', 'a directory message could not be read');
  if (kind !== 'locate') checkFilter(filter);
}
