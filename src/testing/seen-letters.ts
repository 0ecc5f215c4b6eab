import { SlotmeshError } from '../base/errors.ts';
import type { Client } from '../client/client.ts';
import { failuresOf } from '../client/failures.ts';
import type { DeadLetter } from '../wire/calls.ts';

/** Listed in a message. */
const shownMax = 3;

/** The dead letters that a test has looked at: by listing them, or because one of its calls rejected with them. */
export class SeenLetters {
  readonly #ids = new Set<string>();
  readonly #clients: Client[] = [];

  /** Notes what this client lists from now on. */
  watch(client: Client): void {
    const ids = this.#ids;
    const list = client.deadLetters.bind(client);
    this.#clients.push(client);
    client.deadLetters = async function* (...args) {
      for await (const letter of list(...args)) {
        ids.add(letter.id);
        yield letter;
      }
    };
  }

  /** The error for the others, if there are any. */
  async overlooked(letters: AsyncIterable<DeadLetter>): Promise<SlotmeshError | undefined> {
    const unseen: string[] = [];
    for await (const { id, message } of letters) {
      const hop = id.slice(id.indexOf('-') + 1);
      if (!this.#ids.has(id) && !this.#clients.some((client) => client[failuresOf].hasTold(hop))) unseen.push(message);
    }
    if (unseen.length === 0) return undefined;
    const count = unseen.length === 1 ? 'a dead letter' : `${unseen.length} dead letters`;
    const lines = [`the test ends with ${count} that it never looked at; call deadLetters() if that is meant:`];
    return new SlotmeshError('HANDLER_FAILED', [...lines, ...unseen.slice(0, shownMax)].join('\n  '));
  }
}
