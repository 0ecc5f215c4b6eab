import { SlotmeshError } from '../base/errors.ts';
import { Tracking } from '../wire/entry.ts';
import { Completion } from './completion.ts';

/** Resolves a call's promise. It can reject it too, which spares keeping a second function for each call in flight. */
export type Resolve = (value: unknown) => void;

/** The `send` or `request` calls that were made in one turn of the event loop with the same timeout. */
export class Calls extends Completion<Resolve> {
  reply(resolve: Resolve, value: unknown): void {
    resolve(value);
  }

  end(resolve: Resolve): void {
    if (this.tracking === Tracking.none) resolve(undefined);
    else this.fail(resolve, new SlotmeshError('NO_REPLY', 'the flow ended without a reply', 'applied'));
  }

  fail(resolve: Resolve, error: SlotmeshError): void {
    resolve(Promise.reject(error));
  }
}
