import { defineApp, event, unit } from 'slotmesh';

/** `computeMs` is spent only before `untilMs`, so that what is left of a long backlog ends at once, with exact totals. */
export interface Job {
  readonly key: string;
  readonly computeMs?: number;
  readonly untilMs?: number;
}

export const Add = event<{ key: string; n: number }>('add', { key: 'key' }).returns<number>();
export const Work = event<Job>('work', { key: 'key' });
export const Arm = event<{ job: Job; dueMs: number; isSchedule: boolean }>('arm', { key: ({ job }) => job.key });
export const Burst = event<{ key: string; prefix: string; count: number }>('burst', { key: 'key' });

/** Shares no event and no key with the load. */
export const counter = unit('counter', { state: () => ({ total: 0 }) }).on(Add, ({ n }, ctx) => {
  ctx.state.total += n;
  ctx.reply(ctx.state.total);
});

export const worker = unit('worker', { state: () => ({ total: 0, computed: 0 }) })
  .on(Work, ({ computeMs, untilMs }, ctx) => {
    ctx.state.total++;
    if (!computeMs || Date.now() >= untilMs!) return;
    ctx.state.computed++;
    for (const endMs = performance.now() + computeMs; performance.now() < endMs; );
  })
  .on(Arm, ({ job, dueMs, isSchedule }, ctx) => {
    if (isSchedule) ctx.schedule('work', { cron: dailyAt(new Date(dueMs)) }, Work, job);
    else ctx.timer('work', Math.max(0, dueMs - ctx.now), Work, job);
  });

const dailyAt = (time: Date): string => `${time.getUTCSeconds()} ${time.getUTCMinutes()} ${time.getUTCHours()} * * *`;

const spreader = unit('spreader').on(Burst, ({ prefix, count }, ctx) => {
  for (let index = 0; index < count; index++) ctx.emit(Work, { key: prefix + index });
});

export default defineApp({ units: [counter, worker, spreader] });
