// What a process takes of the machine.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';

const kilobyte = 1024;
export const megabyte = 1024 * kilobyte;

const isLinux = process.platform === 'linux';
/** Places of user times in /proc/PID/stat, counted from after the process's name. Each system time comes next. */
const statFields = { own: 11, endedChildren: 13 };
const ticksPerSecond = 100;

export function residentMegabytes(pid: number): number {
  return megabytesOf(pid, /VmRSS:\s*(\d+)/);
}

/** The most that has been resident. Only Linux tells; elsewhere it is what is resident now. */
export function peakMegabytes(pid: number): number {
  return megabytesOf(pid, /VmHWM:\s*(\d+)/);
}

function megabytesOf(pid: number, field: RegExp): number {
  const kilobytes = isLinux ? field.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))![1] : ps('rss', pid);
  return (Number(kilobytes) * kilobyte) / megabyte;
}

export function cpuSeconds(pid: number): number {
  if (isLinux) return statSeconds(pid, statFields.own);
  return ps('time', pid)
    .split(':')
    .reduce((seconds, part) => seconds * 60 + Number(part), 0);
}

/** Only Linux tells. */
export function endedChildrenSeconds(): number {
  return isLinux ? statSeconds(process.pid, statFields.endedChildren) : 0;
}

function statSeconds(pid: number, field: number): number {
  const afterName = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1)!.split(' ');
  return (Number(afterName[field]) + Number(afterName[field + 1])) / ticksPerSecond;
}

function ps(column: string, pid: number): string {
  return execFileSync('ps', ['-o', `${column}=`, '-p', String(pid)], { encoding: 'utf8' });
}
