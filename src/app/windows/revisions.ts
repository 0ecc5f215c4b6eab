// Closed windows that are kept for `reviseMs`, so that a late event can still be applied to them.
import { copyValue } from '../../base/codec.ts';
import { list } from '../big-list.ts';
import type { Ledger, Pane, Span } from './ledger.ts';

export interface KeptPane extends Pane {
  /** Of its last close. */
  revision: number;
  /** An event to close it again is on its way. */
  isRevised: boolean;
  /** It goes with that close. */
  isExpired: boolean;
}

const nameOf = (start: number): string => `kept:${start}`;

/** Returns whether it is the first in line to be forgotten. */
export function keepPane(ledger: Ledger, pane: Pane, forgetMs: number): boolean {
  const { start, end } = pane;
  const kept: KeptPane = { ...copyValue(pane), revision: 0, isRevised: false, isExpired: false };
  ledger.entries.set(nameOf(start), kept);
  ledger.stored.kept ??= list();
  return ledger.stored.kept.push([forgetMs, start, end]) === 1;
}

/** The kept window that is this span, or holds it. */
export function keptPane(ledger: Ledger, { start, end }: Span): KeptPane | undefined {
  const at = (start: number): KeptPane | undefined => ledger.entries.get(nameOf(start)) as KeptPane | undefined;
  const same = at(start);
  if (same || end - start > 1) return same && same.end >= end ? same : undefined;
  // A gap window, whose span only the list knows.
  for (let index = (ledger.stored.kept?.length ?? 0) - 1; index >= 0; index--) {
    const [, from, to] = ledger.stored.kept!.at(index)!;
    if (from <= start && end <= to) return at(from);
  }
  return undefined;
}

/** Returns a copy of it for its next close, which may change what it is given. */
export function nextRevision(ledger: Ledger, span: Span): KeptPane {
  const kept = keptPane(ledger, span)!;
  kept.revision++;
  kept.isRevised = false;
  if (kept.isExpired) ledger.entries.delete(nameOf(kept.start));
  return copyValue(kept);
}

/** Returns when the next is to be forgotten. */
export function forgetPanes(ledger: Ledger, nowMs: number, countMax: number): number | undefined {
  const { kept } = ledger.stored;
  for (let left = countMax; left > 0 && kept?.length && kept.at(0)![0] <= nowMs; left--) {
    const name = nameOf(kept.shift()![1]);
    const pane = ledger.entries.get(name) as KeptPane | undefined;
    if (pane?.isRevised) pane.isExpired = true;
    else ledger.entries.delete(name);
  }
  return kept?.at(0)?.[0];
}
