import { messageOf, SlotmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { checkPlain } from '../base/plain.ts';
import { recurrenceOf, type ScheduleOptions } from './cron.ts';
import { type AnyEvent, type EventType, keyOf, timeOf } from './event.ts';
import { checkName } from './name.ts';

/** A repeating event of the whole cluster. */
export interface Schedule {
  readonly name: string;
  readonly cron: string;
  readonly timeZone: string;
  readonly event: AnyEvent;
  readonly payload: unknown;
}

/**
 * Declares a schedule that fires once for the whole cluster. List it in `defineApp({ schedules })`.
 *
 * @example
 * const nightly = schedule('nightly', { cron: '0 3 * * *', timeZone: 'Europe/Berlin' }, Report, { kind: 'sales' });
 */
export function schedule<Payload>(
  name: string,
  options: ScheduleOptions,
  event: EventType<unknown, Payload, unknown>,
  payload: NoInfer<Payload>,
): Schedule {
  checkName("a schedule's name", name);
  try {
    const { cron, timeZone } = recurrenceOf(options);
    if (typeof event?.name !== 'string') throw new TypeError('it takes a name, { cron }, an event and a payload');
    checkPlain(payload, 'payload', limits.eventBytes);
    keyOf(event, payload);
    timeOf(event, payload);
    return { name, cron, timeZone, event, payload };
  } catch (error) {
    throw new SlotmeshError('BAD_APP', `schedule "${name}": ${messageOf(error)}`);
  }
}
