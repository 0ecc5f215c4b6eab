// What nodes measure of their work.

/** A key's work over the last three seconds, estimated from samples. */
export interface KeyPace {
  readonly key: string;
  readonly slot: number;
  readonly eventsPerSecond: number;
  /** The part of its node's time that it takes, from 0 to 1. */
  readonly busy: number;
}

/** A node's work over the last three seconds. */
export interface Pace {
  readonly eventsPerSecond: number;
  /** The part of its time that it spent running events, from 0 to 1. */
  readonly busy: number;
  /** Most work first. */
  readonly hotKeys: readonly KeyPace[];
}

export interface SlotWork {
  readonly slot: number;
  /** The part of its owner's time that it takes. */
  readonly busy: number;
  /** The events on which that figure rests, which tell how far to trust it. */
  readonly events: number;
}
