// Windows and joins, worked out from the whole list of events at once.

export interface Timed {
  readonly key: string;
  readonly id: number;
  readonly time: number;
  readonly isLeft: boolean;
}

export interface PlainWindow {
  readonly start: number;
  end: number;
  readonly ids: number[];
}

/** Of one key's events. */
export function plainAligned(events: readonly Timed[], sizeMs: number, slideMs = sizeMs): PlainWindow[] {
  const byStart = new Map<number, PlainWindow>();
  for (const { time, id } of events) {
    for (let start = Math.floor(time / slideMs) * slideMs; start + sizeMs > time; start -= slideMs) {
      if (!byStart.has(start)) byStart.set(start, { start, end: start + sizeMs, ids: [] });
      byStart.get(start)!.ids.push(id);
    }
  }
  return [...byStart.values()];
}

export function plainGaps(events: readonly Timed[], gapMs: number): PlainWindow[] {
  const found: PlainWindow[] = [];
  for (const { time, id } of events.toSorted((a, b) => a.time - b.time)) {
    if (time >= (found.at(-1)?.end ?? -Infinity)) found.push({ start: time, end: 0, ids: [] });
    found.at(-1)!.end = time + gapMs;
    found.at(-1)!.ids.push(id);
  }
  return found;
}

/** `1+2` for a pair, `1+` and `+2` for those that have none. */
export function plainJoin(events: readonly Timed[], withinMs: number): string[] {
  return events.flatMap((one) => {
    const partners = events.filter((it) => it.isLeft !== one.isLeft && Math.abs(it.time - one.time) <= withinMs);
    if (partners.length === 0) return one.isLeft ? `${one.id}+` : `+${one.id}`;
    return one.isLeft ? partners.map(({ id }) => `${one.id}+${id}`) : [];
  });
}
