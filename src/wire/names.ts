// The system's resolver runs on two threads for the whole process, and a lookup cannot be called off. Without care, the
// dials to a dead node whose name is slow to fail would queue there, in front of those to live ones.
import dns, { type LookupAddress } from 'node:dns';
import type { LookupFunction } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { getEnvironmentData, setEnvironmentData } from 'node:worker_threads';

/** A lookup that takes longer is slow, and a dial goes on with the name's last addresses. Well within a lease's renewal. */
const slowMs = 100;
/** Far more than a cluster has members. */
const namesMax = 4096;
const turnPollMs = 50;
/** Outlasts a resolver's timeouts. It matters only if a thread ends during its turn. */
const turnMaxSeconds = 120;

interface Name {
  found?: LookupAddress[] | undefined;
  pending?: Promise<LookupAddress[]> | undefined;
  /** Whether its last lookup was slow, and failed. */
  isStalling?: boolean;
}

const names = new Map<string, Name>();

/** Names that stall take turns, on all of the process's threads. This holds the second in which the present turn began. */
const turnKey = 'slotmesh.lookupTurn';
const turn = (getEnvironmentData(turnKey) as Int32Array | undefined) ?? new Int32Array(new SharedArrayBuffer(4));
setEnvironmentData(turnKey, turn);

/** What the name stands for now, or while the resolver is slow or away, what it last stood for. */
export async function addressesOf(host: string): Promise<LookupAddress[]> {
  const name = names.get(host) ?? {};
  names.set(host, name);
  if (names.size > namesMax) names.delete(names.keys().next().value!);
  name.pending ??= refresh(host, name).finally(() => {
    name.pending = undefined;
  });
  return name.found ? Promise.race([name.pending, sleep(slowMs, name.found, { ref: false })]) : name.pending;
}

/** For a socket that is opened with `autoSelectFamily`, and so takes all of a name's addresses. */
export const lookup: LookupFunction = (host, _, done) => {
  addressesOf(host).then(
    (found) => done(null, found),
    (error) => done(error, []),
  );
};

async function refresh(host: string, name: Name): Promise<LookupAddress[]> {
  const ownTurn = name.isStalling ? await takeTurn() : 0;
  const startMs = performance.now();
  try {
    // Without Node's own hints, which hide ::1 on a machine with no other IPv6 address, though a node may listen there.
    name.found = await new Promise<LookupAddress[]>((resolve, reject) => {
      dns.lookup(host, { all: true }, (error, found) => (error ? reject(error) : resolve(found)));
    });
    name.isStalling = false;
  } catch (error) {
    name.isStalling = performance.now() - startMs > slowMs;
    if ((error as NodeJS.ErrnoException).code === 'ENOTFOUND') name.found = undefined;
    if (!name.found) throw error;
  } finally {
    Atomics.compareExchange(turn, 0, ownTurn, 0);
  }
  return name.found;
}

async function takeTurn(): Promise<number> {
  for (;;) {
    // Waiting first lets the others have their turn before a name that has just had one.
    await sleep(turnPollMs * (1 + Math.random()), undefined, { ref: false });
    const [held, now] = [Atomics.load(turn, 0), Math.ceil(Number(process.hrtime.bigint()) / 1e9)];
    const isFree = held === 0 || now - held > turnMaxSeconds;
    if (isFree && Atomics.compareExchange(turn, 0, held, now) === held) return now;
  }
}
