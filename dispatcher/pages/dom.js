// Builds elements. Text only ever becomes text nodes and attribute values, never markup.

const SVG = "http://www.w3.org/2000/svg";
const handlers = new WeakMap();

const isAbsent = (value) => value === null || value === undefined || value === false;

function nodes(children) {
  const present = children.flat(Infinity).filter((child) => !isAbsent(child) && child !== "");
  return present.map((child) => (child instanceof Node ? child : new Text(child)));
}

function fill(element, classes, [first, ...rest]) {
  const hasAttributes = first?.constructor === Object;
  if (classes.length) element.setAttribute("class", classes.join(" "));
  const listens = {};
  for (const [name, value] of Object.entries(hasAttributes ? first : {})) {
    if (typeof value === "function") listens[name] = value;
    else if (!isAbsent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  handlers.set(Object.assign(element, listens), listens);
  for (const node of nodes(hasAttributes ? rest : [first, rest])) element.append(node);
  return element;
}

/** `h("td.number", {title: "attributes are optional"}, children...)` */
export function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), classes, content);
}

export function svg(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElementNS(SVG, tag), classes, content);
}

/** Elements with the same identity take each other's place, in order. */
function identity(node) {
  if (node instanceof Text) return "";
  return `${node.nodeName} ${node.id || (node.dataset.key ?? node.classList[0] ?? "")}`;
}

/**
 * Changes only what differs, so that focus, selection and typed text survive an update. An `id` or a
 * `data-key` ties an element to what it shows. One with `data-foreign` is left to other code.
 */
export function update(parent, ...children) {
  const olds = [...parent.childNodes];
  const spare = new Map([...Map.groupBy(olds, identity)].map(([name, same]) => [name, same.values()]));
  const wanted = nodes(children).map((node) => {
    const old = spare.get(identity(node))?.next().value;
    return old ? mend(old, node) : node;
  });
  const kept = new Set(wanted);
  olds.filter((old) => !kept.has(old)).forEach((old) => old.remove());
  let place = parent.firstChild;
  for (const node of wanted) {
    // Moving an element takes its focus away, so the others move around it.
    if (node === place || node.contains(document.activeElement)) place = node.nextSibling;
    else parent.insertBefore(node, place);
  }
}

function mend(old, node) {
  if (old instanceof Text) {
    if (old.data !== node.data) old.data = node.data;
    return old;
  }
  if (node.hasAttribute("data-foreign")) return old;
  const isUsers = (name) => name === "open" || (name === "tabindex" && old === document.activeElement);
  for (const name of old.getAttributeNames()) {
    if (!node.hasAttribute(name) && !isUsers(name)) old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of Object.keys(handlers.get(old) ?? {})) old[name] = null;
  handlers.set(Object.assign(old, handlers.get(node)), handlers.get(node));
  update(old, [...node.childNodes]);
  return old;
}

export const link = (href, ...children) => h("a", { href, "data-key": href }, children);
export const badge = (word) => h(`span.badge.${word}`, word);
export const empty = (...children) => h("p.empty", children);

export function section(id, heading, controls, ...children) {
  return h("section", { id }, h("div.heading", h("h2", heading), controls), children);
}

/**
 * A heading that ends in `>` makes a column of numbers. A column that is all blank is left out.
 * A row is known by its entry in `keys`, or else by the text of its first cell.
 */
export function table(headings, rows, keys) {
  const isUsed = (column) => rows.some((row) => nodes([row[column]]).length);
  const columns = [...headings.keys()].filter(isUsed);
  const kind = (column) => (headings[column].endsWith(">") ? ".number" : "");
  const name = (column) => headings[column].replace(">", "");
  const head = columns.map((c) => h(`th${kind(c)}`, name(c)));
  const line = (row, place) => {
    const cells = columns.map((c) => h(`td${kind(c)}`, { "data-key": name(c) }, [row[c]]));
    return h("tr", { "data-key": keys?.[place] ?? cells[0].textContent }, cells);
  };
  return h("div.scrolls", h("table", h("thead", h("tr", head)), h("tbody", rows.map(line))));
}

export function tiles(figures) {
  const tile = ([label, value]) => h("div", h("dt", label), h("dd", value));
  return h("dl.tiles", figures.filter(([, value]) => !isAbsent(value)).map(tile));
}

/** `options` are pairs of a value and its name. */
export function select(label, options, chosen, change) {
  const option = ([value, name]) => h("option", { "data-key": value, value, selected: value === chosen }, name);
  const onchange = (event) => change(event.target.value);
  return h("select", { "data-key": label, "aria-label": label, onchange }, options.map(option));
}

export function search(label, value, change) {
  const oninput = (event) => change(event.target.value);
  return h("input", { type: "search", "data-key": label, "aria-label": label, placeholder: label, value, oninput });
}

/** A bar of `parts`, each a class and a fraction, with an optional mark at a fraction. */
export function bar(label, parts, mark) {
  let start = 0;
  const piece = ([kind, part]) => {
    start += part;
    return svg(`rect.${kind}`, { x: `${100 * (start - part)}%`, width: `${100 * part}%`, height: "100%" });
  };
  const x = `${Math.min(99, 100 * mark)}%`;
  const line = mark > 0 && svg("line.mark", { x1: x, x2: x, y2: "100%" });
  return svg("svg.bar", { role: "img", "aria-label": label }, svg("title", label), parts.map(piece), line);
}

/** The first of `items`, and a button that makes `shown[name]` larger. */
export function some(items, shown, name, redraw) {
  const onclick = () => {
    shown[name] += 200;
    redraw();
  };
  const left = items.length - shown[name];
  const more = left > 0 && h("button.more", { onclick }, `Show more (${left.toLocaleString()} left)`);
  return [items.slice(0, shown[name]), more];
}
