import type { Session, Workload } from './contender.ts';
import { CounterLoad, checkTotals, WordLoad, wordsPerLine } from './load.ts';
import type { Servers } from './servers.ts';

/** One timed run. An event is an addition, or a word. */
export interface Run {
  /** Calls kept in flight; a stream sets its own pace. */
  readonly inFlight: number | 'stream';
  readonly perSecond: number;
  readonly cpuMicros: number;
  /** Only for one call in flight. */
  readonly p50Ms?: number | undefined;
}

const requestsInFlight = [8192, 1024, 64, 1];
/** About as many words as the counter has requests. */
const linesInFlight = [819, 102, 6];
/** Reading the clock for each event of a stream would cost more than making the event. */
const eventsPerClockReading = 256;

/** Sends for some seconds and waits for the last answer. */
type Send = (seconds: number) => Promise<{ calls: number; p50Ms?: number | undefined }>;

interface Plan {
  readonly ways: ReadonlyMap<Run['inFlight'], Send>;
  readonly eventsPerCall: number;
  /** Calls after which every key exists. */
  readonly warmUpCalls: number;
  expected(): Map<string, number>;
}

/** Runs a workload in each way that the session offers, and checks the totals after every run. */
export async function drive(session: Session, servers: Servers, workload: Workload, seconds: number): Promise<Run[]> {
  const plan = workload === 'counter' ? counterPlan(session) : wordPlan(session);
  const runs: Run[] = [];
  let warmUpCalls = 0;
  for (const [inFlight, send] of plan.ways) {
    do warmUpCalls += (await send(seconds / 2)).calls;
    while (warmUpCalls < plan.warmUpCalls);

    const startCpuMicros = servers.cpuMicros();
    const startMs = performance.now();
    const { calls, p50Ms } = await send(seconds);
    const events = calls * plan.eventsPerCall;
    const perSecond = (events * 1000) / (performance.now() - startMs);
    runs.push({ inFlight, perSecond, cpuMicros: (servers.cpuMicros() - startCpuMicros) / events, p50Ms });
    await checkTotals(session, plan.expected());
  }
  return runs;
}

function counterPlan({ request, addAll }: Session): Plan {
  const load = new CounterLoad();
  const { keys } = load;
  const ways = addAll
    ? stream(addAll, () => ({ key: keys[load.next()]!, n: 1 }))
    : closedLoops(requestsInFlight, () => request!(keys[load.next()]!, 1));
  return { ways, eventsPerCall: 1, warmUpCalls: keys.length, expected: () => load.expected() };
}

function wordPlan({ countLine, countAll }: Session): Plan {
  const load = new WordLoad();
  const ways = countAll
    ? stream(countAll, () => ({ text: load.next() }))
    : closedLoops(linesInFlight, () => countLine!(load.next()));
  return { ways, eventsPerCall: wordsPerLine, warmUpCalls: 5000, expected: () => load.expected() };
}

function closedLoops(widths: readonly number[], call: () => Promise<unknown>): Plan['ways'] {
  return new Map(widths.map((width) => [width, width === 1 ? oneByOne(call) : manyAtOnce(width, call)]));
}

function manyAtOnce(width: number, call: () => Promise<unknown>): Send {
  return async (seconds) => {
    let calls = 0;
    let isRunning = true;
    setTimeout(() => {
      isRunning = false;
    }, seconds * 1000);
    const loop = async (): Promise<void> => {
      for (; isRunning; calls++) await call();
    };
    await Promise.all(Array.from({ length: width }, loop));
    return { calls };
  };
}

function oneByOne(call: () => Promise<unknown>): Send {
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

function stream<Payload>(sendAll: (all: Iterable<Payload>) => Promise<void>, next: () => Payload): Plan['ways'] {
  const send: Send = async (seconds) => {
    let calls = 0;
    function* payloads(): Generator<Payload> {
      const endMs = performance.now() + seconds * 1000;
      for (; calls % eventsPerClockReading !== 0 || performance.now() < endMs; calls++) yield next();
    }
    await sendAll(payloads());
    return { calls };
  };
  return new Map([['stream', send]]);
}

export function median(values: readonly number[]): number {
  const sorted = Float64Array.from(values).sort();
  return (sorted[(sorted.length - 1) >> 1]! + sorted[sorted.length >> 1]!) / 2;
}
