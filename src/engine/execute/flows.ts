// How a flow goes on from one of its hops: to further events, and back to the client that started it.
import type { Waiter } from '../../app/workflows/host.ts';
import { encodeReport, type Report } from '../../wire/answer.ts';
import { ownEvents, type Trace, Tracking } from '../../wire/entry.ts';
import type { Batch } from '../batch.ts';
import type { Outbox } from '../tables/outbox.ts';
import type { Reports } from '../tables/reports.ts';

/** What an outgoing event takes over from the task that causes it. */
export interface Cause {
  readonly event: Trace & { readonly slot: number };
  readonly span?: string | undefined;
}

export interface FlowParts {
  readonly outbox: Outbox;
  readonly reports: Reports;
}

/** The trace of an event that this one causes. */
export function onward({ event, span }: Cause, tracking: Tracking): Trace {
  const { depth, origin, flow, barrier, idempotencyRow, parent, feed, round, caller, subject } = event;
  const followed =
    idempotencyRow && tracking !== Tracking.none
      ? { slot: idempotencyRow.slot, name: idempotencyRow.name, first: false }
      : undefined;
  return {
    tracking,
    depth: depth + 1,
    origin,
    flow,
    barrier,
    idempotencyKey: undefined,
    idempotencyRow: followed,
    parent: span ?? parent,
    feed: round === undefined ? undefined : feed,
    round,
    caller: tracking === Tracking.none ? undefined : caller,
    subject,
  };
}

/** Sends a report from the task's slot to a flow's client, by way of its idempotency key if it has one. */
export function tellClient(
  { outbox, reports }: FlowParts,
  batch: Batch,
  task: Cause,
  { idempotencyRow, origin, flow }: Omit<Waiter, 'id'>,
  report: Report,
): void {
  const { slot } = task.event;
  if (idempotencyRow) {
    const bytes = encodeReport(report);
    const trace = { ...onward(task, Tracking.none), idempotencyRow };
    outbox.emit(batch, slot, idempotencyRow.slot, ownEvents.report, trace, bytes, 0, bytes.length);
  } else if (origin !== '') reports.add(batch, slot, origin, flow, report);
}
