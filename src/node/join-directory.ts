import type { SlotmeshError } from '../base/errors.ts';
import type { Log } from '../base/world.ts';
import type { WaitOptions } from '../client/deadline.ts';
import type { Offers } from './labels.ts';
import type { LogLevel } from './log.ts';
import { refuseBundle } from './unbundled.ts';

/** `timeoutMs` and `signal` end the wait to be admitted, which takes 30 s at most by default. */
export interface JoinDirectoryOptions extends Offers, WaitOptions {
  /** The addresses of one or more nodes. The member learns of others. */
  readonly join: string | readonly string[];
  /** By default the machine's name and the port. */
  readonly id?: string | undefined;
  /** A free port on `127.0.0.1` by default. */
  readonly listen?: string | undefined;
  /** The address at which others reach this member, where that is not `listen`. */
  readonly advertise?: string | undefined;
  /** `'auto'` by default. Members of higher capacity are made super nodes first. */
  readonly capacity?: number | 'auto' | 'measure' | undefined;
  /** By default from `SLOTMESH_SECRET`, `SLOTMESH_SECRET_FILE` or the user's config folder. All of a list are accepted. */
  readonly secret?: string | readonly string[] | undefined;
  readonly secretFile?: string | undefined;
  /**
   * Instead of the secret: one from `slotmesh token --directory`. Such a member is never a super node. A function is
   * asked again before its token expires, and when that is refused.
   */
  readonly token?: string | (() => string | Promise<string>) | undefined;
  /** Takes the log lines instead of stderr. A pino logger fits. */
  readonly log?: Log | undefined;
  readonly logLevel?: LogLevel | undefined;
}

export interface DirectoryMember {
  readonly id: string;
  readonly address: string;
  /** The ids whose addresses it holds. */
  routes(): string[];
  /** Leaves the directory, and frees the id and the port. */
  close(): Promise<void>;
  /**
   * Resolves once the member has closed: with nothing after `close`, or with the cause if it is out for good, because
   * its token is revoked or has expired, or another process has its id.
   *
   * @example
   * void member.closed.then((cause) => cause && process.exit(1));
   */
  readonly closed: Promise<SlotmeshError | undefined>;
}

/**
 * Makes this process a member of a cluster's directory, and of nothing else. Resolves once `locate` and `find` have it.
 *
 * @example
 * const member = await joinDirectory({ join: '10.0.0.1:7400', id: 'greeter-7', service: 'greeter', label: { url } });
 */
export async function joinDirectory(options: JoinDirectoryOptions): Promise<DirectoryMember> {
  refuseBundle('joinDirectory');
  // Loaded here, so that a program which only sends events pays nothing for it.
  const { startMember } = await import('./directory-member.ts');
  return startMember(options);
}
