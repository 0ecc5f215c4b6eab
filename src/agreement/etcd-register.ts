// The register on etcd: the value's keys, and one that names its holder.
import { SlotmeshError } from '../base/errors.ts';
import { base64, EtcdLayout, type Stored } from './etcd-layout.ts';
import type { Denial, Register, Tenure, Value } from './register.ts';

/**
 * Posts to etcd's JSON gateway, and fails with a `SlotmeshError`. The request may arrive more than once. In answers,
 * 64-bit numbers are texts, and whatever is zero or false is left out.
 */
export type EtcdCall = <Answer>(path: string, request: object, timeoutMs: number) => Promise<Answer>;

interface Row {
  readonly key: string;
  readonly value?: string;
  readonly mod_revision: string;
  readonly lease?: string;
}

interface Written {
  readonly succeeded?: boolean;
  readonly header: { readonly revision: string };
}

interface Read {
  readonly responses: readonly { readonly response_range: { readonly kvs?: readonly Row[] } }[];
}

/** The value at one revision of its manifest. */
interface Version {
  readonly revision: string;
  readonly stored: Stored;
  readonly value: Value;
}

/** A renewal that is this late is of no use, and another endpoint may be quicker. */
const renewMs = 400;
/** Covers a slow disk, and an election among etcd's members. */
const callMs = 2500;
/** Nothing waits for the lease to run out. It is long so that its time left can tell the holder's silence at any pace. */
const leaseSeconds = 60;

/** Holds if the key was last written at that revision, where `'0'` means that it is absent. */
const isAt = (key: string, revision: string): object => ({ key, target: 'MOD', mod_revision: revision });

/**
 * A tenure is the revision at which the holder's key was written, and every write compares it. The holder shows that it
 * lives by renewing an etcd lease, which costs no revision and no disk: an idle cluster leaves etcd as it is.
 */
export class EtcdRegister implements Register {
  readonly hasVoters = false;
  trouble: string | undefined;
  readonly #call: EtcdCall;
  readonly #prefix: string;
  readonly #layout: EtcdLayout;
  readonly #holderKey: string;
  /** The lease of this node's latest take. It need not wait for itself. */
  #ownLease: string | undefined;
  #latest: Version | undefined;

  /** `split` cuts a value into parts, of which few differ from one value to the next. */
  constructor(call: EtcdCall, prefix: string, split: (bytes: Buffer) => Buffer[]) {
    this.#call = call;
    this.#prefix = prefix;
    this.#layout = new EtcdLayout(`${prefix}/topology`, split);
    this.#holderKey = base64(`${prefix}/keeper`);
  }

  peek(): Promise<Value | undefined> {
    return this.#unlessAway(async () => {
      const version = await this.#version();
      this.trouble = version ? undefined : `a topology under ${this.#prefix} in etcd, which has none`;
      return version?.value;
    });
  }

  async create({ bytes }: Value): Promise<void> {
    await this.#unlessAway(() => this.#put([isAt(this.#layout.manifestKey, '0')], this.#layout.write(bytes).puts));
  }

  async take(patienceMs: number): Promise<Tenure | Denial> {
    const taken = await this.#unlessAway(async (): Promise<Tenure | Denial> => {
      const [holder, version] = await Promise.all([this.#row(this.#holderKey), this.#version()]);
      const isOthers = holder?.lease !== undefined && holder.lease !== this.#ownLease;
      if (!version || (isOthers && (await this.#silenceMs(holder.lease!)) < patienceMs)) return {};
      const { ID: lease } = await this.#call<{ ID: string }>('lease/grant', { TTL: leaseSeconds }, callMs);
      this.#ownLease = lease;
      const unchanged = [
        isAt(this.#holderKey, holder?.mod_revision ?? '0'),
        isAt(this.#layout.manifestKey, version.revision),
      ];
      const revision = await this.#put(unchanged, [{ key: this.#holderKey, lease }]);
      return revision ? this.#tenure(lease, revision, version) : {};
    });
    return taken ?? { waitingFor: this.trouble };
  }

  #tenure(lease: string, heldRevision: string, taken: Version): Tenure {
    let last: Omit<Version, 'value'> = taken;
    let isBroken = false;
    const keepAlive = () => this.#call('lease/keepalive', { ID: lease }, renewMs);
    return {
      value: taken.value,
      set: async ({ bytes }) => {
        if (isBroken) return false;
        void this.#unlessAway(keepAlive);
        // Comparing the value too keeps a request that arrives twice, or late, from undoing a later one.
        const unchanged = [isAt(this.#holderKey, heldRevision), isAt(this.#layout.manifestKey, last.revision)];
        const { puts, stored } = this.#layout.write(bytes, last.stored);
        const revision = await this.#unlessAway(() => this.#put(unchanged, puts));
        if (revision) last = { revision, stored };
        else isBroken = true;
        return revision !== undefined;
      },
      renew: async () => {
        if (isBroken) return false;
        // The read is linearizable, and it alone says that the tenure stands. The lease only keeps rivals patient.
        const renewal = () => Promise.all([this.#row(this.#holderKey, renewMs), keepAlive()]);
        return (await this.#unlessAway(renewal))?.[0]?.mod_revision === heldRevision;
      },
      release: () => {
        isBroken = true;
        void this.#unlessAway(() => this.#call('lease/revoke', { ID: lease }, callMs));
      },
    };
  }

  /** For how long, at least, the lease has not been renewed. etcd rounds the time left down to whole seconds. */
  async #silenceMs(lease: string): Promise<number> {
    const { TTL = '0' } = await this.#call<{ TTL?: string }>('lease/timetolive', { ID: lease }, renewMs);
    return 1000 * Math.max(0, leaseSeconds - Number(TTL) - 1);
  }

  /** The same object while the revision is the same, which spares reading the parts, and the caller decoding them. */
  async #version(): Promise<Version | undefined> {
    const { manifestKey, partKeys } = this.#layout;
    const latest = this.#latest;
    if (latest && (await this.#row(manifestKey))?.mod_revision === latest.revision) return latest;
    const [[manifest] = [], parts = []] = await this.#read([{ key: manifestKey }, partKeys], callMs);
    if (!manifest) return undefined;
    const stored = this.#layout.read(manifest.value ?? '', parts);
    this.#latest = { revision: manifest.mod_revision, stored, value: { bytes: stored.bytes, voters: [] } };
    return this.#latest;
  }

  async #row(key: string, timeoutMs: number = callMs): Promise<Row | undefined> {
    return (await this.#read([{ key }], timeoutMs))[0]?.[0];
  }

  /** The rows of each range, all at one revision. */
  async #read(ranges: readonly object[], timeoutMs: number): Promise<(readonly Row[])[]> {
    const success = ranges.map((request_range) => ({ request_range }));
    const { responses } = await this.#call<Read>('kv/txn', { success }, timeoutMs);
    return responses.map(({ response_range }) => response_range.kvs ?? []);
  }

  /** Returns the writes' revision, unless a comparison failed. */
  async #put(compare: readonly object[], puts: readonly object[]): Promise<string | undefined> {
    const success = puts.map((request_put) => ({ request_put }));
    const { succeeded, header } = await this.#call<Written>('kv/txn', { compare, success }, callMs);
    return succeeded ? header.revision : undefined;
  }

  async #unlessAway<Result>(work: () => Promise<Result>): Promise<Result | undefined> {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof SlotmeshError)) throw error;
      this.trouble = error.message;
      return undefined;
    }
  }
}
