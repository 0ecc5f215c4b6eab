import { type Command, Option } from 'commander';
import { type RecordFormat, recordFormats } from '../../connectors/content.ts';
import { fileSource, natsSource, redisSource, runSource, type Source } from '../../connectors/index.ts';
import { dateOrderFlag } from '../common-flags.ts';
import { addConnectorFlags, type ConnectorFlags, runConnector, urlHelp } from '../connector.ts';
import { addTextFlags } from '../feed.ts';

interface Flags extends ConnectorFlags {
  readonly event: string;
  readonly url: string;
  readonly format?: RecordFormat;
}

export function define(command: Command): void {
  const add = (name: string, description: string, make: (argument: string, flags: Flags) => Source): Command =>
    addConnectorFlags(command.command(name).description(description))
      .requiredOption('--event <name>', 'what each record is sent as')
      .addOption(new Option('--format <format>', 'a record is JSON, or becomes { text }').choices(recordFormats))
      .action((argument: string, flags: Flags) => {
        const source = make(argument, flags);
        return runConnector('source', flags, (client, options) =>
          runSource(client, source, { ...options, event: flags.event }),
        );
      });

  const file = add('file <path>', 'follow a file of lines through rotation', (path, flags) =>
    fileSource({ ...flags, path }),
  );
  addTextFlags(file).option('--rotated-dir <folder>', "where else rotated files go, such as logrotate's olddir");
  addBrokerFlags(add('redis <stream>', 'read a Redis stream', (stream, flags) => redisSource({ ...flags, stream })))
    .option('--url <url>', urlHelp, 'redis://127.0.0.1:6379')
    .option('--field <name>', "the field that holds the record; by default the payload is all of an entry's fields");
  addBrokerFlags(
    add('nats <stream>', 'read a NATS JetStream stream', (stream, flags) => natsSource({ ...flags, stream })),
  )
    .option('--url <url>', urlHelp, 'nats://127.0.0.1:4222')
    .option('--subject <subject>', 'only the messages of this subject, which may hold wildcards')
    .option('--creds-file <file>', 'a .creds file to log in with');
}

function addBrokerFlags(command: Command): Command {
  return command
    .addOption(dateOrderFlag())
    .option('--tls-ca <file>', "the authority that signed the server's certificate")
    .option('--tls-cert <file>', 'a client certificate for the server')
    .option('--tls-key <file>', "that certificate's key");
}
