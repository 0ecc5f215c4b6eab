import { messageOf, SlotmeshError } from '../base/errors.ts';

/** What a failure at a server comes to. */
export interface Diagnosis {
  /**
   * `suspect` is what a mistake in the set-up and an outage can both cause, such as a certificate that has expired. It
   * counts as a mistake until the connector has worked once.
   */
  readonly kind: 'login' | 'setting' | 'suspect' | 'outage';
  /** The next step, if the server's own words do not give it. */
  readonly advice?: string | undefined;
}

/** Node's codes for a certificate that cannot be verified, and for a handshake that fails. */
const tlsCode = /CERT|^UNABLE_TO_|^INVALID_(CA|PURPOSE)$|^ERR_(SSL|TLS|OSSL)_/;

/** Turns a client library's errors into those that end a run, or that it waits out. */
export class ServerErrors {
  readonly #server: string;
  readonly #tlsAdvice: string;
  readonly #diagnose: (error: unknown) => Diagnosis;
  #hasWorked = false;

  constructor(server: string, tlsAdvice: string, diagnose: (error: unknown) => Diagnosis) {
    this.#server = server;
    this.#tlsAdvice = tlsAdvice;
    this.#diagnose = diagnose;
  }

  get hasWorked(): boolean {
    return this.#hasWorked;
  }

  worked(): void {
    this.#hasWorked = true;
  }

  explain(thrown: unknown): SlotmeshError {
    if (thrown instanceof SlotmeshError) return thrown;
    // A name with several addresses fails with one error for each, and no message of its own.
    const error = thrown instanceof AggregateError ? thrown.errors[0] : thrown;
    const { code = '', reason, library } = (error ?? {}) as { code?: string; reason?: string; library?: string };
    const { kind, advice }: Diagnosis = tlsCode.test(code)
      ? { kind: 'suspect', advice: this.#tlsAdvice }
      : this.#diagnose(error);
    // OpenSSL's message is mostly the place in its source.
    const cause = library && reason ? `TLS failed: ${reason}` : messageOf(error);
    const isMistake = kind === 'setting' || (kind === 'suspect' && !this.#hasWorked);
    return new SlotmeshError(
      kind === 'login' ? 'UNAUTHORIZED' : isMistake ? 'BAD_SETTING' : 'UNREACHABLE',
      `${this.#server}: ${cause}${advice ? `; ${advice}` : ''}`,
    );
  }
}
