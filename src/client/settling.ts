import { sleep } from '../base/world.ts';
import type { Deadline } from './deadline.ts';
import { isPassing, type Peers } from './peers.ts';
import type { Sender } from './sender.ts';

const retryMs = 10;
/** Two rounds further apart than this are not compared: a node forgets an idle client's count after twice as long. */
const roundsGapMaxMs = 60_000;

interface Poll {
  /** Changes with anything that the client's events do. */
  readonly stamps: string;
  readonly isIdle: boolean;
}

/**
 * Waits until all that the client has sent so far has run, on every hop. One round that finds every node idle proves
 * nothing, since an event may have moved from a node not yet asked to one asked already. Two that agree do.
 */
export async function settle(peers: Peers, sender: Sender, deadline: Deadline): Promise<void> {
  const { clock } = peers.world;
  const barrier = sender.barrier++;
  deadline.trouble = 'some events are still under way';
  await acknowledged(sender, deadline);
  let last: (Poll & { readonly startMs: number }) | undefined;
  for (;;) {
    const startMs = clock.now();
    const poll = await deadline.race(round(peers, barrier));
    const isSame = poll?.stamps === last?.stamps;
    if (isSame && poll?.isIdle && last?.isIdle && clock.now() - last.startMs < roundsGapMaxMs) break;
    if (poll && last && !isSame) deadline.renew();
    last = poll && { ...poll, startMs };
    if (!poll?.isIdle) await deadline.race(sleep(clock, retryMs));
  }
  const failure = sender.failures.take();
  if (failure) throw failure;
}

/** Waits until every event sent so far has its answer, or has been given up. */
export async function acknowledged(sender: Sender, deadline: Deadline): Promise<void> {
  await finishedUpTo(sender.lastNumber, sender, deadline);
  // Some may have been sent anew under later numbers, which happens once to each at most.
  if (sender.lastRedirected > 0) await finishedUpTo(sender.lastRedirected, sender, deadline);
}

async function finishedUpTo(lastNumber: number, sender: Sender, deadline: Deadline): Promise<void> {
  let check = (): void => {};
  const reached = new Promise<void>((resolve) => {
    check = () => void (sender.isAcknowledged(lastNumber) && resolve());
  });
  sender.progress.add(check);
  sender.producer.sweep();
  check();
  await deadline.race(reached).finally(() => sender.progress.delete(check));
}

/** What all owners say, if they can be asked. */
async function round(peers: Peers, barrier: number): Promise<Poll | undefined> {
  const { epoch } = peers.routes;
  const owners = [...new Set(peers.addressBySlot)];
  if (owners.includes('')) return undefined;
  const polls = Promise.all(owners.map((address) => peers.to(address).call('settle', { client: peers.id, barrier })));
  try {
    const answers = await peers.until(() => peers.routes.epoch !== epoch, polls);
    const isIdle = answers.every((answer) => answer.epoch === epoch && answer.isIdle);
    return { isIdle, stamps: [epoch, ...answers.map(({ changes }) => changes)].join() };
  } catch (error) {
    if (isPassing(error, ['REFUSED'])) return undefined;
    throw error;
  }
}
