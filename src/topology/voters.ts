// Which members should vote. The set moves towards that one voter at a time.
import { voterOf } from './members.ts';
import { isAlive, type Member, type Topology, type Voter } from './topology.ts';

const votersMax = 5;

/** The next set of voters, which differs from the present one by one node, or nothing if they are as they should be. */
export function nextVoters({ members, voters }: Topology): Voter[] | undefined {
  if (voters.length === 0) return undefined;
  const staying = members.filter((member) => !member.departing);
  const seated = (voter: Voter): Member | undefined => staying.find(({ folder }) => folder === voter.folder);
  const free = staying.filter(
    (member) => isAvailable(member) && !voters.some(({ folder }) => folder === member.folder),
  );
  const spare = free.find(({ capacity }) => capacity > 0) ?? free[0];
  const weakest = voters.reduce((one, other) => (worth(seated(other)) < worth(seated(one)) ? other : one));
  const weakestWorth = worth(seated(weakest));
  const target = targetCount(staying);

  const added = spare && [...voters, voterOf(spare)];
  const isReplaceable = spare !== undefined && weakestWorth < worth(spare) && !isInGrace(seated(weakest));
  if (weakestWorth > 0 && voters.length < target && added) return added;
  if (weakestWorth > 0 && voters.length <= target && !isReplaceable) return undefined;
  // A voter that still answers stays until its successor is in, so that one failure meanwhile costs no quorum.
  if (added && voters.length <= target && liveCount(members, [weakest]) > 0) return added;
  // Dropping a dead one first never needs more live nodes than the other way round.
  const rest = voters.filter((voter) => voter !== weakest);
  return liveCount(members, rest) >= majorityOf(rest) ? rest : added;
}

/** No change of voters is due, and where there are three or more, any one of them could be lost now. */
export function areVotersInPlace(topology: Topology): boolean {
  const { members, voters } = topology;
  const needed = voters.length < 3 ? voters.length : majorityOf(voters) + 1;
  return liveCount(members, voters) >= needed && nextVoters(topology) === undefined;
}

/**
 * An even number tolerates no more failures than the odd one below it. Members that are down count, so failure never
 * shrinks the quorum. Members of no capacity tend to come and go: they only make a pair of holders up to three.
 */
function targetCount(staying: readonly Member[]): number {
  const holders = staying.filter(({ capacity }) => capacity > 0).length;
  if (holders >= votersMax) return votersMax;
  return holders === 1 ? 1 : Math.min(3, staying.length);
}

function worth(member: Member | undefined): number {
  if (!member) return 0;
  if (member.retired) return 1;
  if (member.capacity === 0) return 2;
  return isAlive(member) ? 4 : 3;
}

function isInGrace(member: Member | undefined): boolean {
  return member !== undefined && !isAlive(member) && !member.retired;
}

function isAvailable({ state }: Member): boolean {
  return state === 'up' || state === 'quiet';
}

function liveCount(members: readonly Member[], voters: readonly Voter[]): number {
  return voters.filter((voter) => members.some((member) => member.folder === voter.folder && isAlive(member))).length;
}

export function majorityOf(voters: readonly Voter[]): number {
  return (voters.length >> 1) + 1;
}
