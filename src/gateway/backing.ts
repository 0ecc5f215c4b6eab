import type { AnyEvent } from '../app/event.ts';
import type { Clock, Log } from '../base/world.ts';
import type { Client } from '../client/client.ts';
import type { LineRecord } from '../client/records.ts';
import type { Outline } from '../directory/messages.ts';
import type { HistoryEntry } from '../topology/history.ts';
import type { Topology } from '../topology/topology.ts';
import type { Keyring } from '../wire/keyring.ts';

/** All that the gateway needs of the node on which it runs. */
export interface Backing {
  readonly id: string;
  readonly log: Log;
  /** Its wall time is the cluster's. */
  readonly clock: Clock;
  readonly keys: Keyring;
  /** Resolves once the node has joined, and so knows which tokens are revoked. */
  connect(signal: AbortSignal, clock?: Clock): Promise<Client>;
  /** Why callers should go to another node for now, if they should. */
  whyNotReady(): string | undefined;
  /** Whether the node has lost touch with its cluster. */
  isCutOff(): boolean;
  /** The event as this node's own app has it, if it has an app. */
  event(name: string): AnyEvent | undefined;
  topology(): Topology;
  history(): readonly HistoryEntry[];
  directory(): Promise<Outline>;
  metrics(): Promise<{ text: string; contentType: string }>;
  /** `route` is the pattern, never the path: a path may hold a key. */
  onAnswered(route: string, status: number, durationMs: number): void;
  /** The readers of input files, so that a body and a file are held to the same rules. Both throw `BAD_INPUT`. */
  readJson(text: string, jsonSchema: object | undefined): unknown;
  readNdjson(chunks: AsyncIterable<Buffer>, jsonSchema: object | undefined): AsyncIterable<LineRecord[]>;
}
