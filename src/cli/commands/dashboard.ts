import { hostname, userInfo } from 'node:os';
import type { Command } from 'commander';
import { SlotmeshError } from '../../base/errors.ts';
import { dashboardLink, type Holder, newAdmin } from '../../wire/pass.ts';
import { closedToScopes } from '../../wire/scopes.ts';
import { loadSecret } from '../../wire/secret.ts';
import { newToken, parseToken } from '../../wire/token.ts';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { usageError } from '../exit.ts';
import { OptionWithoutVariable } from '../flags.ts';
import { printLine } from '../output.ts';

interface DashboardFlags extends ClientFlags {
  readonly url?: string;
  readonly admin?: boolean;
  readonly as?: string;
}

export function define(command: Command): void {
  command
    .description('Prints a link that opens the dashboard within the next ten minutes.')
    .option('--url <url>', "where your browser reaches a node's HTTP port; by default the cluster is asked")
    .addOption(new OptionWithoutVariable('--admin', 'the page can also retry, drop, cancel and edit, for an hour'))
    .option('--as <name>', "with --admin: who the nodes' logs say did it (USER@HOST)");
  addClientFlags(command).action(async (flags: DashboardFlags) => {
    const holder = holderOf(flags);
    const url = flags.url ?? (await findGateway(flags));
    if (!/^https?:\/\//.test(url) || !URL.canParse(url)) throw usageError('--url must look like http://HOST:PORT');
    await printLine(dashboardLink(url.replace(/\/*$/, '/'), holder));
  });
}

function holderOf(flags: DashboardFlags): Holder {
  if (flags.admin) {
    if (flags.token !== undefined) throw usageError('--admin needs the secret; leave out --token and SLOTMESH_TOKEN');
    const name = flags.as ?? `${userInfo().username}@${hostname()}`;
    if (!/^\P{C}{1,100}$/u.test(name)) throw usageError('--as takes a name of 1 to 100 printable characters');
    return newAdmin(loadSecret(flags), name);
  }
  const token = flags.token === undefined ? newToken(loadSecret(flags)) : parseToken(flags.token);
  if (!token) throw new SlotmeshError('UNAUTHORIZED', 'that is not a whole token; make one with: slotmesh token');
  if (token.scopes) throw closedToScopes('the dashboard');
  return token;
}

async function findGateway(flags: DashboardFlags): Promise<string> {
  const { nodes } = await withClient(flags, (client, wait) => client.status(wait));
  const gateways = nodes.filter(({ http }) => http !== undefined);
  const url = (gateways.find(({ address }) => flags.cluster.split(',').includes(address)) ?? gateways[0])?.http;
  if (!url) throw new SlotmeshError('NOT_FOUND', 'no node serves HTTP; start one with --http HOST:PORT');
  return url;
}
