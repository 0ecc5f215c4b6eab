// A run as its unit's state. Every turn reads and writes all of it, so most is packed into bytes, without field names.
import { Reader } from '../../base/reader.ts';
import { Writer } from '../../base/writer.ts';
import { type BigList, list } from '../big-list.ts';
import type { EarlyEvents, RunRecord, RunStatus, StepRecord } from './record.ts';

export interface StoredRun extends EarlyEvents {
  readonly status: RunStatus;
  /** Once it has ended and nothing more can come for it. */
  readonly idleSinceMs?: number | undefined;
  readonly packed: Buffer;
  /** Unless they are packed. */
  readonly steps?: BigList<StepRecord>;
}

/** Past either, each step is a row of its own, so that a turn costs the same however long the run is. */
const packedStepsMax = 8;
const packedBytesMax = 2048;

const kinds = ['start', 'call', 'step', 'sleep', 'wait', 'undo'] as const;
/** Above a step's kind: which of its fields follow. */
const Has = { kind: 7, startMs: 8, endMs: 16, woke: 32, value: 64, rare: 128 } as const;

/** By index. Runs mostly take the same steps, so reading one makes no new texts. */
const lastNames: string[] = [];

const writer = new Writer();
const reader = new Reader(Buffer.alloc(0));

export function storedRun(run: RunRecord): StoredRun {
  const { status, endMs, result, early, parent, subject, stop, undoing, paused, received, isRetry } = run;
  const steps = spilledIfLarge(run);
  writer.length = 0;
  writer.text(run.id);
  writer.text(run.stamp);
  writer.uint(run.version);
  writer.uint(run.activation);
  writer.uint(run.bytes);
  writer.uint(run.busy);
  writer.uint(run.timers);
  writeAll(run.ended, writeIndex);
  writeAll(run.waits, writeIndex);
  writeAll(run.due, writeIndex);
  writeAll(run.waiters, writeBytes);
  writer.f64(endMs ?? 0);
  writer.bytes(result ?? none);
  const isPlain = (parent ?? subject ?? stop ?? undoing ?? paused ?? received ?? isRetry) === undefined;
  writeValue(isPlain ? null : { parent, subject, stop, undoing, paused, received, isRetry });
  if (Array.isArray(steps)) writeAll(steps, writeStep);
  const isIdle = endMs !== undefined && run.busy === 0 && run.waiters.length === 0;
  const stored = { status, idleSinceMs: isIdle ? endMs : undefined, packed: writer.take() };
  return Array.isArray(steps) && !early ? stored : { ...stored, ...early, ...(!Array.isArray(steps) && { steps }) };
}

/** Where the run's id is `likelyId`, that text is used and none is made. */
export function recordOf(stored: StoredRun, likelyId?: string): RunRecord {
  reader.over(stored.packed, 0, stored.packed.length);
  const run: RunRecord = {
    status: stored.status,
    id: reader.text(likelyId),
    stamp: reader.text(),
    version: reader.uint(),
    activation: reader.uint(),
    bytes: reader.uint(),
    busy: reader.uint(),
    timers: reader.uint(),
    ended: readAll(readIndex),
    waits: readAll(readIndex),
    due: readAll(readIndex),
    waiters: readAll(readBytes),
    endMs: reader.f64() || undefined,
    result: readResult(),
    steps: [],
  };
  const rare = readValue();
  if (rare) Object.assign(run, rare);
  run.steps = stored.steps ?? readAll(readStep);
  for (const field in stored) {
    if (field.startsWith('early ')) run.early = { ...run.early, [field]: stored[field as keyof EarlyEvents] };
  }
  return run;
}

function spilledIfLarge({ status, steps, bytes }: RunRecord): RunRecord['steps'] {
  const isSmall = steps.length <= packedStepsMax && (bytes <= packedBytesMax || status !== 'running');
  if (isSmall || !Array.isArray(steps)) return steps;
  const rows = list<StepRecord>();
  for (const step of steps) rows.push(step);
  return rows;
}

function writeStep(step: StepRecord): void {
  const { startMs, endMs, woke, value, error, open, tries, hasTimer, isInDoubt } = step;
  const isRare = Boolean(error || open || tries || hasTimer || isInDoubt);
  writer.u8(
    kinds.indexOf(step.kind) |
      (startMs === undefined ? 0 : Has.startMs) |
      (endMs === undefined ? 0 : Has.endMs) |
      (woke ? Has.woke : 0) |
      (value ? Has.value : 0) |
      (isRare ? Has.rare : 0),
  );
  writer.text(step.name);
  writer.uint(step.print);
  writer.uint(step.askedIn);
  if (startMs !== undefined) writer.f64(startMs);
  if (endMs !== undefined) writer.f64(endMs);
  if (woke) {
    writer.uint(woke[0]);
    writer.f64(woke[1]);
  }
  if (value) writer.bytes(value);
  if (isRare) writeValue([error ?? null, open ?? null, tries ?? 0, hasTimer === true, isInDoubt === true]);
}

function readStep(index: number): StepRecord {
  const has = reader.u8();
  lastNames[index] = reader.text(lastNames[index]);
  const step: StepRecord = {
    kind: kinds[has & Has.kind]!,
    name: lastNames[index],
    print: reader.uint(),
    askedIn: reader.uint(),
    startMs: has & Has.startMs ? reader.f64() : undefined,
    endMs: has & Has.endMs ? reader.f64() : undefined,
    woke: has & Has.woke ? [reader.uint(), reader.f64()] : undefined,
    value: has & Has.value ? reader.bytes() : undefined,
  };
  if (!(has & Has.rare)) return step;
  const [error, open, tries, hasTimer, isInDoubt] = readValue<never[]>();
  return Object.assign(step, { error: error ?? undefined, open: open ?? undefined, tries, hasTimer, isInDoubt });
}

const none = Buffer.alloc(0);
const writeIndex = (index: number): void => writer.uint(index);
const readIndex = (): number => reader.uint();
const writeBytes = (bytes: Buffer): void => writer.bytes(bytes);
const readBytes = (): Buffer => reader.bytes();
const writeValue = (value: unknown): void => void writer.value(value, 'a run', Number.POSITIVE_INFINITY);
const readValue = <Value>(): Value => reader.value<Value>();

/** No encoded value is empty. */
function readResult(): Buffer | undefined {
  const size = reader.uint();
  return size > 0 ? reader.buffer.subarray(reader.skip(size), reader.at) : undefined;
}

function writeAll<Item>(items: readonly Item[], write: (item: Item) => void): void {
  writer.uint(items.length);
  for (const item of items) write(item);
}

function readAll<Item>(read: (index: number) => Item): Item[] {
  // An empty array would grow to 17 places at its first item.
  const items = new Array<Item>(reader.uint());
  for (let index = 0; index < items.length; index++) items[index] = read(index);
  return items;
}
