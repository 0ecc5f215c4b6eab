// What a node's main thread and its membership thread say to each other.
import type { ErrorEnvelope } from '../../base/errors.ts';
import type { Log } from '../../base/world.ts';
import type { MembershipObserver, MembershipOptions } from '../../keeper/contract.ts';
import type { Membership } from '../../keeper/membership.ts';
import type { EtcdConfig } from '../etcd-options.ts';
import type { Patch } from './patch.ts';
import type { Pulse } from './watchdog.ts';

/** The options that can cross a thread. */
export type JoinOptions = Omit<MembershipOptions, 'resolve' | 'register' | 'experiment'> & {
  readonly etcd?: EtcdConfig | undefined;
};

export interface Setup {
  readonly listen: string;
  readonly secrets: readonly string[];
  readonly durablePath: string | undefined;
  readonly handOver: string;
  readonly pulse: Pulse;
  /** The main thread's wall time less the monotonic time. Its clock is the one that handlers see, whoever has set it. */
  readonly wallOffset: Float64Array<SharedArrayBuffer>;
  readonly stuckMs: number;
  readonly embedded: boolean;
}

/** What the main thread can ask. Each is answered with what it returns or resolves to. */
export interface Calls extends Pick<Membership, 'request' | 'rejoin' | 'witness' | 'served' | 'stop'> {
  /** Returns the address that was bound. */
  listen(): Promise<string>;
  join(options: JoinOptions): Promise<void>;
  replaceSecrets(secrets: readonly string[]): void;
  close(): void;
}

export interface Call {
  readonly number: number;
  readonly name: keyof Calls;
  readonly args: readonly unknown[];
}

export type Report =
  | { readonly kind: 'answer'; readonly number: number; readonly value: unknown }
  | { readonly kind: 'failure'; readonly number: number; readonly failure: ErrorEnvelope }
  /** From the topology that was reported last. */
  | { readonly kind: 'topology'; readonly patch: Patch | undefined }
  | { readonly kind: 'observed'; readonly name: keyof MembershipObserver; readonly value: unknown }
  | { readonly kind: 'log'; readonly level: keyof Log; readonly fields: object; readonly message: string };
