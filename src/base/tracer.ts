// All that the lower floors know of tracing. A span is named by its W3C `traceparent` text, which travels with events.

export interface Handling {
  readonly event: string;
  readonly id: string;
  readonly key: string | undefined;
  readonly units: readonly string[];
  readonly slot: number;
  readonly hop: number;
  readonly attempt: number;
  readonly parent: string | undefined;
}

export interface Tracer {
  /** The span in which the caller runs, if any. */
  current(): string | undefined;
  /** Runs the handlers inside a new span, which ends when they return, throw or settle. */
  handle(handling: Handling, run: (span: string | undefined) => Promise<void> | undefined): Promise<void> | undefined;
}

/** A malformed one is passed over, as the standard asks: a caller's tracing must not fail its event. */
export function traceparentOf(given: unknown): string | undefined {
  const isValid = typeof given === 'string' && /^00-(?!0{32})[\da-f]{32}-(?!0{16})[\da-f]{16}-[\da-f]{2}$/.test(given);
  return isValid ? given : undefined;
}
