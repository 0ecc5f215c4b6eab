// A waiting event as it is stored: its entry, and how far it has got.
import { Reader } from '../../base/reader.ts';
import type { Writer } from '../../base/writer.ts';
import { Entry, writeEntry } from '../../wire/entry.ts';
import type { Suspicion } from '../../wire/events-frame.ts';
import { Task } from '../execute/task.ts';
import type { Mailbox } from './mailbox.ts';
import { separator } from './rows.ts';

export function rowOf({ name }: Mailbox, number: number): string {
  return name + separator + number;
}

export function writeMail(writer: Writer, { event, tries, timer, retryMs, isUnbegun }: Task): void {
  writer.text(event.sender);
  writer.uint(event.number);
  writeEntry(writer, event);
  writer.uint(tries);
  writer.text(timer ?? '');
  if (retryMs > 0 || isUnbegun) writer.f64(retryMs);
  if (isUnbegun) writer.u8(1);
}

export function readMail({ slot, name }: Mailbox, row: Buffer, suspicion: Suspicion): Task {
  const reader = new Reader(row);
  const [sender, number] = [reader.text(), reader.uint()];
  const task = new Task(new Entry(reader, slot, sender, number), suspicion);
  task.tries = reader.uint();
  task.timer = reader.text() || undefined;
  task.retryMs = reader.done ? 0 : reader.f64();
  task.isUnbegun = !reader.done;
  task.mayHaveRun &&= !task.isUnbegun;
  task.key = name.startsWith('k') ? name.slice(1) : undefined;
  return task;
}
