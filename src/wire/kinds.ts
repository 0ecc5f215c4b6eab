/** The first byte of each frame on a data link. */
export const Kind = {
  /** A batch of events from one sender. */
  events: 1,
  /** The answers to one such batch. */
  answers: 2,
  call: 3,
  result: 4,
  /** An owner's record, for a backup to keep. */
  record: 5,
  /** How many of this link's records the backup has on disk. */
  kept: 6,
  ping: 7,
  pong: 8,
  /** As a link's first frame: pass all the rest on to this address. */
  relay: 9,
} as const;
