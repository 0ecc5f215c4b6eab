import { expect, test } from 'vitest';
import { runProgram } from './rig.ts';

test('sockets cross threads without leaking a descriptor or closing a stranger, and the process then exits', async () => {
  const report = await runProgram('hand-over', ['2000']);
  expect(report).toMatchObject({ echoed: 2000, leaked: 0, fileErrors: [] });
  expect(report.fileReads).toBeGreaterThan(0);
});

test('a node refuses to start, and names the cause, on a Node whose internals have changed', async () => {
  const { nothing, ...changed } = await runProgram('changed-node');
  expect(nothing).toBe('listens');
  expect(Object.keys(changed)).toHaveLength(7);
  for (const [change, outcome] of Object.entries(changed)) {
    expect(outcome, change).toContain(
      `REFUSED: a socket cannot be moved between threads on Node.js ${process.version}`,
    );
  }
});
