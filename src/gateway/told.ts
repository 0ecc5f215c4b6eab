import { type ErrorCode, SlotmeshError } from '../base/errors.ts';

/** These name nodes, addresses or files. */
const general: Partial<Record<ErrorCode, string>> = {
  TIMEOUT: 'the cluster gave no answer in time',
  UNREACHABLE: 'the cluster is out of reach',
  REFUSED: 'the cluster is out of reach',
  NOT_READY: 'this node is not ready',
  INTERNAL: "the node failed; the node's log has the cause",
  DISK_FAILED: "a node's disk has failed",
  DATA_DAMAGED: "a node's disk has failed",
};

/** A long message may be cut off within one. */
const keys = / (?:for|and|(cannot read)) key "(?:[^"\\]|\\.)*(?:"|\\?$)/g;
/** An app may have put another error's stack into its message. */
const frames = /\n\s+at .*/g;

/** An error as the holder of a grant may see it: without the keys of later hops, stacks, nodes or the app's other names. */
export function toldToSubject({ code, message, outcome }: SlotmeshError): SlotmeshError {
  const own = code.startsWith('UNKNOWN_') ? /^[^"]*"[^"]*"/.exec(message)?.[0] : general[code];
  const isOfOwnKey = code === 'FORBIDDEN' || code === 'ID_REUSED' || code === 'INVALID_EVENT';
  const told = isOfOwnKey ? message : message.replace(keys, (_, read) => (read ? ' cannot read the state' : ''));
  return new SlotmeshError(code, own ?? told.replace(frames, ''), outcome);
}
