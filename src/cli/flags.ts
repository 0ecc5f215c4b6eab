// How flags' values are read. A parser's complaint ends the command with status 2.
import { Command, InvalidArgumentError, Option } from 'commander';
import { labelsOf } from '../node/labels.ts';

/** A flag that chooses what is destroyed. A variable left in a shell must not do that. */
export class OptionWithoutVariable extends Option {}

/** A command that gives each flag its variable, such as `SLOTMESH_MIN_COPIES`, unless the flag names its own. */
export class CommandWithVariables extends Command {
  override createCommand(name?: string): Command {
    return new CommandWithVariables(name);
  }

  /** Commander reads only the variables that options have at the moment when they are added. */
  override addOption(option: Option): this {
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
