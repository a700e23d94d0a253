export const $ = (id) => document.getElementById(id);

/** Strings among the children become text, never markup. */
export function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}
