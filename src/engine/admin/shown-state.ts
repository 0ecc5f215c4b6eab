import { shownName } from '../../app/renames.ts';
import { encode } from '../../base/codec.ts';
import { Bug, messageOf, SlotmeshError } from '../../base/errors.ts';
import { limits } from '../../base/limits.ts';
import { tooLarge } from '../../base/plain.ts';
import type { KeyedState } from '../execute/keyed-state.ts';
import { fetched } from '../execute/stored-collections.ts';
import type { Rows } from '../tables/rows.ts';

/** One answer holds the state, and at most the start of a page before it. */
const shownBytesMax = limits.frameBytes - 512 * 1024;
/** An entry of a map is stored with two of its neighbours' keys, and sent with its own. */
const storedPerSent = 2;
/** Under this much of entries, a state surely fits, and is not encoded to find that out. */
const surelyFitsBytes = limits.frameBytes / 8;

/** A failure of one key's state, which says nothing of the next key's. */
export class UnreadableState extends SlotmeshError {}

/** A key's state as a client gets it. */
export function stateOf(keyed: KeyedState, rows: Rows): unknown {
  const { view = fetched } = keyed.unit.windows ?? keyed.unit;
  return shownBy(view, keyed, rows);
}

/** What `view` makes of the key's state, if it has one and that fits an answer. */
export function shownBy<Shown>(view: (state: never) => Shown, keyed: KeyedState, rows: Rows): Shown | undefined {
  return guarded(keyed, () => {
    if (!keyed.exists()) return undefined;
    const before = rows.readBytes;
    const state = rows.atMost(storedPerSent * shownBytesMax, () => view(keyed.state as never));
    if (rows.readBytes - before < surelyFitsBytes || encode(state).length <= shownBytesMax) return state;
    throw tooLarge('the state', shownBytesMax);
  });
}

/** Reading a state may run the unit's `migrate`, or meet a version that is too new. The error names the key. */
export function guarded<Result>(keyed: KeyedState, read: () => Result): Result {
  try {
    return read();
  } catch (error) {
    const code = error instanceof SlotmeshError ? error.code : undefined;
    // Those are the node's own troubles.
    if (error instanceof Bug || code === 'DISK_FAILED' || code === 'DATA_DAMAGED' || code === 'CLOSED') throw error;
    const key = JSON.stringify(keyed.name.slice(keyed.unit.name.length + 1));
    const failure = `unit "${shownName(keyed.unit)}" cannot read key ${key}`;
    if (code !== 'TOO_LARGE') throw new UnreadableState('HANDLER_FAILED', `${failure}: ${messageOf(error)}`);
    throw new UnreadableState(
      code,
      `${failure}: its state is larger than the limit of 64 MiB; read parts with a query`,
    );
  }
}
