/** The command that lets go of a feed. It is meant to be pasted, so a shell must take the name as it is. */
export function forgetCommand(name: string): string {
  const word = /^[\w@:,./-]+$/.test(name) ? name : `'${name.replaceAll("'", "'\\''")}'`;
  return `slotmesh feeds --forget ${word}`;
}
