import { expect, test } from 'vitest';
import { defineApp, event, unit } from '../../src/index.ts';
import { testApp } from '../../src/testing/index.ts';

test("a caller who was told of its failure does not hear of an operator's failed retry", async () => {
  const Refund = event<{ key: string }>('refund', { key: 'key' }).returns<string>();
  let declines = 2;
  const refunds = unit('refunds').on(Refund, (_, ctx) => {
    if (declines-- > 0) throw new Error('declined');
    ctx.reply('refunded');
  });
  const { client, connect, deadLetters, close } = await testApp(defineApp({ units: [refunds] }));
  const operator = await connect();
  await expect(client.request(Refund, { key: 'k' }, { id: 'r' })).rejects.toThrow('declined');
  for (const _ of [1, 2]) await operator.admin.retryDeadLetter((await deadLetters())[0]!.id);
  expect(await deadLetters()).toEqual([]);
  await expect(client.settled()).resolves.toBeUndefined();
  expect(await client.request(Refund, { key: 'k' }, { id: 'r' })).toBe('refunded');
  await close();
});
