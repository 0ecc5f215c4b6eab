import { SlotmeshError } from '../base/errors.ts';
import { Tracking } from '../wire/entry.ts';
import type { Ticket } from './ticket.ts';

/** The ticket of a `send` or a `request`. */
export class Call implements Ticket {
  declare readonly tracking: Tracking;
  declare readonly timeoutMs: number;
  declare readonly deadlineMs: number;
  declare readonly resolve: (value: never) => void;
  declare readonly fail: (error: SlotmeshError) => void;

  constructor(tracking: Tracking, timeoutMs: number, nowMs: number, resolve: Call['resolve'], reject: Call['fail']) {
    this.tracking = tracking;
    this.timeoutMs = timeoutMs;
    this.deadlineMs = nowMs + timeoutMs;
    this.resolve = resolve;
    this.fail = reject;
  }

  get hearsOfFailure(): boolean {
    return false;
  }

  reply(value: unknown): void {
    this.resolve(value as never);
  }

  end(): void {
    if (this.tracking === Tracking.none) this.resolve(undefined as never);
    else this.fail(new SlotmeshError('NO_REPLY', 'the flow ended without a reply', 'applied'));
  }
}
