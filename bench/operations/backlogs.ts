// The loads beside which `fairness` times unrelated requests.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Job } from '../apps/fairness.ts';
import type { Apps, Mesh } from '../harness/mesh.ts';

export type LoadedMesh = Mesh<Apps['fairness']>;

export const workerPrefix = 'worker-';
/** How long handlers that compute go on doing so. In full, their backlogs would take minutes. */
export const computingMs = 15_000;

/** Generous, since timers must be given their time before they are set, and the nodes restarted. */
const setUpMs = { timers: 3000, eachTimer: 0.025, restarts: 15_000, eachRestartedTimer: 0.03 };

export interface Backlog {
  readonly name: string;
  /** At full size. */
  readonly keys: number;
  readonly eventsPerKey: number;
  /** Of each event. */
  readonly computeMs?: number;
  /** Its timers are set again as they fire. */
  readonly keepsTimers?: boolean;
  /** Resolves as the work begins. `sent` resolves once the cluster has taken all of it. */
  begin(mesh: LoadedMesh, keys: number): Promise<{ sent?: Promise<unknown> }>;
}

function* jobsOf(keys: number, beginMs: number, computeMs?: number): Iterable<Job> {
  const cost = computeMs ? { computeMs, untilMs: beginMs + computingMs } : {};
  for (let index = 0; index < keys; index++) yield { key: workerPrefix + index, ...cost };
}

const slowHandlers: Backlog = {
  name: 'slow-handlers',
  keys: 12_000,
  eventsPerKey: 1,
  computeMs: 10,
  begin: async ({ client, app }, keys) => ({
    sent: client.sendAll(app.Work, jobsOf(keys, Date.now(), slowHandlers.computeMs)),
  }),
};

/** One timer for each key, all due at the same instant. */
function timers(name: string, keys: number, { computeMs = 0, restarts = false, isSchedule = false } = {}): Backlog {
  async function begin(mesh: LoadedMesh, count: number): Promise<object> {
    const restartsMs = restarts ? setUpMs.restarts + count * setUpMs.eachRestartedTimer : 0;
    const dueMs = 1000 * Math.ceil((Date.now() + setUpMs.timers + count * setUpMs.eachTimer + restartsMs) / 1000);
    function* settings(): Iterable<{ job: Job; dueMs: number; isSchedule: boolean }> {
      for (const job of jobsOf(count, dueMs, computeMs)) yield { job, dueMs, isSchedule };
    }
    await mesh.runAll(mesh.app.Arm, settings());
    for (const node of restarts ? mesh.nodes : []) {
      await mesh.stop(node, 'SIGTERM');
      mesh.start(node);
      await mesh.healthy();
    }
    const leftMs = dueMs - Date.now();
    if (leftMs < 0) throw new Error(`the timers came due ${-leftMs} ms before the set-up ended; is the machine busy?`);
    await sleep(leftMs);
    return {};
  }
  return { name, keys, eventsPerKey: 1, computeMs, begin, keepsTimers: isSchedule };
}

const burst: Backlog = {
  name: 'burst',
  keys: 99_999,
  eventsPerKey: 40,
  async begin({ client, app }, count) {
    const causeOf = (_: unknown, index: number) => ({ key: `cause-${index}`, prefix: workerPrefix, count });
    return { sent: client.sendAll(app.Burst, Array.from({ length: burst.eventsPerKey }, causeOf)) };
  },
};

export const backlogs: readonly Backlog[] = [
  slowHandlers,
  timers('slow-timers', 9000, { computeMs: 15 }),
  timers('due-timers', 1_000_000),
  timers('due-schedules', 1_000_000, { isSchedule: true }),
  timers('restarted-timers', 1_000_000, { restarts: true }),
  burst,
];
