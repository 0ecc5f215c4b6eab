import type { Command } from 'commander';
import { postgresSink, runSink } from '../../connectors/index.ts';
import { addConnectorFlags, type ConnectorFlags, runConnector, urlHelp } from '../connector.ts';
import { list } from '../flags.ts';

interface Flags extends ConnectorFlags {
  readonly topic: string;
  readonly url: string;
  readonly schema?: string;
  readonly upsert?: string[];
  readonly skipExpired?: boolean;
}

export function define(command: Command): void {
  addConnectorFlags(command.command('postgres <table>').description('write a row for each publication'))
    .requiredOption('--topic <name>', 'the topic to write')
    .requiredOption('--url <url>', `postgres://USER:PASSWORD@HOST:PORT/DATABASE; ${urlHelp}`)
    .option('--schema <name>', "the table's schema; by default the connection's current one")
    .option('--upsert <columns>', 'replace the row that has the same values in these columns, such as key', list)
    .option('--skip-expired', "go on if publications passed the topic's retention before they were written")
    .action((table: string, flags: Flags) => {
      const { topic, skipExpired } = flags;
      const sink = postgresSink({ ...flags, table });
      return runConnector('sink', flags, (client, options) =>
        runSink(client, sink, { ...options, topic, skipExpired }),
      );
    });
}
