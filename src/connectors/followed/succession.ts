// Which rotated files are done with, and which come after a position. No I/O.
import { hashText } from '../../base/hash.ts';
import { type Generation, isPacked } from './contents.ts';
import { type EarlierMark, earlierMax, type FilePosition, leadBytesMax, markOf, startsWith } from './position.ts';

export interface Succession {
  /** What is still to be read before the live file, oldest first. */
  readonly later: readonly Generation[];
  /** Files that were never read, and whose names do not follow that of the last one that was. */
  readonly strangers: readonly Generation[];
}

/** Compression may round a file's time down to this. */
const timeGrainMs = 1000;

/** Whether `copy` may have been copied from `original`, which may have grown since. */
export function isCopyOf(copy: Generation, original: Generation): boolean {
  return copy.start === original.start && copy.lead.equals(original.lead.subarray(0, copy.lead.length));
}

/** Of too many, both ends are kept: numbers may run either way, and what lies between two is as old as they are. */
export function marksOf(generations: readonly Generation[]): EarlierMark[] {
  const excess = Math.max(generations.length - earlierMax, 0);
  return generations.toSpliced(earlierMax / 2, excess).map((generation) => {
    const mark = markOf(generation.lead);
    return mark[0] === leadBytesMax || isPacked(generation) ? mark : [...mark, fileOf(generation)];
  });
}

/** Short, since a position may hold hundreds. */
function fileOf({ inode, bornNs }: Generation): number {
  return hashText(`${inode} ${bornNs}`) & 0xffff;
}

/** The rotated files that are done with. `own` is the position's generation, if it is known. */
export function earlierOf(rotated: readonly Generation[], position: FilePosition, own?: Generation): Set<Generation> {
  if (!position.earlier) return earlierByTime(rotated, position.modifiedMs!, own);
  const marks = [...position.earlier];
  const earlier = new Set<Generation>();
  // Generations may start alike, so a mark stands for one file only, the oldest that has it.
  const claim = (generation: Generation, fits: (mark: EarlierMark) => boolean): void => {
    if (generation === own || earlier.has(generation)) return;
    const index = marks.findIndex((mark) => fits(mark) && startsWith(generation.lead, mark));
    if (index < 0) return;
    marks.splice(index, 1);
    earlier.add(generation);
  };
  for (const generation of rotated) {
    if (own && follows(rotated, generation, own) && generation.lead.equals(own.lead)) continue;
    claim(generation, ([length]) => length === generation.lead.length);
  }
  // A short file may have grown since it was marked.
  for (const generation of rotated) {
    if (own && follows(rotated, generation, own)) continue;
    const itself = fileOf(generation);
    claim(generation, ([, , file]) => file === itself || file === 'any');
  }
  return earlier;
}

/** A position of 0.1.0 has only a time. Names go before it, since compression may give an old file a new time. */
function earlierByTime(rotated: readonly Generation[], modifiedMs: number, own?: Generation): Set<Generation> {
  const isEarlier = (generation: Generation): boolean => {
    if (!own || !isKin(generation, own)) return generation.modifiedMs <= modifiedMs;
    if (own.number === undefined) return !follows(rotated, generation, own);
    if (follows(rotated, generation, own)) return generation.modifiedMs <= modifiedMs - timeGrainMs;
    return generation.modifiedMs <= modifiedMs || (isPacked(generation) && !isPacked(own));
  };
  return new Set(rotated.filter((generation) => generation !== own && isEarlier(generation)));
}

/** What follows a rotated generation or, without one, the earlier ones. */
export function successionOf(rotated: readonly Generation[], position: FilePosition, own?: Generation): Succession {
  const earlier = earlierOf(rotated, position, own);
  const isUnread = (generation: Generation): boolean => generation !== own && !earlier.has(generation);
  const later = rotated
    .filter((generation, index) => index === 0 || !isKin(generation, rotated[index - 1]!))
    .flatMap((first) => {
      // Rotation has shown how it names this file, so a name of another pattern is another program's.
      if (own?.base === first.base && first.pattern !== undefined && !isKin(first, own)) return [];
      const kin = oldestFirst(
        rotated.filter((generation) => isKin(generation, first)),
        earlier,
        own,
      );
      const last = own && isKin(first, own) ? kin.indexOf(own) : kin.findLastIndex((other) => earlier.has(other));
      return kin.slice(last + 1).filter(isUnread);
    });
  const isComplete = position.earlier !== undefined && position.earlier.length < earlierMax;
  const isStranger = (generation: Generation): boolean =>
    isUnread(generation) && !later.includes(generation) && !(own && isCopyOf(generation, own));
  return { later, strangers: isComplete ? rotated.filter(isStranger) : [] };
}

/** logrotate's numbers rise with age, and Log4j's fall. Where the known files stand shows which is the case. */
function oldestFirst(kin: Generation[], earlier: ReadonlySet<Generation>, own: Generation | undefined): Generation[] {
  const highest = kin.findIndex((generation) => generation === own || earlier.has(generation));
  const [known, above] = [kin[highest], kin[highest - 1]];
  if (known?.number === undefined) return kin;
  const below = kin.slice(highest + 1);
  if (below.some((generation) => generation === own)) return kin;
  if (known === own && below.some((generation) => earlier.has(generation))) return kin.toReversed();
  const growsUpward = above?.number === known.number + 1 && !isCopyOf(above, known);
  return growsUpward && below.every((generation) => earlier.has(generation)) ? kin.toReversed() : kin;
}

function isKin(one: Generation, other: Generation): boolean {
  return one.base === other.base && one.pattern === other.pattern;
}

function follows(rotated: readonly Generation[], generation: Generation, own: Generation): boolean {
  return isKin(generation, own) && rotated.indexOf(generation) > rotated.indexOf(own);
}
