import type { AnyEvent } from '../app/event.ts';
import { type Failure, SlotmeshError } from '../base/errors.ts';
import { gap, Runs } from '../client/bulk.ts';
import type { CallOptions } from '../client/posting.ts';
import type { BodyLine } from './backing.ts';
import { answerFailure, answerJson, type Exchange, HttpError, type Visit } from './exchange.ts';

/** Enough to see what is wrong with a file. The rest are counted. */
const errorsShown = 100;

/** Sends every good line of an NDJSON body, and answers once they are committed. */
export async function postBulk(
  exchange: Exchange,
  visit: Visit,
  event: AnyEvent,
  chunks: AsyncIterable<BodyLine[]>,
  options: CallOptions,
): Promise<void> {
  const errors: (Failure & { line: number })[] = [];
  let [read, rejected] = [0, 0];
  const reject = (line: number, { code, message }: Failure): void => {
    if (rejected++ < errorsShown) errors.push({ line, code, message });
  };

  // Each line is one item, so that an index names a line, and a mended body has the same idempotency keys.
  let lastLine = 0;
  function* itemsOf(lines: BodyLine[]): Generator<unknown> {
    for (const record of lines) {
      while (++lastLine < record.line) yield gap;
      if ('problem' in record) reject(record.line, { code: 'BAD_INPUT', message: record.problem });
      read++;
      yield 'problem' in record ? gap : record.payload;
    }
  }
  async function* runs(): AsyncGenerator<Iterable<unknown>> {
    for await (const lines of chunks) {
      if (!visit.isAllowed()) throw new SlotmeshError('UNAUTHORIZED', 'the token was withdrawn during the call');
      yield itemsOf(lines);
    }
  }

  try {
    await visit.client.sendAll(event, new Runs(runs()), {
      ...options,
      onReject: (error, index) => reject(index + 1, error),
    });
  } catch (error) {
    if (!(error instanceof SlotmeshError) || read === 0) throw error;
    // Some of the lines before the failure are applied, and nobody can say which.
    throw Object.assign(error, { outcome: 'unknown' });
  }
  const summary = { accepted: read - rejected, rejected, errors: errors.sort((a, b) => a.line - b.line) };
  const [first] = errors;
  if (!first) return answerJson(exchange, 200, summary);
  const message = `${rejected} of ${read} lines were rejected; line ${first.line}: ${first.message}`;
  const outcome = summary.accepted > 0 ? 'applied' : 'not-applied';
  answerFailure(exchange, new HttpError(422, first.code, message, outcome), summary);
}
