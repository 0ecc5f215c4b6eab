import { type Closing, layouts, type Timed } from './units.ts';

/** The windows of one key's marks, worked out from the whole list at once. */
export function expectedWindows(marks: readonly Timed[]): Closing[] {
  const { tumbling, sliding, gap } = layouts;
  return [
    ...aligned('tumbling', marks, tumbling.size, tumbling.size),
    ...aligned('sliding', marks, sliding.size, sliding.slide),
    ...gapped(marks, gap.gap),
  ];
}

function aligned(window: string, marks: readonly Timed[], sizeMs: number, slideMs: number): Closing[] {
  const byStart = new Map<number, Closing>();
  for (const { time, number } of marks) {
    for (let start = time - (time % slideMs); start + sizeMs > time; start -= slideMs) {
      if (!byStart.has(start)) byStart.set(start, { window, start, end: start + sizeMs, numbers: [] });
      byStart.get(start)!.numbers.push(number);
    }
  }
  return [...byStart.values()];
}

function gapped(marks: readonly Timed[], gapMs: number): Closing[] {
  const found: Closing[] = [];
  for (const { time, number } of marks.toSorted((a, b) => a.time - b.time)) {
    if (time >= (found.at(-1)?.end ?? 0)) found.push({ window: 'gap', start: time, end: 0, numbers: [] });
    found.at(-1)!.end = time + gapMs;
    found.at(-1)!.numbers.push(number);
  }
  return found;
}
