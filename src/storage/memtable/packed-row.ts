// A row as a partition holds it, known by where it starts: its state, the length of its name, the room for its value, the
// name and the value. Checkpoints store these bytes as they are.

/** The first byte is one of these, or else counts the bytes of room that the value leaves unused. */
export const State = { unusedMax: 253, deleted: 254, moved: 255 } as const;

/** In place of a name's length, it says that the length and the room follow in four bytes each. */
const isLong = 255;
const shortHeadBytes = 3;
export const headBytesMax = 10;

export function stateOf(view: DataView, row: number): number {
  return view.getUint8(row);
}

export function nameStartOf(view: DataView, row: number): number {
  return row + (view.getUint8(row + 1) === isLong ? headBytesMax : shortHeadBytes);
}

/** Also where the name ends. */
export function valueStartOf(view: DataView, row: number): number {
  const length = view.getUint8(row + 1);
  return length === isLong ? row + headBytesMax + view.getInt32(row + 2, true) : row + shortHeadBytes + length;
}

export function roomOf(view: DataView, row: number): number {
  return view.getUint8(row + 1) === isLong ? view.getInt32(row + 6, true) : view.getUint8(row + 2);
}

/** Where the next row starts. */
export function endOf(view: DataView, row: number): number {
  return valueStartOf(view, row) + roomOf(view, row);
}

/** Writes all of a row's head but its state, and returns where its name starts. */
export function writeHead(view: DataView, row: number, nameLength: number, room: number): number {
  if (nameLength < isLong && room < 256) {
    view.setUint8(row + 1, nameLength);
    view.setUint8(row + 2, room);
    return row + shortHeadBytes;
  }
  view.setUint8(row + 1, isLong);
  view.setInt32(row + 2, nameLength, true);
  view.setInt32(row + 6, room, true);
  return row + headBytesMax;
}
