import { existsSync, readFileSync } from 'node:fs';
import { freemem, totalmem } from 'node:os';

/** The machine's memory, or a container's limit if that is less. */
export function memoryLimitBytes(): number {
  return Math.min(process.constrainedMemory() || Number.POSITIVE_INFINITY, totalmem());
}

export function hasMemoryLimit(): boolean {
  return memoryLimitBytes() < totalmem();
}

/** What this process could still take, within its container's limit if it has one. */
export function freeMemoryBytes(): number {
  if (!hasMemoryLimit()) return freemem();
  return Math.min(freemem(), memoryLimitBytes(), process.availableMemory() + cachedBytes());
}

/** A control group counts cached files as used, so that of a node which writes its log is soon full. They give way. */
function cachedBytes(): number {
  try {
    const groups = readFileSync('/proc/self/cgroup', 'utf8');
    const inVersion1 = /^\d+:memory:(.*)$/m.exec(groups)?.[1];
    const root = inVersion1 === undefined ? '/sys/fs/cgroup' : '/sys/fs/cgroup/memory';
    const own = `${root}${inVersion1 ?? /^0::(.*)$/m.exec(groups)?.[1]}/memory.stat`;
    // A container may have its own group mounted as the root.
    const counters = readFileSync(existsSync(own) ? own : `${root}/memory.stat`, 'utf8');
    return [...counters.matchAll(/^(?:in)?active_file (\d+)$/gm)].reduce((sum, [, bytes]) => sum + Number(bytes), 0);
  } catch {
    // Not Linux, or out of descriptors. The figure is then on the safe side.
    return 0;
  }
}
