import { encode } from '../base/codec.ts';
import { SlotmeshError } from '../base/errors.ts';
import { systemClock, systemRandom } from '../base/system.ts';
import { AgreedValues } from '../client/agreed-values.ts';
import type { Client } from '../client/client.ts';
import type { WaitOptions } from '../client/deadline.ts';
import { activeTokensBytesMax, activeTokensMax, type TokenRecord, tokensIn, tokensKey } from '../topology/tokens.ts';
import { parseToken, readLabel } from '../wire/token.ts';

type Records = readonly TokenRecord[];

/** The cluster's list of tokens. A token works without being listed; the list is how it is found again, and revoked. */
export class TokenList {
  readonly #client: Client;
  readonly #wait: WaitOptions;

  constructor(client: Client, wait: WaitOptions) {
    this.#client = client;
    this.#wait = wait;
  }

  async read(): Promise<Records> {
    return tokensIn(await this.#client.admin.topology(this.#wait)) ?? [];
  }

  add(record: TokenRecord): Promise<void> {
    return this.#change((records) => {
      if (records.some(({ id }) => id === record.id)) return records;
      // One that has expired stays listed until its name or its room is needed.
      const kept = refusalOf(record, records) ? records.filter((it) => !isSpent(it)) : records;
      const refusal = refusalOf(record, kept);
      if (refusal) throw refusal;
      return [...kept, record];
    });
  }

  /** Takes a token's name, its id or the token itself, and resolves with the id. */
  async revoke(which: string): Promise<string> {
    const listed = await this.read();
    const namesakes = listed.filter(({ name }) => name !== '' && name === which);
    const named = namesakes.find(({ isRevoked }) => !isRevoked) ?? namesakes.at(-1);
    const id = named?.id ?? parseToken(which)?.id ?? readLabel(which)?.id;
    if (id === undefined) {
      throw new SlotmeshError('NOT_FOUND', 'no token has that name or id; slotmesh token --list shows them');
    }
    await this.#change((records) =>
      records.some((record) => record.id === id)
        ? records.map((record) => (record.id === id ? revoked(record) : record))
        : [...records, { id, name: '', secret: '', createdMs: null, isRevoked: true }],
    );
    return id;
  }

  /** Forgets the tokens that were made from any secret but these, and those that have expired. */
  keepOnly(secrets: readonly string[]): Promise<void> {
    return this.#change((records) =>
      records.filter((it) => (it.secret === '' || secrets.includes(it.secret)) && !isSpent(it)),
    );
  }

  async #change(next: (records: Records) => Records): Promise<void> {
    const values = new AgreedValues(this.#client.admin, { clock: systemClock, random: systemRandom }, this.#wait);
    await values.change<Records>(tokensKey, (records = []) => next(records));
  }
}

/** A revoked one is kept, in case this machine's clock is ahead. */
const isSpent = ({ untilMs = Infinity, isRevoked }: TokenRecord): boolean => !isRevoked && untilMs <= Date.now();

/** Its scopes would take room for good. */
const revoked = ({ scopes: _, ...record }: TokenRecord): TokenRecord => ({ ...record, isRevoked: true });

function refusalOf(record: TokenRecord, records: Records): SlotmeshError | undefined {
  const active = records.filter(({ isRevoked }) => !isRevoked);
  if (record.name !== '' && active.some(({ name }) => name === record.name)) {
    return new SlotmeshError('REFUSED', `a token is named "${record.name}" already; revoke it, or choose another name`);
  }
  if (active.length < activeTokensMax && encode([...active, record]).length <= activeTokensBytesMax) return undefined;
  return new SlotmeshError(
    'TOO_LARGE',
    `the list is full with ${active.length} tokens; revoke those that are not in use`,
  );
}
