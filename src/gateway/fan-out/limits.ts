export const fanOutLimits = {
  /** Up to this many keys, the owner sifts a partition. With more, naming them in each read costs more than it saves. */
  siftedKeys: 64,
  /** Of all pages that are kept for listeners who stopped in the middle of one, so that they need not read it again. */
  keptBytes: 32 * 1024 * 1024,
  /** Long enough for a socket that is being read to drain. */
  keptMs: 1000,
  /** How often a listener to a quiet key is told a later cursor. Far below any retention that outlasts a reconnect. */
  progressMs: 30_000,
  /** An idle watch asks again after this long, or up to twice that, so that those which began together drift apart. */
  watchMs: 30_000,
  /** How long the cluster may be out of reach before listeners are ended. */
  reachMs: 30_000,
};

export type FanOutLimits = typeof fanOutLimits;
