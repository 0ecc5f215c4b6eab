// What a launcher and its node processes say to each other.
import type { Failure } from '../../base/errors.ts';
import type { CompiledApp } from '../../node/deploy/compile-app.ts';
import type { PlainOptions } from '../serve.ts';

/** Options travel this way and not as arguments, where any user of the machine could read a secret. */
export type ToChild =
  | {
      readonly kind: 'start';
      readonly options: PlainOptions;
      readonly app: CompiledApp | undefined;
      readonly staysUp: boolean;
    }
  | { readonly kind: 'reload'; readonly app: CompiledApp; readonly isChecked: boolean };

export type FromChild =
  | { readonly kind: 'joined' | 'removed' }
  | { readonly kind: 'failed'; readonly failure: Failure }
  | { readonly kind: 'reloaded'; readonly failure: Failure | undefined };
