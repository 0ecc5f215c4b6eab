// V8's defaults suit a process that runs for hours on cores of its own. A test's runs for seconds, on shared ones.

/** The V8 of later releases counts calls instead, and has no such flag. */
const lateOptimising = process.versions.node.startsWith('20.') ? ['--interrupt-budget=600000'] : [];

const frugal = [
  // Only the hottest code repays the optimising compiler, which would take a third of the CPU.
  ...lateOptimising,
  '--max-inlined-bytecode-size-cumulative=200',
  // Helper threads shorten a collection only where a core is idle.
  '--single-threaded-gc',
  '--no-flush-bytecode',
];

/** For the nodes, commands and programs that tests start. */
export const briefRunFlags = [...frugal, '--min-semi-space-size=8', '--initial-old-space-size=128'];

/** For Vitest's workers. The simulations make much garbage that lives for a few steps. */
export const workerFlags = [...frugal, '--max-semi-space-size=64', '--initial-old-space-size=256'];
