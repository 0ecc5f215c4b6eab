// The register on etcd: one key for the value, and one that names its holder.
import { SlotmeshError } from '../base/errors.ts';
import type { Denial, Register, Tenure, Value } from './register.ts';

/**
 * Posts to etcd's JSON gateway, and fails with a `SlotmeshError`. The request may arrive more than once. In answers,
 * 64-bit numbers are texts, and whatever is zero or false is left out.
 */
export type EtcdCall = <Answer>(path: string, request: object, timeoutMs: number) => Promise<Answer>;

interface Row {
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

/** A renewal that is this late is of no use, and another endpoint may be quicker. */
const renewMs = 400;
/** Covers a slow disk, and an election among etcd's members. */
const callMs = 2500;
/** Nothing waits for the lease to run out. It is long so that its time left can tell the holder's silence at any pace. */
const leaseSeconds = 60;

const base64 = (data: string | Uint8Array): string => Buffer.from(data).toString('base64');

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
  readonly #valueKey: string;
  readonly #holderKey: string;
  /** The lease of this node's latest take. It need not wait for itself. */
  #ownLease: string | undefined;
  #peeked: { readonly revision: string; readonly value: Value } | undefined;

  constructor(call: EtcdCall, prefix: string) {
    this.#call = call;
    this.#prefix = prefix;
    this.#valueKey = base64(`${prefix}/topology`);
    this.#holderKey = base64(`${prefix}/keeper`);
  }

  peek(): Promise<Value | undefined> {
    return this.#unlessAway(async () => {
      const [row] = await this.#read([this.#valueKey]);
      this.trouble = row ? undefined : `a topology under ${this.#prefix} in etcd, which has none`;
      return row && this.#valueOf(row);
    });
  }

  async create({ bytes }: Value): Promise<void> {
    const put = { key: this.#valueKey, value: base64(bytes) };
    await this.#unlessAway(() => this.#put([isAt(this.#valueKey, '0')], put));
  }

  async take(patienceMs: number): Promise<Tenure | Denial> {
    const taken = await this.#unlessAway(async (): Promise<Tenure | Denial> => {
      const [holder, row] = await this.#read([this.#holderKey, this.#valueKey]);
      const isOthers = holder?.lease !== undefined && holder.lease !== this.#ownLease;
      if (!row || (isOthers && (await this.#silenceMs(holder.lease!)) < patienceMs)) return {};
      const { ID: lease } = await this.#call<{ ID: string }>('lease/grant', { TTL: leaseSeconds }, callMs);
      this.#ownLease = lease;
      const unchanged = [isAt(this.#holderKey, holder?.mod_revision ?? '0'), isAt(this.#valueKey, row.mod_revision)];
      const revision = await this.#put(unchanged, { key: this.#holderKey, lease });
      return revision ? this.#tenure(lease, revision, row) : {};
    });
    return taken ?? { waitingFor: this.trouble };
  }

  #tenure(lease: string, heldRevision: string, taken: Row): Tenure {
    let valueRevision = taken.mod_revision;
    let isBroken = false;
    const keepAlive = () => this.#call('lease/keepalive', { ID: lease }, renewMs);
    return {
      value: this.#valueOf(taken),
      set: async ({ bytes }) => {
        if (isBroken) return false;
        void this.#unlessAway(keepAlive);
        // Comparing the value too keeps a request that arrives twice, or late, from undoing a later one.
        const unchanged = [isAt(this.#holderKey, heldRevision), isAt(this.#valueKey, valueRevision)];
        const put = { key: this.#valueKey, value: base64(bytes) };
        const revision = await this.#unlessAway(() => this.#put(unchanged, put));
        if (revision) valueRevision = revision;
        else isBroken = true;
        return revision !== undefined;
      },
      renew: async () => {
        if (isBroken) return false;
        // The read is linearizable, and it alone says that the tenure stands. The lease only keeps rivals patient.
        const renewal = () => Promise.all([this.#read([this.#holderKey], renewMs), keepAlive()]);
        return (await this.#unlessAway(renewal))?.[0][0]?.mod_revision === heldRevision;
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

  async #read(keys: readonly string[], timeoutMs: number = callMs): Promise<(Row | undefined)[]> {
    const success = keys.map((key) => ({ request_range: { key } }));
    const { responses } = await this.#call<Read>('kv/txn', { success }, timeoutMs);
    return responses.map(({ response_range }) => response_range.kvs?.[0]);
  }

  /** Returns the write's revision, unless a comparison failed. */
  async #put(compare: readonly object[], put: object): Promise<string | undefined> {
    const { succeeded, header } = await this.#call<Written>(
      'kv/txn',
      { compare, success: [{ request_put: put }] },
      callMs,
    );
    return succeeded ? header.revision : undefined;
  }

  /** The same object while the revision is the same, which spares the caller decoding it again. */
  #valueOf({ mod_revision: revision, value = '' }: Row): Value {
    if (this.#peeked?.revision !== revision) {
      this.#peeked = { revision, value: { bytes: Buffer.from(value, 'base64'), voters: [] } };
    }
    return this.#peeked.value;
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
