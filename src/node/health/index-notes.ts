import type { IndexTrouble } from '../../wire/index-calls.ts';

/** What `status` says of indexes, from the troubles of all nodes. */
export function notesOnIndexes(troubles: readonly IndexTrouble[]): string[] {
  const byIndex = new Map<string, IndexTrouble[]>();
  for (const trouble of troubles) {
    const name = `index "${trouble.index}" of unit "${trouble.unit}"`;
    byIndex.set(name, [...(byIndex.get(name) ?? []), trouble]);
  }
  return [...byIndex].flatMap(([name, own]) => {
    const sum = (figure: (trouble: IndexTrouble) => number): number => own.reduce((all, it) => all + figure(it), 0);
    const [unbuilt, evicted] = [sum((it) => it.unbuilt), sum((it) => it.evicted)];
    const failed = own.flatMap((it) => it.failed ?? []);
    const notes: string[] = [];
    if (failed[0]) {
      const keys = sum((it) => it.failed?.keys ?? 0);
      const least = failed.every(({ isExact }) => isExact) ? '' : 'at least ';
      const which = keys === 1 && !least ? 'key' : `${least}${keys} keys, such as`;
      notes.push(`${name} leaves out ${which} ${JSON.stringify(failed[0].key)}: ${failed[0].cause}`);
    }
    if (unbuilt > 0) notes.push(`${name} is being built, with ${unbuilt} slots to go; queries wait for it`);
    if (evicted > 0) {
      notes.push(`${name} does not fit in memory, so queries read up to ${evicted} slots; raise --state-memory-mb`);
    }
    return notes;
  });
}
