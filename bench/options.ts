// The flags of `npm run bench`.
import { Command, Option } from 'commander';
import { cases } from './features/cases/index.ts';
import type { MatrixOptions } from './features/matrix.ts';
import { workloads } from './harness/contender.ts';
import type { ContestOptions } from './harness/contest.ts';
import { namesOf, positive, someOf, wholeNumber } from './harness/flags.ts';
import { counterKeys } from './harness/load.ts';
import { plainFigure } from './harness/table.ts';
import { headlineSources } from './harness/targets.ts';
import { defaultInterfaces, interfaces } from './interfaces/index.ts';
import { fairness } from './operations/fairness.ts';
import { scenarios } from './operations/index.ts';
import { layoutNames } from './operations/nodes.ts';
import { largeKeys, type Sizes } from './operations/scenario.ts';
import { contenders } from './peers/index.ts';

interface Flags extends ContestOptions, MatrixOptions, Sizes {
  readonly only?: string[];
  readonly json?: true;
  readonly chart?: true;
}

export interface Options extends Flags {
  /** Contenders, scenarios, and perhaps `features`. */
  readonly chosen: readonly string[];
  /** No flag has picked a part. */
  readonly isPlain: boolean;
}

const usualGroups: Record<string, string[]> = {
  contenders: namesOf(contenders),
  operations: namesOf(scenarios).filter((name) => headlineSources.includes(name)),
};
const groups: Record<string, string[]> = { ...usualGroups, fairness: namesOf(fairness) };
const names = [...Object.keys(groups), 'features', ...namesOf(contenders), ...namesOf(scenarios)];

export function readOptions(): Options {
  const flags = new Command('npm run bench --')
    .description(
      'Runs a keyed counter, changes to documents and a word count on Slotmesh and its peers, three nodes each, on loopback. ' +
        'Then measures Slotmesh through failures, joins and growth.',
    )
    .addOption(listOption('--only <names>', 'what to run (contenders,operations)', names))
    .addOption(
      listOption(
        '--cases <names>',
        'features to time beside the plain counter, or backlogs of fairness (all)',
        namesOf([...cases, ...fairness]),
      ),
    )
    .addOption(
      listOption(
        '--through <names>',
        `interfaces to time them through (${namesOf(defaultInterfaces)})`,
        namesOf(interfaces),
      ),
    )
    .addOption(listOption('--workload <names>', 'these workloads only, and by default no operations', workloads))
    .option(
      '--seconds <n>',
      'length of each timed run; a feature takes 0.4 of it, after half of it to warm up',
      positive,
      2,
    )
    .option('--rounds <n>', 'times to run every contender, in turn; figures are medians', wholeNumber, 1)
    .option(
      '--keys <n>',
      `keys for features, http, failover, nodes, index-cost and saturation (${plainFigure.format(counterKeys)}); ` +
        `for join, restart, timers, select and keys, and entries for collection (${plainFigure.format(largeKeys)}); ` +
        'many-keys and select go to 10 times that; heavy-restart has 600,000',
      wholeNumber,
    )
    .addOption(listOption('--layouts <names>', 'the clusters that nodes times (all)', layoutNames))
    .option('--nodes <n>', 'size of the cluster of large-idle and large-changes', wholeNumber, 64)
    .option('--restarts <n>', 'nodes that large-changes restarts in turn (all)', wholeNumber)
    .option(
      '--kills <n>',
      'times that failover or large-changes kills the keeper, and as often another node',
      wholeNumber,
      3,
    )
    .option('--minutes <n>', 'length of saturation', positive, 10)
    .option('--scale <n>', 'size of the backlogs of fairness, as a multiple of the usual', positive, 1)
    .option('--json', 'print the results as JSON, and the tables on stderr')
    .option('--chart', 'draw the counter and the word count in docs/images/speed.svg')
    .parse()
    .opts<Flags>();
  const casesAmong = (all: readonly { name: string }[]): string[] | undefined => {
    const named = namesOf(all).filter((name) => flags.cases?.includes(name));
    return named.length > 0 ? named : undefined;
  };
  const [features, backlogs] = [casesAmong(cases), casesAmong(fairness)];
  const parts = (flags.only ?? []).filter((name) => !(backlogs && name === 'fairness'));
  const asked = [...parts, ...(backlogs ?? []), ...(features || flags.through ? ['features'] : [])];
  const usual = flags.workload ? ['contenders'] : Object.keys(usualGroups);
  const chosen = (asked.length > 0 ? asked : usual).flatMap((name) => groups[name] ?? name);
  return { ...flags, cases: features, chosen, isPlain: asked.length === 0 && !flags.workload };
}

function listOption(flag: string, description: string, choices: readonly string[]): Option {
  return new Option(flag, `${description}, with commas between: ${choices.join(', ')}`).argParser(someOf(choices));
}
