import type { Add, Session, Workload } from './contender.ts';
import { DocumentLoad, type DocumentSize, documentSizes } from './documents.ts';
import { CounterLoad, checkTotals, WordLoad, wordsPerLine } from './load.ts';
import type { Servers } from './servers.ts';

export interface Pace {
  readonly perSecond: number;
  /** For each event, over all processes. */
  readonly cpuMicros: number;
}

/** One timed run. An event is an addition, or a word. */
export interface Run extends Pace {
  /** Calls kept in flight; a stream sets its own pace. */
  readonly inFlight: number | 'stream';
  /** Only for one call in flight, and on slow disks. */
  readonly p50Ms?: number | undefined;
}

export const mostInFlight = 8192;
const requestsInFlight = [mostInFlight, 1024, 64, 1];
const fewInFlight = 64;
const fleetClients = 64;
const changesInFlight = [1024, fewInFlight];
/** About as many words as the counter has requests. */
const linesInFlight = [819, 102, 6];
/** A warm-up lasts as long as this many runs. On two busy cores, V8 takes some eight seconds to finish compiling. */
export const warmUpRuns = 4;
/** While keys are being created, their number is looked at this often in the time of a warm-up. */
const looksPerWarmUp = 8;
/** Calls in flight while keys are created ahead of the warm-up. */
const fillsInFlight = 1024;
/** Lines after which nearly every word exists. */
const warmUpLines = 5000;
/** Reading the clock for each event of a stream would cost more than making the event. */
const eventsPerClockReading = 256;

/** Sends for some seconds and waits for the last answer. */
export type Send = (
  seconds: number,
) => Promise<{ calls: number; p50Ms?: number | undefined; p99Ms?: number | undefined }>;

interface Plan {
  readonly ways: ReadonlyMap<Run['inFlight'], Send>;
  readonly eventsPerCall: number;
  /** Calls after which every key exists. */
  readonly warmUpCalls: number;
  expected(): Map<string, number>;
}

const plans: Record<Workload, (session: Session) => Plan | Promise<Plan>> = {
  counter: counterPlan,
  words: wordPlan,
  few: (session) => fewPlan(session, manyAtOnce),
  fleet: fleetPlan,
  '1kB': (session) => documentPlan(session, documentSizes['1kB']),
  '10kB': (session) => documentPlan(session, documentSizes['10kB']),
  'slow-disk': (session) => fewPlan(session, withLatency),
};

/**
 * Runs a workload in each way that the session offers, and checks the totals after every run. All contenders are warmed
 * up alike. Reading the totals is never timed, and a warm-up lies between it and the next run to take its garbage.
 */
export async function drive(session: Session, servers: Servers, workload: Workload, seconds: number): Promise<Run[]> {
  const plan = await plans[workload](session);
  const runs: Run[] = [];
  for (const [inFlight, send] of plan.ways) {
    // The first way also has the compiler to wait for, and for a stream it is the only one.
    if (runs.length === 0) await warmUp(send, warmUpRuns * seconds, plan.warmUpCalls);
    else await send(seconds);
    runs.push({ inFlight, ...(await timed(servers, () => send(seconds), plan.eventsPerCall)) });
    checkTotals(await session.totals(), plan.expected());
  }
  return runs;
}

/** Sends until there have been that many calls, and then for some seconds in the steady state. */
export async function warmUp(send: Send, seconds: number, calls: number): Promise<void> {
  for (let made = 0; made < calls; ) made += (await send(seconds / looksPerWarmUp)).calls;
  await send(seconds);
}

/** Passes on whatever else the task reports beside its calls. */
export async function timed<Done extends { calls: number }>(
  servers: Servers,
  task: () => Promise<Done>,
  eventsPerCall = 1,
): Promise<Pace & Omit<Done, 'calls'>> {
  const startCpuMicros = servers.cpuMicros();
  const startMs = performance.now();
  const { calls, ...rest } = await task();
  const events = calls * eventsPerCall;
  const perSecond = (events * 1000) / (performance.now() - startMs);
  return { perSecond, cpuMicros: (servers.cpuMicros() - startCpuMicros) / events, ...rest };
}

function counterPlan({ request, addAll }: Session): Plan {
  const load = new CounterLoad();
  const ways = addAll
    ? stream(addAll, () => load.next())
    : closedLoops(requestsInFlight, () => request!(load.nextKey(), 1));
  return { ways, eventsPerCall: 1, warmUpCalls: load.keys.length, expected: () => load.expected() };
}

/** The keys are created with many in flight, since few would take long over it on a slow disk. */
async function filledCounters(request: Add): Promise<CounterLoad> {
  const load = new CounterLoad();
  await forEachAtOnce(load.keys.values(), () => request(load.nextKey(), 1));
  return load;
}

