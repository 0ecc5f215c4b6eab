// How a value lies in etcd, which keeps every write until it is compacted: in compressed parts, of which a change writes
// only those that differ, and a manifest that each change writes.
import { createHash } from 'node:crypto';
import { constants, deflateRawSync, inflateRawSync } from 'node:zlib';
import { SlotmeshError } from '../base/errors.ts';

export interface Put {
  readonly key: string;
  readonly value: string;
}

/** A value, and the parts in which it is stored. It has none if 0.1.0 wrote it, whole, in the manifest's place. */
export interface Stored {
  readonly bytes: Buffer;
  readonly parts: readonly Buffer[];
}

/** A manifest's first byte. A whole topology starts with its format, so 0.1.0 takes this for a newer one. */
const manifestMark = 0xff;

export const base64 = (data: string | Uint8Array): string => Buffer.from(data).toString('base64');

/** Keys and values are in base64, as etcd's gateway has them. */
export class EtcdLayout {
  readonly manifestKey: string;
  readonly partKeys: { readonly key: string; readonly range_end: string };
  readonly #name: string;
  readonly #split: (bytes: Buffer) => Buffer[];

  constructor(name: string, split: (bytes: Buffer) => Buffer[]) {
    this.#name = name;
    this.#split = split;
    this.manifestKey = base64(name);
    // A slash is the character after the dot.
    this.partKeys = { key: base64(`${name}.`), range_end: base64(`${name}/`) };
  }

  /** The writes that put these bytes in the place of `before`. They must be made in one transaction. */
  write(given: Uint8Array, before?: Stored): { puts: Put[]; stored: Stored } {
    const bytes = Buffer.from(given.buffer, given.byteOffset, given.length);
    const parts = this.#split(bytes);
    const puts = parts.flatMap((part, at) =>
      before?.parts[at]?.equals(part)
        ? []
        : { key: this.#keyOf(at), value: base64(deflateRawSync(part, { level: constants.Z_BEST_SPEED })) },
    );
    puts.push({ key: this.manifestKey, value: base64(manifestOf(bytes, parts.length)) });
    return { puts, stored: { bytes, parts } };
  }

  read(manifestValue: string, rows: readonly Partial<Put>[]): Stored {
    const manifest = Buffer.from(manifestValue, 'base64');
    if (manifest[0] !== manifestMark) return { bytes: manifest, parts: [] };
    const values = new Map(rows.map(({ key, value }) => [key, value]));
    const parts = Array.from({ length: manifest[1]! }, (_, at) => inflated(values.get(this.#keyOf(at))));
    const bytes = Buffer.concat(parts);
    if (manifestOf(bytes, parts.length).equals(manifest)) return { bytes, parts };
    const cause = `the keys ${this.#name}.* do not match ${this.#name}, as when some were deleted or put back`;
    throw new SlotmeshError('DATA_DAMAGED', `a whole topology in etcd: ${cause}`);
  }

  #keyOf(part: number): string {
    return base64(`${this.#name}.${part}`);
  }
}

function manifestOf(bytes: Buffer, parts: number): Buffer {
  return Buffer.concat([Buffer.of(manifestMark, parts), createHash('sha256').update(bytes).digest()]);
}

/** Empty for a part that is missing or damaged, which the checksum then shows. */
function inflated(value = ''): Buffer {
  try {
    return inflateRawSync(Buffer.from(value, 'base64'));
  } catch {
    return Buffer.alloc(0);
  }
}
