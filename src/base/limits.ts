/** Limits on what users hand in. `docs/limits.md` lists them. */
export const limits = {
  /** A key is part of every stored row's name. */
  keyBytes: 1024,
  /** Names of events, units, topics and timers, and idempotency keys. */
  nameBytes: 200,
  /** One encoded payload, reply or publication. Keeps a single event from stalling a link. */
  eventBytes: 1024 * 1024,
  /** One unit's state for one key, collections apart: it is encoded whole in every batch that touches it. */
  stateBytes: 8 * 1024 * 1024,
  /** A state that an operator sets, collections included. It travels as one event. */
  repairBytes: 16 * 1024 * 1024,
  /** Far below the depth at which encoding would overflow the stack; also what stops a cycle. */
  nesting: 64,
  /** Stops a flow that emits in a circle. */
  hops: 1000,
  /** Events, replies, publications and timers of one handled event, which commit in one record. */
  emits: 100_000,
  /** Their bytes together. */
  emitBytes: 16 * 1024 * 1024,
  /** All that one event changes and sends, collections included. */
  changeBytes: 40 * 1024 * 1024,
  /** Calls, steps, sleeps and waits of one run of a workflow. A replay goes through them all at once. */
  runSteps: 50_000,
  /** All that one run keeps: its payload, results, undos and the events that it has yet to wait for. */
  runBytes: 64 * 1024 * 1024,
  /** Sliding windows that one event is in: its handler runs once for each. */
  overlap: 10_000,
  /** One value of an index, which a node keeps in memory and a cursor carries. */
  indexValueBytes: 2048,
  /** One page of a `select`. */
  selectRows: 10_000,
  /** A grant's life, and so how long a subject's revocation must be remembered. */
  grantLifeMs: 24 * 60 * 60 * 1000,
  /** The labels and services of a member of the directory alone. One `find` may gather those of all members. */
  recordBytes: 4096,
  /** Holds the largest record that one event can cause. */
  frameBytes: 64 * 1024 * 1024,
} as const;
