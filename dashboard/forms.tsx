import type { ComponentChildren, VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Query } from './api.ts';

interface SearchProps {
  /** On its button, which it has only if there is something to type. */
  readonly action: string | undefined;
  readonly children: ComponentChildren;
  onSearch(fields: Query): void;
}

export function Search({ action, children, onSearch }: SearchProps): VNode {
  return (
    <form
      onSubmit={(event) => {
        event.preventDefault();
        onSearch(Object.fromEntries(new FormData(event.currentTarget)) as Query);
      }}
    >
      {children}
      {action && <button type="submit">{action}</button>}
    </form>
  );
}

/** For filters, where an empty field means none. */
export function filled(fields: Query): Query {
  return Object.fromEntries(Object.entries(fields).map(([name, text]) => [name, text || undefined]));
}

interface FieldProps {
  readonly label: string;
  readonly name: string;
  readonly value: string | undefined;
  readonly hint?: string;
}

/** Holds what is being typed until `value` changes. */
export function Field({ label, name, value, hint }: FieldProps): VNode {
  const [draft, setDraft] = useState({ of: value, text: value ?? '' });
  if (draft.of !== value) setDraft({ of: value, text: value ?? '' });
  return (
    <label>
      {label}
      <input
        name={name}
        value={draft.text}
        placeholder={hint}
        autocapitalize="off"
        spellcheck={false}
        onInput={({ currentTarget }) => setDraft({ of: value, text: currentTarget.value })}
      />
    </label>
  );
}

interface ChoiceProps {
  readonly label: string;
  readonly value: string;
  readonly options: readonly string[];
  onChoose(option: string): void;
}

export function Choice({ label, value, options, onChoose }: ChoiceProps): VNode {
  return (
    <label>
      {label}
      <select aria-label={label} value={value} onChange={({ currentTarget }) => onChoose(currentTarget.value)}>
        {[...new Set([...options, value])].map((option) => (
          <option key={option} value={option}>
            {option}
          </option>
        ))}
      </select>
    </label>
  );
}
