import type { AnyEvent } from '../app/event.ts';
import type { Failure } from '../base/errors.ts';
import type { SendAllOptions } from '../client/posting.ts';
import { type LineRecord, sendRecords } from '../client/records.ts';
import { SendAllError } from '../client/send-all-error.ts';
import { answerFailure, answerJson, type Exchange, HttpError, type Visit } from './exchange.ts';

/** Enough to see what is wrong with a file. The rest are counted. */
const errorsShown = 100;

/** Sends every good line of an NDJSON body, and answers once they are committed. */
export async function postBulk(
  exchange: Exchange,
  visit: Visit,
  event: AnyEvent,
  chunks: AsyncIterable<LineRecord[]>,
  options: Omit<SendAllOptions, 'onReject'>,
): Promise<void> {
  const errors: (Failure & { line: number })[] = [];
  let [read, rejected] = [0, 0];
  const onReject = ({ code, message }: Failure, line: number): void => {
    if (rejected++ < errorsShown) errors.push({ line, code, message });
  };
  async function* allowed(): AsyncGenerator<LineRecord[]> {
    for await (const lines of chunks) {
      const refusal = visit.refusal();
      if (refusal) throw refusal;
      read += lines.length;
      yield lines;
    }
  }

  try {
    await sendRecords(visit.client, event, [allowed()], { ...options, input: 'upload', onReject });
  } catch (error) {
    if (!(error instanceof SendAllError && error.cause instanceof HttpError)) throw error;
    throw new HttpError(error.cause.status, error.code, error.message, error.outcome);
  }
  const summary = { accepted: read - rejected, rejected, errors: errors.sort((a, b) => a.line - b.line) };
  const [first] = errors;
  if (!first) return answerJson(exchange, 200, summary);
  const message = `${rejected} of ${read} lines were rejected; line ${first.line}: ${first.message}`;
  const outcome = summary.accepted > 0 ? 'applied' : 'not-applied';
  answerFailure(exchange, new HttpError(422, first.code, message, outcome), summary);
}
