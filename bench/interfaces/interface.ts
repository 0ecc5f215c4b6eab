import type { AnyEvent } from 'slotmesh';
import type { Addition } from '../harness/contender.ts';
import type { Mesh } from '../harness/mesh.ts';
import type { Gateway } from './gateway.ts';

/** A running cluster, with all the ways into it. */
export interface Site {
  readonly mesh: Mesh<unknown>;
  readonly gateway: Gateway;
  /** For files that a command writes. */
  readonly folder: string;
}

export interface StreamOptions {
  /** An idempotency key. */
  readonly id?: string | undefined;
  /** Only the command reads CSV. */
  readonly format?: 'ndjson' | 'csv' | undefined;
}

export interface Published {
  readonly key: string;
  readonly value: unknown;
}

/** Counting may mean reading a file back, which is no part of taking the snapshot. */
export type CountRows = () => Promise<number>;

/** One way to use Slotmesh. It has only the calls that the product offers there. */
export interface Interface {
  /** What `--through` and the table call it. */
  readonly name: string;
  /** Single calls that a closed loop keeps in flight. */
  readonly inFlight: number;
  /** Whether one of the cluster's nodes runs in this process. */
  readonly isEmbedded?: boolean;
  /** Gives the reply. */
  request?(site: Site, event: AnyEvent, payload: object, id?: string): Promise<unknown>;
  /** Resolves once the event is committed. */
  send?(site: Site, event: AnyEvent, payload: object): Promise<unknown>;
  /** Resolves once all have run, on every hop. */
  sendAll?(site: Site, event: AnyEvent, payloads: Iterable<Addition>, options: StreamOptions): Promise<void>;
  /** Gives the key's state. */
  get?(site: Site, unit: string, key: string): Promise<unknown>;
  /** Of a unit whose state is a total. */
  scan?(site: Site, unit: string): Promise<[key: string, total: number][]>;
  snapshot?(site: Site): Promise<CountRows>;
  /** Hands over the topic from its start. Rejects when the signal aborts, or `take` throws. */
  subscribe(site: Site, topic: string, take: (published: Published) => void, signal: AbortSignal): Promise<void>;
}
