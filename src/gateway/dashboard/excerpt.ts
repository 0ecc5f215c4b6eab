/** The start of a user's text. A state or a payload may be megabytes, which would freeze the page. */
export function excerpt(text: string, characters: number): string {
  return text.length > characters ? `${text.slice(0, characters)}…` : text;
}
