import type { App } from '../app/app.ts';
import type { Log } from '../base/world.ts';
import type { Settings } from '../topology/topology.ts';
import type { EtcdOptions } from './etcd-options.ts';
import type { Offers } from './labels.ts';
import type { LogLevel } from './log.ts';

/** The flags of `slotmesh node`. The founding settings count only when the node founds a cluster, and must match if it joins one. */
export interface NodeOptions extends Partial<Settings>, EtcdOptions, Offers {
  readonly app?: App | undefined;
  /** Runs the app even if it would strand or misread what earlier code has stored. */
  readonly acceptLoss?: boolean | undefined;
  /** By default the one in its data folder, or for a new node the machine's name and the port. */
  readonly id?: string | undefined;
  /** `127.0.0.1:7400` by default. Port 0 takes any free one. */
  readonly listen?: string | undefined;
  /** The address at which others reach this node, where that is not `listen`. */
  readonly advertise?: string | undefined;
  /** The data folder. By default `.slotmesh/ID` in the working folder, or none with `durability: 'memory'`. */
  readonly data?: string | undefined;
  readonly join?: string | readonly string[] | undefined;
  /** Found a cluster once this many of the `join` nodes have met. */
  readonly expect?: number | undefined;
  /** `'auto'` by default. A node of capacity 0 holds no slots. */
  readonly capacity?: number | 'auto' | 'measure' | undefined;
  /** The node processes on this machine, which share its cores and memory when the defaults are worked out. */
  readonly processes?: number | undefined;
  /**
   * How long a handler may keep the main thread, 20 s by default. Then the node ends its process or, if it is
   * embedded, falls silent, so that others take its slots over.
   */
  readonly stuckMs?: number | undefined;
  /**
   * Memory for states, timers and other rows. Past it, the least used are read from disk. The default is from 160 to
   * 1,024 MB, by the memory that this process may use.
   */
  readonly stateMemoryMb?: number | undefined;
  readonly zone?: string | undefined;
  /** Whether the keeper may swap hot slots for cold ones. True by default; one node with false turns it off for all. */
  readonly balance?: boolean | undefined;
  /** By default from `SLOTMESH_SECRET`, `SLOTMESH_SECRET_FILE` or the user's config folder. All of a list are accepted. */
  readonly secret?: string | readonly string[] | undefined;
  /** One secret a line, the current one first. It is read again when it changes. */
  readonly secretFile?: string | undefined;
  /** Keeps windows open until `closeWindows`, as `slotmesh run` does. Give it to every node of the cluster, or none. */
  readonly holdWindows?: boolean | undefined;
  /** `HOST:PORT` for the HTTP gateway, metrics and the dashboard. None by default. */
  readonly http?: string | undefined;
  /** PEM files, which make that port speak HTTPS. They are read again when they change. */
  readonly httpCert?: string | undefined;
  readonly httpKey?: string | undefined;
  /** The origins of the pages that may connect to that port. None by default. */
  readonly httpOrigin?: string | readonly string[] | undefined;
  /** The calls a second that one subject's grants may make through this node, 1,000 by default. */
  readonly subjectRate?: number | undefined;
  /** Takes the log lines instead of stderr. A pino logger fits. */
  readonly log?: Log | undefined;
  readonly logLevel?: LogLevel | undefined;
  /** Runs each event in an OpenTelemetry span, made by the SDK that this process has registered. */
  readonly tracing?: boolean | undefined;
}
