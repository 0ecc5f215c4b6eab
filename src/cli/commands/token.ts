import { type Command, Option } from 'commander';
import { shown } from '../../app/name.ts';
import { SlotmeshError } from '../../base/errors.ts';
import type { Scopes } from '../../base/world.ts';
import type { Client } from '../../client/client.ts';
import type { TokenRecord } from '../../topology/tokens.ts';
import { kindByVerb, namesInOutline, verbs } from '../../wire/scopes.ts';
import { loadSecrets } from '../../wire/secret.ts';
import { fingerprintOf, formatToken, newToken } from '../../wire/token.ts';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { noteFailure, usageError } from '../exit.ts';
import { choosing, OptionWithoutVariable } from '../flags.ts';
import { note, printLine, printRows, showsTables } from '../output.ts';
import { TokenList } from '../token-list.ts';
import { addTermsFlags, type TermsFlags, termsOf } from '../token-terms.ts';

interface TokenFlags extends ClientFlags, TermsFlags {
  readonly name?: string;
  readonly list?: boolean;
  readonly revoke?: string[];
  readonly revokeSubject?: string[];
  readonly prune?: boolean;
}

/** A token without a name is good without the cluster, so it does not wait long for one. */
const listingMs = 5000;
const unlistedCodes = ['UNREACHABLE', 'TIMEOUT', 'TOO_LARGE'];

export function define(command: Command): void {
  command
    .description('Prints a new token, with which a program can send and read but not administer. It needs the secret.')
    .option('--name <name>', 'what the list calls the new token')
    .addOption(new Option('--list', 'list the tokens instead').conflicts(['name', 'revoke', 'prune']))
    .addOption(choosing('--revoke <name|id|token>', 'have every node refuse a token').conflicts(['name', 'prune']))
    .addOption(
      choosing('--revoke-subject <id>', 'end the grants that a subject has been given so far').conflicts([
        'name',
        'list',
        'revoke',
        'prune',
      ]),
    )
    .addOption(
      new OptionWithoutVariable(
        '--prune',
        'forget expired tokens, and those of secrets that are rotated out',
      ).conflicts('name'),
    );
  addTermsFlags(command, ['list', 'revoke', 'revokeSubject', 'prune']);
  addClientFlags(command).action(async (given: TokenFlags, self: Command) => {
    // A shell that has exported a token for curl may still hold the secret.
    const flags = self.getOptionValueSource('token') === 'env' ? { ...given, token: undefined } : given;
    if (flags.token !== undefined)
      throw usageError("a token cannot make, list or revoke tokens; give the cluster's secret");
    if (flags.list) await list(flags);
    else if (flags.revokeSubject) await revokeSubjects(flags, flags.revokeSubject);
    else if (flags.prune) await prune(flags);
    else if (flags.revoke === undefined) await make(flags, self.getOptionValueSource('cluster') === 'default');
    else await revoke(flags, flags.revoke);
  });
}

function withList<Result>(flags: TokenFlags, work: (tokens: TokenList) => Promise<Result>): Promise<Result> {
  return withClient(flags, (client, wait) => work(new TokenList(client, wait)));
}

/** With no cluster named, whatever answers at the usual address may well be another one. */
async function make(flags: TokenFlags, isClusterGuessed: boolean): Promise<void> {
  const { name = '' } = flags;
  if (flags.name !== undefined && !/^[\p{L}\p{N}][\p{L}\p{N} _.:@-]{0,39}$/u.test(name)) {
    throw usageError("a token's name is 1 to 40 letters, digits, spaces and _.:@- signs");
  }
  const [secret] = loadSecrets(flags);
  const terms = termsOf(flags);
  const token = newToken(secret!, terms);
  const record = { id: token.id, name, secret: fingerprintOf(secret!), createdMs: Date.now(), isRevoked: false };
  try {
    await withClient(name ? flags : { timeout: listingMs, ...flags }, async (client, wait) => {
      await new TokenList(client, wait).add({ ...record, ...terms });
      if (terms.scopes) await noteUnknownNames(client, terms.scopes);
    });
  } catch (error) {
    if (name || !(error instanceof SlotmeshError && (isClusterGuessed || unlistedCodes.includes(error.code))))
      throw error;
    note(`slotmesh: the token works but is not listed (${error.message}); its id, for --revoke, is ${token.id}`);
  }
  await printLine(formatToken(token));
}

/** Only a note, since a token may be made ahead of a deploy. */
async function noteUnknownNames(client: Client, scopes: Scopes): Promise<void> {
  const outline = await client.outline({ timeoutMs: listingMs }).catch(() => undefined);
  if (!outline?.units.length) return;
  for (const verb of verbs) {
    for (const name of scopes[verb]) {
      if (namesInOutline(outline, verb, name)) continue;
      note(`note: the running app has no ${kindByVerb[verb]} ${shown(name)}`);
    }
  }
}

async function list(flags: TokenFlags): Promise<void> {
  const fingerprints = loadSecrets(flags).map(fingerprintOf);
  const secretOf = ({ secret }: TokenRecord): string => {
    const place = fingerprints.indexOf(secret);
    return secret === '' ? 'unknown' : place < 0 ? 'retired' : place === 0 ? 'current' : 'other';
  };
  const rows = (await withList(flags, (tokens) => tokens.read())).map((record) => ({
    id: record.id,
    name: record.name,
    created: record.createdMs === null ? null : new Date(record.createdMs).toISOString(),
    expires: record.untilMs === undefined ? null : new Date(record.untilMs).toISOString(),
    scopes: showsTables(flags) ? scopesShown(record) : (record.scopes ?? null),
    secret: secretOf(record),
    revoked: record.isRevoked,
  }));
  await printRows(rows, flags);
}

function scopesShown({ scopes, isRevoked }: TokenRecord): string {
  if (!scopes) return isRevoked ? '' : 'all';
  if (scopes.directory) return 'directory';
  return verbs.flatMap((verb) => (scopes[verb].length > 0 ? `${verb} ${scopes[verb].join(',')}` : [])).join('; ');
}

/** One that is not found must not leave the others working. */
function revoke(flags: TokenFlags, named: readonly string[]): Promise<void> {
  return withList(flags, async (tokens) => {
    for (const each of named) {
      try {
        note(`revoked ${await tokens.revoke(each)}`);
      } catch (error) {
        if (!(error instanceof SlotmeshError && error.code === 'NOT_FOUND')) throw error;
        noteFailure(error);
      }
    }
  });
}

function revokeSubjects(flags: TokenFlags, subjects: readonly string[]): Promise<void> {
  return withClient(flags, async (client, wait) => {
    for (const subject of subjects) {
      await client.admin.revokeSubject(subject, wait);
      note(`revoked the grants of ${JSON.stringify(subject)}`);
    }
  });
}

function prune(flags: TokenFlags): Promise<void> {
  return withList(flags, async (tokens) => {
    await tokens.keepOnly(loadSecrets(flags).map(fingerprintOf));
    note('forgot expired tokens, and the tokens of retired secrets');
  });
}
