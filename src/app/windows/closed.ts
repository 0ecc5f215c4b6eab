// The stretches of time in which a key has had results. They are kept for good, so that no window closes twice, and
// apart from the time between them, so that a replay can still fill that.
import type { Ledger } from './ledger.ts';

type Stretch = [fromMs: number, toMs: number];

/** The last stretch is among the ledger's figures. Earlier ones gather in a small entry, and move on to a large one. */
const recentName = 'closed';
const olderName = 'closed:older';
const recentMax = 16;
/** Past this, the narrowest gaps count as closed too, so that a key does not grow for ever. */
const olderMax = 512;

export function isClosed(ledger: Ledger, time: number): boolean {
  if (time >= ledger.closedToMs) return false;
  if (time >= ledger.closedFromMs) return true;
  const holds = (name: string): boolean => stretchesOf(ledger, name).some(([from, to]) => time >= from && time < to);
  return holds(recentName) || holds(olderName);
}

export function noteClosed(ledger: Ledger, fromMs: number, toMs: number): void {
  const { closedFromMs, closedToMs } = ledger;
  if (fromMs <= closedToMs && toMs >= closedFromMs) {
    ledger.closedFromMs = Math.min(closedFromMs, fromMs);
    ledger.closedToMs = Math.max(closedToMs, toMs);
  } else if (toMs < closedFromMs) keep(ledger, [fromMs, toMs]);
  else {
    if (closedToMs > closedFromMs) keep(ledger, [closedFromMs, closedToMs]);
    ledger.closedFromMs = fromMs;
    ledger.closedToMs = toMs;
  }
}

function keep(ledger: Ledger, stretch: Stretch): void {
  const recent = merged([...stretchesOf(ledger, recentName), stretch], 0);
  if (recent.length <= recentMax) {
    ledger.entries.set(recentName, recent);
    return;
  }
  const all = merged([...stretchesOf(ledger, olderName), ...recent], 0);
  const gaps = all.slice(1).map(([from], index) => from - all[index]![1]);
  const surplus = all.length - olderMax;
  ledger.entries.set(olderName, surplus > 0 ? merged(all, gaps.sort((a, b) => a - b)[surplus - 1]!, surplus) : all);
  ledger.entries.delete(recentName);
}

/** In order, without the gaps that are narrower than `gapMs`, and without the earliest `count` that are no wider. */
function merged(stretches: readonly Stretch[], gapMs: number, count = Infinity): Stretch[] {
  const result: Stretch[] = [];
  let left = count;
  for (const [from, to] of stretches.toSorted((a, b) => a[0] - b[0])) {
    const last = result.at(-1);
    if (last && from - last[1] <= gapMs && (left-- > 0 || from - last[1] < gapMs)) last[1] = Math.max(last[1], to);
    else result.push([from, to]);
  }
  return result;
}

function stretchesOf({ entries }: Ledger, name: string): readonly Stretch[] {
  return (entries.get(name) as Stretch[] | undefined) ?? [];
}
