import { messageOf } from './errors.ts';

export const moreDescriptors = 'raise its limit on open files (ulimit -n, or LimitNOFILE under systemd)';

/** Matched against the message, since LevelDB gives the system's words for an error and no code. */
const adviceByCause: readonly [cause: RegExp, advice: string][] = [
  [/\bENFILE\b|open files in system/, "raise the machine's limit on open files (fs.file-max)"],
  [/\bEMFILE\b|too many open files|no file descriptors/i, `the process is out of descriptors, so ${moreDescriptors}`],
  [/\bENOSPC\b|\bEDQUOT\b|no space left|quota exceeded/i, 'free some space'],
  [/\bEACCES\b|\bEPERM\b|permission denied|not permitted/i, "check the folder's owner and permissions"],
  [/\bEROFS\b|read-only file system/i, 'mount the volume for writing'],
  [/\bENOMEM\b|cannot allocate memory/i, 'give the process more memory'],
];

/** The next step after a call on a file has failed. */
export function adviceOn(thrown: unknown, otherwise: string): string {
  const message = messageOf(thrown);
  return adviceByCause.find(([cause]) => cause.test(message))?.[1] ?? otherwise;
}
