import { expect, test } from 'vitest';
import { runProgram } from './rig.ts';

test('sockets cross threads without leaking a descriptor or closing a stranger, and the process then exits', async () => {
  const report = await runProgram('hand-over', ['2000']);
  expect(report).toMatchObject({ echoed: 2000, leaked: 0, fileErrors: [] });
  expect(report.fileReads).toBeGreaterThan(0);
});
