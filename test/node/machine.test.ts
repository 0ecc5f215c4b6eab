// A node on a machine that is short of something. Each shortage is made for one process only.
import { spawnSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'vitest';
import { inProject } from '../cli/rig.ts';
import { commandFile } from '../cluster/harness/node-process.ts';
import { test } from '../cluster/harness/test.ts';
import { compiledProgram } from '../compiled-program.ts';
import { programOrSkip } from '../gateway/rig.ts';

const program = (name: string) => compiledProgram(`test/node/programs/${name}`);
const hasNamespaces = spawnSync('unshare', ['--net', '--mount', 'true']).status === 0;
const mb = 2 ** 20;

test.concurrent("a dead node's slow name holds up no dial to a live one", async ({ cluster, skip }) => {
  const library = join(cluster.folder, 'slow-names.so');
  await cluster.run([
    programOrSkip('gcc', { skip }),
    '-shared',
    '-fPIC',
    '-o',
    library,
    inProject('test/node/programs/slow-names.c'),
    '-ldl',
  ]);
  const { stdout } = await cluster.run([process.execPath, program('dials.mjs')], { LD_PRELOAD: library });
  const { knownMs, newMs } = JSON.parse(stdout);
  expect(Math.max(knownMs, newMs), stdout).toBeLessThan(650);
});

test.concurrent('an address that is not up yet is a failure to try again, and no mistake in the flags', async ({
  cluster,
  skip,
}) => {
  skip(!hasNamespaces, 'namespaces cannot be made here');
  // In a new network namespace, loopback is down.
  const node = ['unshare', '--net', process.execPath, commandFile, 'node', '--durability', 'memory'];
  const outcomes = await Promise.all([
    cluster.run([...node, '--listen', '[::1]:7400']),
    cluster.run([...node, '--listen', '0.0.0.0:7400', '--http', '[::1]:8400']),
  ]);
  expect(outcomes).toMatchObject(
    ['--listen', '--http'].map((flag) => ({
      status: 1,
      stderr: expect.stringMatching(`not available.*start again.*${flag}`),
    })),
  );
});

test.concurrent('running out of descriptors is told as that, wherever storage meets it', async ({ cluster, skip }) => {
  const limited = [programOrSkip('prlimit', { skip }), '--nofile=100', process.execPath];
  const { stdout } = await cluster.run([...limited, program('no-descriptors.mjs'), join(cluster.folder, 'data')]);
  const [first, ...failures] = stdout.trim().split('\n');
  expect([first, failures.length > 2]).toEqual(['opened', true]);
  for (const failure of failures)
    expect(failure).toMatch(/^DISK_FAILED .*; the process is out of descriptors.*ulimit -n/);
});

test.concurrent.for([
  ['2', '0::/pod', 'pod', ['memory.max', 'memory.high', 'memory.current']],
  ['1', '4:memory:/pod', 'memory', ['memory.limit_in_bytes', 'memory.soft_limit_in_bytes', 'memory.usage_in_bytes']],
] as const)(
  "free memory is within a control group's limit, and counts its cached files as free, in version %s",
  async ([, line, group, [limit, softLimit, used]], { cluster, skip }) => {
    skip(!hasNamespaces, 'namespaces cannot be made here');
    const files = {
      self: `${line}\n`,
      [`${group}/${limit}`]: `${256 * mb}\n`,
      [`${group}/${softLimit}`]: `${256 * mb}\n`,
      [`${group}/${used}`]: `${250 * mb}\n`,
      [`${group}/memory.stat`]: `anon ${150 * mb}\ninactive_file ${70 * mb}\nactive_file ${30 * mb}\n`,
    };
    for (const [name, text] of Object.entries(files)) {
      mkdirSync(dirname(join(cluster.folder, 'groups', name)), { recursive: true });
      writeFileSync(join(cluster.folder, 'groups', name), text);
    }
    const mounts = 'mount --bind "$0" /sys/fs/cgroup && mount --bind "$0/self" /proc/$$/cgroup && exec "$@"';
    await cluster.found(['a'], {
      flags: ['--slots', 4],
      wrapper: ['unshare', '--mount', 'sh', '-c', mounts, join(cluster.folder, 'groups')],
    });
    expect(await cluster.client.locate('a')).toMatchObject({ freeMemoryBytes: 106 * mb });
  },
);
