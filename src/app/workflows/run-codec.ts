// Most runs are only a status and bytes, and the general codec would take longer over those than their packing does.
import { limits } from '../../base/limits.ts';
import { copyOf } from '../../base/writer.ts';
import type { StateCodec } from '../unit.ts';
import type { StoredRun } from './stored-run.ts';

const statuses = ['running', 'done', 'failed'] as const;

/** MessagePack's tag for bytes whose length follows in two, the higher first. */
const bytesTag = 0xc5;
const headBytes = 3;
const fieldsBytes = 9;
const lengthMax = 0xffff;

/** Writes a run as one string of bytes: its status, `idleSinceMs` or 0, and `packed`. One with collections stays an object. */
export const runCodec: StateCodec = {
  write(writer, run: StoredRun | null) {
    if (!run || fieldsBytes + run.packed.length > lengthMax || hasCollections(run)) {
      writer.value(run, 'state', limits.stateBytes);
      return;
    }
    const length = fieldsBytes + run.packed.length;
    writer.uint(headBytes + length);
    writer.u8(bytesTag);
    writer.u8(length >> 8);
    writer.u8(length);
    writer.u8(statuses.indexOf(run.status));
    writer.f64(run.idleSinceMs ?? 0);
    writer.raw(run.packed);
  },

  read(reader): StoredRun | null {
    const { at, buffer } = reader;
    const start = reader.skip(reader.uint());
    if (buffer[start] !== bytesTag) return reader.over(buffer, at, reader.end).value();
    return {
      status: statuses[buffer[start + headBytes]!]!,
      idleSinceMs: buffer.readDoubleLE(start + headBytes + 1) || undefined,
      packed: copyOf(buffer, start + headBytes + fieldsBytes, reader.at),
    };
  },
};

function hasCollections(run: StoredRun): boolean {
  for (const field in run) if (field !== 'status' && field !== 'packed' && field !== 'idleSinceMs') return true;
  return false;
}
