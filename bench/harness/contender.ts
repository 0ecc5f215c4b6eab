import type { Servers } from './servers.ts';

/** The loads that most programs have: few calls in flight, many clients, larger states and a cloud's disks. */
export const ordinaryLoads = ['few', 'fleet', '1kB', '10kB', 'slow-disk'] as const;
export const workloads = ['counter', 'words', ...ordinaryLoads] as const;
export type Workload = (typeof workloads)[number];

/** A system under test, in one configuration. */
export interface Contender {
  /** What `--only` and the tables call it. */
  readonly name: string;
  readonly keptOn: string;
  readonly workloads: readonly Workload[];
  /** Starts three empty nodes through `servers`, which counts their CPU and stops them, and connects a client. */
  start(servers: Servers, workload: Workload): Promise<Session>;
}

export interface Addition {
  readonly key: string;
  readonly n: number;
}

export interface Order {
  total: number;
  items: { sku: string; name: string; qty: number; cents: number }[];
}

/** Adds to a counter and gives its new total. */
export type Add = (key: string, n: number) => Promise<number>;

/** A connected client. For each workload it offers single calls, which the driver keeps in flight, or a stream. */
export interface Session {
  /** The software and version that ran. */
  readonly software: string;
  readonly request?: Add;
  /** Connects one more client, which ends with the session. */
  newClient?(): Promise<Add>;
  putOrder?(key: string, order: Order): Promise<unknown>;
  /** Adds to the `qty` of the item with that index and to the order's total, which it gives. */
  changeOrder?(key: string, item: number, n: number): Promise<number>;
  /** Resolves when every addition is committed. */
  addAll?(additions: Iterable<Addition>): Promise<void>;
  /** Resolves when each of the line's words is counted. */
  countLine?(text: string): Promise<unknown>;
  countAll?(lines: Iterable<{ text: string }>): Promise<void>;
  /** Every key or word that the nodes hold, with its total. */
  totals(): Promise<Iterable<readonly [key: string, total: number]>>;
  stop(): unknown;
}

export const nodeCount = 3;

/** The same split for every contender. */
export function wordsOf(text: string): string[] {
  return text.split(' ');
}
