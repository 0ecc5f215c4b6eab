import { isUtf8 } from 'node:buffer';
import type { IncomingMessage } from 'node:http';
import { SlotmeshError } from '../base/errors.ts';
import { HttpError } from './exchange.ts';
import type { HttpLimits } from './limits.ts';

/** The whole body of one event, as text. */
export function readText(incoming: IncomingMessage, { bodyBytes, bodyMs }: HttpLimits): Promise<string> {
  return new Promise((resolve, reject) => {
    checkHeaders(incoming, bodyBytes);
    const chunks: Buffer[] = [];
    let bytes = 0;
    const fail = (error: SlotmeshError): void => {
      clearTimeout(timer);
      incoming.off('data', take).off('end', end);
      reject(error);
    };
    const take = (chunk: Buffer): void => {
      bytes += chunk.length;
      if (bytes > bodyBytes) fail(tooLarge(bodyBytes));
      else chunks.push(chunk);
    };
    const end = (): void => {
      clearTimeout(timer);
      const body = Buffer.concat(chunks);
      if (isUtf8(body)) resolve(utf8.decode(body));
      else reject(new SlotmeshError('BAD_INPUT', 'the body is not valid UTF-8'));
    };
    const timer = setTimeout(() => fail(tooSlow(`the body did not arrive within ${bodyMs / 1000} s`)), bodyMs);
    incoming.on('data', take).on('end', end);
    incoming.on('error', () => fail(cutShort()));
  });
}

/** A bulk body, read from the socket only as fast as it is taken from here. */
export async function* readChunks(
  incoming: IncomingMessage,
  { bulkBytes, bulkSilenceMs }: HttpLimits,
): AsyncGenerator<Buffer> {
  checkHeaders(incoming, bulkBytes);
  for (let bytes = 0; !incoming.readableEnded; ) {
    const chunk: Buffer | null = incoming.read();
    bytes += chunk?.length ?? 0;
    if (bytes > bulkBytes) throw tooLarge(bulkBytes);
    if (chunk) yield chunk;
    else if (incoming.destroyed) throw cutShort();
    else await news(incoming, bulkSilenceMs);
  }
}

/** Throws away the rest of a refused body. A socket closed on a caller who is still sending would lose it the answer. */
export function discard(incoming: IncomingMessage, { discardMs }: HttpLimits): void {
  const timer = setTimeout(() => incoming.complete || incoming.socket.destroy(), discardMs).unref();
  incoming.once('end', () => clearTimeout(timer)).resume();
}

const utf8 = new TextDecoder();

function news(incoming: IncomingMessage, silenceMs: number): Promise<void> {
  return new Promise((resolve, reject) => {
    const wake = (): void => {
      clearTimeout(timer);
      incoming.off('readable', wake).off('end', wake).off('close', wake);
      resolve();
    };
    const timer = setTimeout(() => {
      reject(tooSlow(`nothing more of the body arrived for ${silenceMs / 1000} s`));
      wake();
    }, silenceMs);
    incoming.on('readable', wake).on('end', wake).on('close', wake);
  });
}

function checkHeaders({ headers }: IncomingMessage, bytesMax: number): void {
  if (Number(headers['content-length']) > bytesMax) throw tooLarge(bytesMax);
  if ((headers['content-encoding']?.toLowerCase() || 'identity') !== 'identity') {
    throw new HttpError(415, 'BAD_INPUT', 'a compressed body is not taken; send it without Content-Encoding');
  }
}

const tooSlow = (cause: string): SlotmeshError => new HttpError(408, 'TIMEOUT', cause, 'not-applied');
const cutShort = (): SlotmeshError => new SlotmeshError('BAD_INPUT', 'the connection closed before the body ended');

function tooLarge(bytesMax: number): SlotmeshError {
  return new SlotmeshError('TOO_LARGE', `the body is larger than the limit of ${bytesMax} bytes; split it`);
}
