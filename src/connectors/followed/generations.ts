// A followed file's generations are the file at its path and those that rotation has made of it. They are found and
// ordered by their names.
import { readdir, readlink, realpath, stat } from 'node:fs/promises';
import { basename, dirname, extname, join, resolve } from 'node:path';
import { SlotmeshError } from '../../base/errors.ts';
import { unlessMissing } from '../../storage/files.ts';

export interface Listed {
  readonly path: string;
  readonly inode: string;
  /** Tells it from an earlier file whose inode it was given. */
  readonly bornNs: bigint;
  readonly size: number;
  readonly modifiedMs: number;
  /** The path at which it was written: the followed one, or one that this led to as a link. */
  readonly base: string;
  /** How rotation named it, such as `app.log.#`. Only names of one pattern can be put in order. */
  readonly pattern: string | undefined;
  /** What stands for the `#`, unless that is a date. */
  readonly number: number | undefined;
}

export interface Listing {
  /** Oldest first within each pattern, if numbers rise with age. Empty files are left out. */
  readonly rotated: readonly Listed[];
  readonly live: Listed | undefined;
  /** A generation is away under a temporary name. */
  readonly isRotating: boolean;
  /** Differs once a rotation has happened. */
  readonly layout: string;
}

/** What rotation adds to a name: a number or a date. */
const suffix = /^([._-])(\d[\d._T-]*?)(\.log)?$/;
/** Before the extension a bare number is not enough, since `worker-2.log` is no generation of `worker.log`. */
const infix = /^(\.(?=\d+$)|[._-](?=\d{4}-?\d\d-?\d\d))([\d._T-]*)$/;
/** Anything longer is a date. */
const counter = /^\d{1,5}$/;
/** logrotate's `renamecopy` keeps `NAME.tmp` while it runs a script and copies. An older one was left behind. */
const rotatingMsMax = 60_000;
/** The kernel's limit. */
const linksMax = 40;

const byName = new Intl.Collator('en', { numeric: true }).compare;

/** `lastBase` is where the generation that is being read was written. */
export async function listGenerations(path: string, rotatedDir?: string, lastBase: string = path): Promise<Listing> {
  const target = await targetOf(path);
  const live = await listedAt(path, { base: target, pattern: undefined, number: undefined });
  const bases = new Set([path, lastBase, ...(await targetsBetween(lastBase, target)), target]);
  const rotated = new Map<string, Listed>();
  for (const base of bases) {
    // A link's target may have gone with its folder, but the followed path's own folder must be there.
    const names = (await (base === path ? readdir(dirname(base)) : unlessMissing(readdir(dirname(base))))) ?? [];
    const paths = names.map((name) => join(dirname(base), name));
    if (rotatedDir !== undefined) paths.push(...(await readdir(rotatedDir)).map((name) => join(rotatedDir, name)));
    for (const listed of await rotatedFrom(base, paths)) {
      // Through a link, one file may be found under two names.
      const isNew = listed.inode !== live?.inode && !rotated.has(listed.inode);
      if (isNew && listed.size > 0) rotated.set(listed.inode, listed);
    }
  }
  const temporary = await unlessMissing(stat(`${target}.tmp`));
  const all = [...rotated.values(), ...(live ? [live] : [])];
  return {
    rotated: [...rotated.values()],
    live,
    isRotating: temporary !== undefined && Date.now() - temporary.ctimeMs < rotatingMsMax,
    layout: all.map(({ inode, path, size }) => `${inode} ${size > 0} ${path}`).join('\n'),
  };
}

/** Where a link leads, also while rotation has taken the file there away. */
async function targetOf(path: string): Promise<string> {
  let target = path;
  for (let links = 0; links < linksMax; links++) {
    const next = await readlink(target).catch(() => undefined);
    if (next === undefined) break;
    target = resolve(await realpath(dirname(target)), next);
  }
  return target;
}

/** A link that led to `3.log` and now leads to `6.log` has also led to those between. */
async function targetsBetween(from: string, to: string): Promise<string[]> {
  const patternOf = (path: string): string => join(dirname(path), basename(path).replace(/\d+/g, '#'));
  if (from === to || patternOf(from) !== patternOf(to)) return [];
  const names = (await unlessMissing(readdir(dirname(to)))) ?? [];
  return [...new Set(names.map((name) => join(dirname(to), name.replace(/\.gz$/, ''))))]
    .filter((path) => patternOf(path) === patternOf(to) && byName(from, path) < 0 && byName(path, to) < 0)
    .sort(byName);
}

type Naming = Pick<Listed, 'base' | 'pattern' | 'number'>;

/** The base itself comes last: it is a rotated file too once its link leads elsewhere. */
async function rotatedFrom(base: string, paths: readonly string[]): Promise<Listed[]> {
  const all = new Set(paths);
  const named = [...all].flatMap((path) => {
    const plain = path.replace(/\.gz$/, '');
    // While both exist, the compressed file is still being written.
    if (plain !== path && all.has(plain)) return [];
    const naming = plain === base ? { base, pattern: undefined, number: undefined } : namingOf(basename(plain), base);
    return naming ? { path, name: basename(plain), naming } : [];
  });
  named.sort(
    ({ name, naming }, other) =>
      Number(naming.pattern === undefined) - Number(other.naming.pattern === undefined) ||
      byName(naming.pattern ?? '', other.naming.pattern ?? '') ||
      (other.naming.number ?? 0) - (naming.number ?? 0) ||
      byName(name, other.name),
  );
  const found = await Promise.all(named.map(({ path, naming }) => listedAt(path, naming, true)));
  return found.filter((listed) => listed !== undefined);
}

function namingOf(name: string, base: string): Naming | undefined {
  const live = basename(base);
  const extension = extname(live);
  const stem = basename(live, extension);
  const isAround = name.startsWith(stem) && name.endsWith(extension);
  const after = name.startsWith(live) ? suffix.exec(name.slice(live.length)) : null;
  const match = after ?? (isAround ? infix.exec(name.slice(stem.length, name.length - extension.length)) : null);
  if (!match) return undefined;
  const number = counter.test(match[2]!) ? Number(match[2]) : undefined;
  const added = `${match[1]}${number === undefined ? 'DATE' : '#'}`;
  return { base, number, pattern: after ? `${live}${added}${after[3] ?? ''}` : `${stem}${added}${extension}` };
}

async function listedAt(path: string, naming: Naming, mayBeOther = false): Promise<Listed | undefined> {
  const stats = await unlessMissing(stat(path, { bigint: true }));
  if (!stats || (mayBeOther && !stats.isFile())) return undefined;
  if (!stats.isFile()) throw new SlotmeshError('BAD_INPUT', `${path} is not a regular file, so it cannot be followed`);
  const modifiedMs = Number(stats.mtimeNs / 1000n) / 1000;
  return { path, inode: String(stats.ino), bornNs: stats.birthtimeNs, size: Number(stats.size), modifiedMs, ...naming };
}

export async function inodeAt(path: string): Promise<string | undefined> {
  return (await unlessMissing(stat(path, { bigint: true })))?.ino.toString();
}
