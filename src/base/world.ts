// All that protocol code knows of the outside. A node hands in the real things and the simulator fake ones.

import type { SlotmeshError } from './errors.ts';
import type { NodeBuffer } from './node-buffer.ts';
import type { Random } from './random.ts';
import type { Tracer } from './tracer.ts';

export type Cancel = () => void;

/** Marks a wait whose length an app has chosen. The test kit's clock ends these only when the test moves it. */
export type AppWait = 'timeout' | 'back-off';

export interface Clock {
  /** Monotonic milliseconds, the same on all threads of a node and meaningless on any other node. */
  now(): number;
  /** Epoch milliseconds. May jump, so no protocol decision rests on it. */
  wall(): number;
  /** How far `wall` may be ahead of the true time, while a cluster's clocks disagree. See `earliestWall`. */
  readonly doubtMs?: number;
  after(delayMs: number, task: () => void, appWait?: AppWait): Cancel;
  /** Runs the task at the end of this turn of the event loop, after the input that is waiting. */
  soon(task: () => void): void;
  /** Called from a promise reaction, it runs the task once no reaction is left, and before any input or timer. */
  atRest(task: () => void): void;
}

/** The time that has surely come. Things are dated by `wall` and expire or fire by this, so that none does early. */
export function earliestWall(clock: Clock): number {
  return clock.wall() - (clock.doubtMs ?? 0);
}

/** What the other end of a link proved that it holds: the cluster's secret, or only a token. */
export type Role = 'secret' | 'token';

/** The events, units and topics to which a token is confined. */
export interface Scopes extends Readonly<Record<'send' | 'read' | 'subscribe', readonly string[]>> {
  /** It may be a member of the directory and look members up, and do nothing else. */
  readonly directory?: true;
}

/** What a node knows of the key with which a link was opened. */
export interface Bearer {
  /** The fingerprint of the secret that it comes from. */
  readonly secret: string;
  readonly tokenId?: string | undefined;
  /** When the token expires, in epoch milliseconds. */
  readonly untilMs?: number | undefined;
  readonly scopes?: Scopes | undefined;
}

/** Which of a node's two threads a link reaches. */
export type Channel = 'data' | 'membership';

/** An ordered, authenticated, two-way stream of frames. Frames arrive whole and once, or the link closes. */
export interface Link {
  readonly role: Role;
  /** On a link that a node has accepted from outside its process. */
  readonly bearer?: Bearer | undefined;
  /** Bytes sent and not yet taken by the network. */
  readonly backlogBytes: number;
  /** The frame belongs to the receiver and is never overwritten. A `SlotmeshError` thrown here closes the link. */
  onFrame: (frame: NodeBuffer) => void;
  /** Called once, whichever end closed, and never from within `dial`, `send` or `close`. */
  onClose: (cause?: SlotmeshError) => void;
  /** Sends the parts as one frame; they must not change afterwards. Queues while connecting, ignored once closed. */
  send(...parts: Uint8Array[]): void;
  /** Stops reading, which in time stops the sender. Frames that were already read may still arrive. */
  pause(): void;
  resume(): void;
  /** Frames already sent still leave, if the other end takes them. None arrives after this call. */
  close(): void;
}

export interface Network {
  /** Connects to `host:port`, resolving the name afresh. A failure arrives as `onClose`. */
  dial(address: string, channel: Channel): Link;
}

type LogLine = (fields: object, message: string) => void;

export interface Log {
  readonly debug: LogLine;
  readonly info: LogLine;
  readonly warn: LogLine;
  readonly error: LogLine;
}

export interface World {
  readonly clock: Clock;
  readonly network: Network;
  readonly random: Random;
  readonly log: Log;
  /** Only while tracing is on. */
  readonly tracer?: Tracer | undefined;
}

/** A small value that is replaced whole, and survives a power cut once `write` has resolved. */
export interface Durable {
  /** Throws `DATA_DAMAGED` rather than take a damaged value for a missing one. */
  read(): Promise<NodeBuffer | undefined>;
  write(bytes: Uint8Array): Promise<void>;
}

export function sleep(clock: Pick<Clock, 'after'>, delayMs: number): Promise<void> {
  return new Promise((resolve) => clock.after(delayMs, resolve));
}

/** Runs the task again and again, a period apart. */
export function every(clock: Pick<Clock, 'after'>, periodMs: number, task: () => void): Cancel {
  const run = (): void => {
    cancel = clock.after(periodMs, run);
    task();
  };
  let cancel = clock.after(periodMs, run);
  return () => cancel();
}

export const silentLog: Log = { debug() {}, info() {}, warn() {}, error() {} };
