// Whatever a user or a model wrote goes into the page as text, and never as markup.
export const $ = (selector, parent = document) => parent.querySelector(selector);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** `text` as nodes, with a mark around each of the `places`, which are [start, end] in order. */
export function marked(text, places, className, title) {
  let position = 0;
  const nodes = places.flatMap(([start, end]) => [
    text.slice(position, start),
    element("mark", { className, title }, text.slice(start, (position = end))),
  ]);
  return [...nodes, text.slice(position)];
}