async function fewPlan({ request }: Session, pace: typeof manyAtOnce): Promise<Plan> {
  const load = await filledCounters(request!);
  return filledPlan(new Map([[fewInFlight, pace(fewInFlight, () => request!(load.nextKey(), 1))]]), load);
}

async function fleetPlan({ request, newClient }: Session): Promise<Plan> {
  const load = await filledCounters(request!);
  const clients: Add[] = [];
  while (clients.length < fleetClients) clients.push(await newClient!());
  const send = manyAtOnce(fleetClients, (caller) => clients[caller]!(load.nextKey(), 1));
  return filledPlan(new Map([[fleetClients, send]]), load);
}

async function documentPlan({ putOrder, changeOrder }: Session, size: DocumentSize): Promise<Plan> {
  const load = new DocumentLoad(size);
  await forEachAtOnce(load.orders(), ({ key, order }) => putOrder!(key, order));
  return filledPlan(
    closedLoops(changesInFlight, () => changeOrder!(load.nextKey(), load.nextItem(), 1)),
    load,
  );
}

function filledPlan(ways: Plan['ways'], load: Pick<Plan, 'expected'>): Plan {
  return { ways, eventsPerCall: 1, warmUpCalls: 0, expected: () => load.expected() };
}

/** Makes one call for each item, with many in flight. */
export async function forEachAtOnce<Item>(
  items: IterableIterator<Item>,
  call: (item: Item) => Promise<unknown>,
): Promise<void> {
  const loop = async (): Promise<void> => {
    for (const item of items) await call(item);
  };
  await Promise.all(Array.from({ length: fillsInFlight }, loop));
}

function wordPlan({ countLine, countAll }: Session): Plan {
  const load = new WordLoad();
  const ways = countAll
    ? stream(countAll, () => ({ text: load.next() }))
    : closedLoops(linesInFlight, () => countLine!(load.next()));
  return { ways, eventsPerCall: wordsPerLine, warmUpCalls: warmUpLines, expected: () => load.expected() };
}

function closedLoops(widths: readonly number[], call: () => Promise<unknown>): Plan['ways'] {
  return new Map(widths.map((width) => [width, width === 1 ? oneByOne(call) : manyAtOnce(width, call)]));
}

/** Each of `width` callers makes its next call when its last is answered. */
export function manyAtOnce(width: number, call: (caller: number) => Promise<unknown>): Send {
  return async (seconds) => {
    let calls = 0;
    let isRunning = true;
    setTimeout(() => {
      isRunning = false;
    }, seconds * 1000);
    const loop = async (_: unknown, caller: number): Promise<void> => {
      for (; isRunning; calls++) await call(caller);
    };
    await Promise.all(Array.from({ length: width }, loop));
    return { calls };
  };
}

/** `manyAtOnce`, which also times each call. */
function withLatency(width: number, call: (caller: number) => Promise<unknown>): Send {
  return async (seconds) => {
    const latenciesMs: number[] = [];
    const { calls } = await manyAtOnce(width, async (caller) => {
      const sentMs = performance.now();
      await call(caller);
      latenciesMs.push(performance.now() - sentMs);
    })(seconds);
    return { calls, p50Ms: median(latenciesMs) };
  };
}

export function oneByOne(call: () => Promise<unknown>): Send {
  return async (seconds) => {
    const latenciesMs: number[] = [];
    let nowMs = performance.now();
    for (const endMs = nowMs + seconds * 1000; nowMs < endMs; ) {
      const sentMs = nowMs;
      await call();
      nowMs = performance.now();
      latenciesMs.push(nowMs - sentMs);
    }
    return { calls: latenciesMs.length, p50Ms: median(latenciesMs) };
  };
}

export function streamed<Payload>(sendAll: (all: Iterable<Payload>) => Promise<unknown>, next: () => Payload): Send {
  return async (seconds) => {
    let calls = 0;
    function* payloads(): Generator<Payload> {
      const endMs = performance.now() + seconds * 1000;
      for (; calls % eventsPerClockReading !== 0 || performance.now() < endMs; calls++) yield next();
    }
    await sendAll(payloads());
    return { calls };
  };
}

function stream<Payload>(sendAll: (all: Iterable<Payload>) => Promise<void>, next: () => Payload): Plan['ways'] {
  return new Map([['stream', streamed(sendAll, next)]]);
}

export function median(values: readonly number[]): number {
  const sorted = Float64Array.from(values).sort();
  return (sorted[(sorted.length - 1) >> 1]! + sorted[sorted.length >> 1]!) / 2;
}
