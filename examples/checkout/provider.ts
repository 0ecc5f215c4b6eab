// A mock payment provider. Like a real one, it takes an idempotency key, and sometimes charges and then fails to answer.
import { PermanentError } from 'slotmesh';

/** By idempotency key. */
export const charges = new Map<string, { order: string; cents: number }>();

export async function charge(
  { id, card, cents }: { id: string; card: string; cents: number },
  key: string,
): Promise<string> {
  if (card === 'declined') throw new PermanentError('the card was declined');
  const isRepeat = charges.has(key);
  charges.set(key, { order: id, cents });
  if (card === 'unreachable' || (card === 'flaky' && !isRepeat)) throw new Error('the provider did not answer');
  return `receipt for ${id}`;
}

export async function refund(order: string): Promise<void> {
  for (const [key, charged] of charges) if (charged.order === order) charges.delete(key);
}
