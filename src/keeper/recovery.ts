// The operator's way out when a majority of the voters is lost for good. It gives up the register's guarantee: what
// the lost voters agreed without this one is forgotten.
import { SlotmeshError } from '../base/errors.ts';
import { type Durable, silentLog } from '../base/world.ts';
import { decodeTopology, encodeTopology } from '../topology/encoding.ts';
import { Ledger } from './ledger.ts';

/** Puts the new epochs and ballots above any that the survivors saw, and that this voter missed. */
const leap = 1_000_000;

export interface Known {
  readonly node: string;
  readonly cluster: string;
  readonly epoch: number;
  readonly voters: readonly string[];
}

/** Returns what a stopped voter knew. With `writes`, it starts as the only voter next time. */
export async function recoverQuorum(
  durable: Durable,
  folderId: string,
  { writes }: { writes: boolean },
): Promise<Known> {
  const ledger = new Ledger(durable, silentLog);
  await ledger.load();
  const { promised, accepted } = ledger.vote;
  const folder = folderId + ledger.kept.suffix;
  const self = accepted?.value.voters.find((voter) => voter.folder === folder);
  if (!accepted || !self) {
    throw new SlotmeshError('REFUSED', 'this folder is not that of a voter, so it holds no topology; try another');
  }
  const topology = decodeTopology(accepted.value.bytes);
  if (writes) {
    const voters = [self];
    const ballot = { round: promised.round + leap, folder };
    // With no tenures it is at odds with no other history, so every survivor follows it.
    const timeline = { epoch: topology.epoch + leap, tenures: [] };
    const value = { bytes: encodeTopology({ ...topology, ...timeline, voters }), voters };
    Object.assign(ledger.kept, { timeline, dispute: undefined });
    if (!(await ledger.saveVote({ promised: ballot, accepted: { ballot, sequence: 0, value } }))) {
      throw new SlotmeshError('DISK_FAILED', `cannot write to the data folder: ${ledger.trouble}`);
    }
  }
  const { cluster, epoch, voters } = topology;
  return { node: self.id, cluster, epoch, voters: voters.map(({ id }) => id) };
}
