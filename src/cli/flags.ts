// How flags' values are read. A parser's complaint ends the command with status 2.
import { isDeepStrictEqual } from 'node:util';
import { Command, InvalidArgumentError, Option } from 'commander';
import { shown } from '../app/name.ts';
import { labelsOf } from '../node/labels.ts';

/** A flag that chooses what is destroyed. A variable left in a shell must not do that. */
export class OptionWithoutVariable extends Option {}

/** A flag that chooses what a command works on, and may be repeated. Its values are users' texts, commas and all. */
export function choosing(flag: string, help: string): Option {
  const collect = (text: string, earlier: readonly string[] = []): string[] => [...earlier, text];
  return new OptionWithoutVariable(flag, `${help}; may be repeated`).argParser(collect);
}

/** Of a setting the last value counts, so that a script can override its own. These commands have only settings. */
const commandsOfSettings = ['node', 'dev'];
const sharedSettings = ['cluster', 'secret-file', 'token', 'timeout', 'log-level'];

/** A command that gives each flag its variable, such as `SLOTMESH_MIN_COPIES`, unless the flag names its own. */
export class CommandWithVariables extends Command {
  override createCommand(name?: string): Command {
    return new CommandWithVariables(name);
  }

  /** Commander reads only the variables that options have at the moment when they are added. */
  override addOption(option: Option): this {
    if (!commandsOfSettings.includes(this.name()) && !sharedSettings.includes(option.name()))
      this.#refuseLostValues(option);
    if (option instanceof OptionWithoutVariable) return super.addOption(option);
    const variable = option.envVar ?? `SLOTMESH_${option.name().toUpperCase().replaceAll('-', '_')}`;
    // It takes any value at all to turn a switch on.
    const off = option.isBoolean() || option.negate ? /^(|0|false|no|off)$/i : /^$/;
    if (off.test(process.env[variable] ?? '')) delete process.env[variable];
    // `loadSecret` reads this variable itself, after SLOTMESH_SECRET.
    if (variable === 'SLOTMESH_SECRET_FILE') {
      this.hook('preAction', () => {
        if (this.getOptionValueSource('secretFile') === 'env') this.setOptionValue('secretFile', undefined);
      });
    }
    return super.addOption(option.env(variable));
  }

  /** Commander keeps only the last value of a flag that is repeated, unless the flag's parser gathers them. */
  #refuseLostValues(option: Option): void {
    if (!option.required || option.variadic) return;
    let first: string | undefined;
    this.on(`option:${option.name()}`, (text: string) => {
      first ??= text;
      if (text === first) return;
      const parsed = (earlier: unknown): unknown => option.parseArg?.(text, earlier);
      if (!isDeepStrictEqual(parsed(this.getOptionValue(option.attributeName())), parsed(undefined))) return;
      this.error(`error: ${option.long} takes one value, and was given ${shown(first)} and ${shown(text)}`);
    });
  }
}

export function wholeNumber(least: number, most: number = Number.MAX_SAFE_INTEGER): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    const range = most === Number.MAX_SAFE_INTEGER ? `of ${least} or more` : `from ${least} to ${most}`;
    throw new InvalidArgumentError(`It must be a whole number ${range}.`);
  };
}

export function amount(text: string): number {
  if (text.trim() !== '' && Number.isFinite(Number(text)) && Number(text) >= 0) return Number(text);
  throw new InvalidArgumentError('It must be a number of 0 or more.');
}

/** For a flag that may be repeated, or hold several values with commas between them, as its variable must. */
export function list(text: string, earlier: readonly string[] = []): string[] {
  return [...earlier, ...text.split(',').flatMap((item) => item.trim() || [])];
}

/** Like `list`, for `K=V`. */
export function labels(text: string, earlier: Readonly<Record<string, string>> = {}): Record<string, string> {
  return { ...earlier, ...labelsOf(text) };
}
