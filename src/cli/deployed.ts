import type { Deployed } from '../client/deploying.ts';
import { counted, note, type OutputFlags, printable, printLine, printValue, showsTables } from './output.ts';

/** The result of `deploy` and of `rollback`. */
export function printDeployed(deployed: Deployed, flags: OutputFlags): Promise<void> {
  const { version, name, nodes, changed, warnings } = deployed;
  for (const warning of warnings) note(`warning: ${warning}`);
  if (!showsTables(flags)) return printValue(deployed);
  const verb = changed ? 'runs' : 'was running already';
  return printLine(printable(`version ${version} (${name}) ${verb} on ${counted(nodes.length, 'node')}`));
}
