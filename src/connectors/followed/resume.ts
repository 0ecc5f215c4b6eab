// Finds a position among the generations, and where reading goes on from it.
import type { FileHandle } from 'node:fs/promises';
import { basename } from 'node:path';
import { type Generation, openGeneration, withLead } from './contents.ts';
import type { Listing } from './generations.ts';
import { type FilePosition, holds, leadBytesMax, positionAfter, startsAlike, startsWith } from './position.ts';
import { earlierOf, isCopyOf, marksOf, successionOf } from './succession.ts';

export interface Generations {
  readonly rotated: readonly Generation[];
  readonly live: Generation | undefined;
}

/** A generation to read from a position in it, or a gap to report and the position after that. */
export type Step = { readonly position: FilePosition } & (
  | { readonly generation: Generation }
  | { readonly gap: string }
);

/** Files without text are left out. */
export async function generationsOf({ rotated, live }: Listing): Promise<Generations> {
  const all: Generation[] = [];
  for (const listed of rotated) all.push(await withLead(listed));
  return { rotated: all.filter(({ lead }) => lead.length > 0), live: live && (await withLead(live)) };
}

/** What was rotated before the source first ran is not its to read. A copy of the live file may yet become its own. */
export function firstPosition(rotated: readonly Generation[], live: Generation): FilePosition {
  const earlier = rotated.filter((generation) => generation !== rotated.at(-1) || !isCopyOf(generation, live));
  return positionAfter(marksOf(earlier), live.inode, live.base);
}

/** Goes on in the position's generation or, if that is finished or gone, the next. Gives nothing if there is none yet. */
export async function resume(generations: Generations, position: FilePosition): Promise<Step | undefined> {
  const { rotated, live } = generations;
  const found = await locate(generations, position);
  const own = found?.generation;
  if (own && found.holds && !(position.isFinished && own !== live && found.size === position.offset)) {
    const earlier = marksOf(earlierThan(own, generations, position));
    const { modifiedMs: _, ...kept } = position;
    return { generation: own, position: { ...kept, earlier, inode: own.inode, base: own.base, isFinished: false } };
  }

  const succession = successionOf(rotated, position, own);
  // logrotate's `copy` leaves the live file as it is. Before its first line, 0.1.0 kept no inode.
  const mayBeCopied = live !== undefined && (live.inode === position.inode || position.inode === '');
  const isCopy = (generation: Generation): boolean => mayBeCopied && isCopyOf(generation, live);
  const earlier = marksOf(rotated.filter((generation) => !succession.later.includes(generation)));
  // A generation that is gone may come back under a rotated name.
  if (!own && position.lead) earlier.push([...position.lead, 'any']);
  const next = succession.later.find((generation) => !isCopy(generation)) ?? live;
  if (!next && !own && rotated.length === 0) return undefined;

  const gaps = succession.strangers.map(
    ({ path }) => `${basename(path)} was not read, since its name does not follow that of the last file read`,
  );
  if (position.offset > 0 && !position.isFinished && !found?.holds) gaps.unshift(lossAfter(position));
  const base = position.base ?? (own ?? next ?? rotated[0]!).base;
  if (gaps.length > 0) return { gap: gaps.join('; '), position: positionAfter(earlier, position.inode, base) };
  return (
    next && { generation: next, position: { ...positionAfter(earlier, next.inode, next.base), isFinished: false } }
  );
}

export function lossAfter({ line }: FilePosition): string {
  return `the file was truncated or replaced, and no rotated file has its line ${line}; any lines after that are lost`;
}

/** The rotated files that are done with while a generation is being read. */
function earlierThan(own: Generation, { rotated, live }: Generations, position: FilePosition): Generation[] {
  if (own === live) {
    // A copy is needed if the file is then truncated.
    const earlier = earlierOf(rotated, position);
    return rotated.filter((generation) => earlier.has(generation) || !isCopyOf(generation, own));
  }
  const { later, strangers } = successionOf(rotated, position, own);
  return rotated.filter((generation) => ![own, ...later, ...strangers].includes(generation));
}

/** Whether the writer has moved on from the position's generation: a later one has something in it. */
export async function hasSuccessor(listing: Listing, position: FilePosition): Promise<boolean> {
  if (listing.live && listing.live.inode !== position.inode && listing.live.size > 0) return true;
  const generations = await generationsOf(listing);
  const found = await locate(generations, position);
  return successionOf(generations.rotated, position, found?.generation).later.length > 0;
}

interface Located {
  readonly generation: Generation;
  readonly size: number;
  /** Lines written between a copy and the truncation may have been read, and then the copy ends before the position. */
  readonly holds: boolean;
}

async function locate({ rotated, live }: Generations, position: FilePosition): Promise<Located | undefined> {
  const { offset, lead, inode } = position;
  if (offset === 0) return undefined;
  const earlier = earlierOf(rotated, position);
  const mayStartAlike = (generation: Generation): boolean =>
    lead ? startsWith(generation.lead, lead) : generation.start > 0 || startsWith(generation.lead, position.head);
  const isKnown = (generation: Generation): boolean =>
    earlier.has(generation) && (position.earlier?.some(([length]) => length === generation.lead.length) ?? false);
  // Only what lies past the lead can tell a generation from an earlier one that starts alike.
  const isCandidate = (generation: Generation): boolean =>
    mayStartAlike(generation) &&
    (!isKnown(generation) || generation.inode === inode || offset - generation.start >= leadBytesMax);
  const candidates = [...rotated, ...(live ? [live] : [])].filter(isCandidate);
  const holding = (generation: Generation): Promise<Located | undefined> =>
    inspect(generation, true, (file) => holds(file, generation.lead, position));

  const renamed = candidates.find((generation) => generation !== live && generation.inode === inode);
  let found = renamed && (await holding(renamed));
  if (found) return found;
  // Of those that hold the position the oldest is taken, unless it is a copy of a newer one.
  for (const generation of candidates.toReversed()) {
    const newer = found?.generation;
    const isCopy = newer && (newer !== live || newer.inode === inode) && isCopyOf(generation, newer);
    if (!isCopy && !(found && isKnown(generation))) found = (await holding(generation)) ?? found;
  }
  // Only a file that was truncated in place has such a copy. Any other short file merely has the same first line.
  if (found || position.isFinished || live?.inode !== inode) return found;
  return shortCopy(
    rotated.filter((generation) => !earlier.has(generation)),
    position,
  );
}

/** The last of the copies, if the oldest unread file is one. */
async function shortCopy(unread: readonly Generation[], position: FilePosition): Promise<Located | undefined> {
  const { lead, offset } = position;
  let found: Located | undefined;
  for (const generation of unread) {
    if (found && !isCopyOf(found.generation, generation)) break;
    if (lead && generation.lead.length >= lead[0] && !startsWith(generation.lead, lead)) continue;
    found =
      (await inspect(generation, false, async (file, size) => size < offset && startsAlike(file, position))) ?? found;
  }
  return found;
}

async function inspect(
  generation: Generation,
  holds: boolean,
  test: (file: FileHandle, size: number) => Promise<boolean>,
): Promise<Located | undefined> {
  const file = await openGeneration(generation);
  try {
    const { size } = await file.stat();
    return (await test(file, size)) ? { generation, size, holds } : undefined;
  } finally {
    await file.close();
  }
}
