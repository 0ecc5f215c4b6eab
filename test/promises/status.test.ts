import { expect, test } from 'vitest';
import { operated } from './operator.ts';

test('with one of three nodes down and its copies repaired, status says why it is not healthy', async () => {
  const { cluster, scheduler, client } = await operated(3);
  cluster.machine('n3').kill();
  await scheduler.run(15_000);
  expect(await scheduler.settle(client.status())).toMatchObject({
    healthy: false,
    notes: [expect.stringMatching(/^n3 is down, which leaves 2 of 3 voters, so the loss of one more would stop/)],
  });
});
