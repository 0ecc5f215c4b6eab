// A timer's row holds its time, the id of its setting, and its firing: an event's name, the payload and, for a
// schedule, its cron expression and zone. After its first tick, a schedule's also holds the id of its first setting.
import { type Recurrence, recurrenceOf } from '../../app/cron.ts';
import type { Alarm } from '../../app/windows/event-time.ts';
import { limits } from '../../base/limits.ts';
import { Reader } from '../../base/reader.ts';
import type { Writer } from '../../base/writer.ts';

export interface TimerRow {
  readonly when: number | Alarm;
  readonly sender: string;
  readonly number: number;
  readonly firing: Buffer;
  readonly event: string;
  /** Encoded. */
  readonly payload: Buffer;
  readonly recurrence: Recurrence | undefined;
  readonly firstId?: string | undefined;
}

export function writeFiring(writer: Writer, event: string, payload: unknown, recurrence?: Recurrence): void {
  writer.text(event);
  writer.value(payload, 'payload', limits.eventBytes);
  if (!recurrence) return;
  writer.text(recurrence.cron);
  writer.text(recurrence.timeZone);
}

/** For an alarm the time is NaN, and the alarm follows. */
export function writeWhen(writer: Writer, when: number | Alarm): void {
  if (typeof when === 'number') writer.f64(when);
  else for (const value of [Number.NaN, when.atMs, when.endMs, when.startMs]) writer.f64(value);
}

export function readWhen(reader: Reader): number | Alarm {
  const firesMs = reader.f64();
  return Number.isNaN(firesMs) ? { atMs: reader.f64(), endMs: reader.f64(), startMs: reader.f64() } : firesMs;
}

export function readTimerRow(row: Buffer): TimerRow {
  const reader = new Reader(row);
  const [when, sender, number] = [readWhen(reader), reader.text(), reader.uint()];
  const [start, event, payload] = [reader.at, reader.text(), reader.bytes()];
  const recurrence = reader.done ? undefined : recurrenceOf({ cron: reader.text(), timeZone: reader.text() });
  const firing = row.subarray(start, reader.at);
  return { when, sender, number, firing, event, payload, recurrence, firstId: reader.done ? undefined : reader.text() };
}
